"""The payments example, served, with a network between it and its target that loses things."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qsl

import httpx2
import tomlkit
from aiohttp import web
from bank import eventually
from example import Example

API_KEY = "sk_test_loopback"
QUICK = {"check_after": "100ms", "sweep_every": "50ms"}


def environment(url):
    return {"STRIPE_API_BASE": url, "STRIPE_API_KEY": API_KEY, "no_proxy": "*"}


@dataclass
class Sent:
    """A request for a refund. Awaiting `deliver()` takes it to the target, however late."""

    form: dict
    headers: dict
    deliver: object
    answer: httpx2.Response | None = None


async def lose_request(sent):
    """Each fault returns the answer that the sender gets, or None to hang up."""


async def lose_answer(sent):
    sent.answer = await sent.deliver()


async def behave(sent):
    sent.answer = await sent.deliver()
    return sent.answer


class Relay:
    """Faults and records are kept by charge, so that stories can run side by side."""

    def __init__(self, target):
        self._target = target
        self.faults, self.sent, self.looks = defaultdict(list), defaultdict(list), defaultdict(int)

    async def start(self, stack):
        runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def _handle(self, request):
        body = await request.text()
        headers = {name.lower(): value for name, value in request.headers.items()}
        deliver = partial(
            self._target.request, request.method, request.path_qs, headers=headers, content=body
        )
        if request.method == "GET":
            answer = await deliver()
            self.looks[request.query.get("charge")] += 1
        else:
            sent = Sent(dict(parse_qsl(body)), headers, deliver)
            self.sent[charge := sent.form["charge"]].append(sent)
            answer = await (self.faults[charge].pop(0) if self.faults[charge] else behave)(sent)
        if answer is None:
            request.transport.abort()
            return web.Response()
        return web.Response(status=answer.status_code, body=answer.content)


class Payments:
    """No person here holds a token, so whatever is settled, the gateway settled."""

    def __init__(self, agent, relay, target):
        self.agent, self.relay, self.target = agent, relay, target

    async def refund(self, charge, *faults, amount=1990, **options):
        self.relay.faults[charge] += faults
        input = {"charge_id": charge, "amount": amount}
        return await self.agent.propose("refund", input, run_id="test", **options)

    async def settled(self, action):
        """The action once the gateway has no more to do about it."""

        async def look():
            now = await self.agent.get(action)
            return None if now.in_progress or now.next_check_at else now

        return await eventually(look)

    async def looked(self, charge, times):
        """Wait until the verify step has had this many answers."""
        await eventually(lambda: self.relay.looks[charge] >= times)

    async def paid(self, charge):
        """What the target itself says."""
        answer = await self.target.get("/v1/refunds", params={"charge": charge, "limit": 1000})
        return [refund["amount"] for refund in answer.json()["data"]]

    async def ends(self, action):
        """Its last state, what was paid, and how many requests that took."""
        action, charge = await self.settled(action), action.input["charge_id"]
        sent = self.relay.sent[charge]
        assert {one.headers["idempotency-key"] for one in sent} == {action.idempotency_key}
        return action.state, await self.paid(charge), len(sent)


def connect(url):
    return httpx2.AsyncClient(base_url=url, auth=(API_KEY, ""), trust_env=False, timeout=60)


@asynccontextmanager
async def served(folder, url, *, with_readme_config=False, **options):
    async with AsyncExitStack() as stack:
        example = Example("payments", folder, stack)
        file = example.folder / "draftgate.toml"
        added = example.blocks("toml") if with_readme_config else []
        config = tomlkit.parse("\n".join([file.read_text(), *added])).unwrap()
        config["execution"] = QUICK
        config.setdefault("tool", {}).setdefault("refund", {}).update(options, settles_within="3s")
        file.write_text(tomlkit.dumps(config))
        target = await stack.enter_async_context(connect(url))
        relay = Relay(target)
        await example.serve(**environment(await relay.start(stack)))
        yield Payments(await example.agent(None), relay, target)


async def side_by_side(stories, *arguments):
    """They share a server, and wait out their settling times together."""
    async with asyncio.TaskGroup() as group:
        for story in stories:
            group.create_task(story(*arguments), name=story.__name__)
