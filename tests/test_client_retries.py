"""The client, when replies are lost and the gateway comes and goes."""

import asyncio
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from itertools import cycle

import pytest
from acceptance.harness import Site, eventually
from fastapi.responses import HTMLResponse
from losing import Proxy
from typer.testing import CliRunner
from undoable import with_undo
from world import ADMIN, AGENT, FINANCE_1, RULES, World

from draftgate import AsyncClient, Client, Refused, create_app, errors
from draftgate.cli.commands import app
from draftgate.client import proposing, retries
from draftgate.client.channel import AsyncChannel
from draftgate.client.retries import Pacer


@pytest.fixture
async def site(tmp_path):
    async with World(tmp_path) as world, AsyncExitStack() as stack:
        world.proxy, tokens = Proxy(world), world.gateway.tokens
        url = await stack.enter_async_context(world.served(world.proxy))
        agent = AsyncClient(url, await tokens.for_agent(AGENT.name, AGENT.acts_for))
        world.agent = await stack.enter_async_context(agent)
        finance = AsyncClient(url, await tokens.for_person(FINANCE_1.name))
        world.finance = await stack.enter_async_context(finance)
        yield world
    assert world.proxy.still_to_lose() == []


class Pacing:
    """A clock that only the client's pauses move, and they take no real time."""

    def __init__(self):
        self.now, self.pauses = 0, []

    def monotonic(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds
        self.pauses.append(seconds)


@pytest.fixture
def pacing(monkeypatch):
    monkeypatch.setattr(retries, "time", pacing := Pacing())
    monkeypatch.setattr(AsyncChannel, "sleep", pacing.sleep)
    return pacing


async def all_actions(site):
    return (await site.gateway.actions(AGENT)).items


async def test_an_allowed_call_to_a_quick_tool_is_one_request(site, monkeypatch):
    monkeypatch.setattr(proposing, "BRIEFLY", 20)  # however busy the machine is
    done = await site.agent.call("refund", site.shop.order(100), run_id="run", call_id="call-1")
    assert (done.state, site.proxy.requests) == ("completed", ["POST"])


@pytest.mark.parametrize("call_id", [None, "call-1"])
async def test_a_proposal_whose_replies_are_lost_writes_once(site, call_id):
    site.proxy.lose_request("/actions")
    site.proxy.lose_reply("/actions")
    site.proxy.lose_reply("/actions")
    done = await site.agent.call("refund", site.shop.order(100), run_id="run", call_id=call_id)
    assert (done.state, site.proxy.count("POST"), len(site.shop.writes)) == ("completed", 4, 1)


@pytest.mark.parametrize("call_id", [None, "call-1"])
@pytest.mark.parametrize("reason", [errors.Cancelled, errors.ApprovalExpired])
async def test_a_proposal_that_ended_meanwhile_is_not_asked_afresh(site, call_id, reason):
    async def end_it():
        if reason is errors.Cancelled:
            await site.gateway.cancel(AGENT, (await all_actions(site))[0].id)
        site.clock.advance(hours=1)

    site.proxy.lose_reply("/actions", meanwhile=end_it)
    with pytest.raises(reason):
        await site.agent.call("refund", site.shop.order(), run_id="run", call_id=call_id)
    assert len(await all_actions(site)) == 1


async def test_a_proposal_gets_past_a_superseded_node_when_two_take_turns(world, pacing):
    token = await world.gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)
    async with world.node(RULES.replace("500", "50")) as newer:
        nodes = cycle([create_app(newer), create_app(world.gateway)])

        async def round_robin(scope, receive, send):
            await next(nodes)(scope, receive, send)

        async with world.served(round_robin) as url, AsyncClient(url, token) as agent:
            action = await agent.propose("refund", world.shop.order(), run_id="run")
    assert action.state == "pending" and len(pacing.pauses) <= 5


async def test_a_superseded_nodes_refusal_leaves_an_earlier_loss_in_doubt(pacing):
    failures = [errors.Unavailable(), errors.Unavailable(superseded=True)]

    async def attempt():
        raise failures.pop(0)

    async def arrived():
        return None if failures else "the first attempt"

    assert await Pacer(pacing, 30).persist(attempt, arrived) == "the first attempt"


async def test_an_earlier_cancellation_does_not_answer_a_deliberate_new_proposal(site):
    order = site.shop.order()
    await site.agent.cancel(await site.agent.propose("refund", order, run_id="run"))
    site.proxy.lose_request("/actions")
    await site.agent.propose("refund", order, run_id="run")
    assert [action.state for action in await all_actions(site)] == ["pending", "cancelled"]


async def test_decisions_whose_replies_are_lost_count_once(site):
    approved, rejected, cancelled = [await site.refund(execute="manual") for _ in range(3)]
    for verb in ("approve", "execute", "reject", "reopen", "cancel"):
        site.proxy.lose_reply(verb)
    assert len((await site.finance.approve(approved)).approvals) == 1
    done = await site.agent.execute(approved, approved.input, run_id=approved.run_id, wait=10)
    assert done.state == "completed"
    assert len((await site.finance.reject(rejected)).approvals) == 1
    assert (await site.finance.reopen(rejected)).reopened
    assert len((await site.agent.cancel(cancelled, note="Not needed.")).notes) == 1
    assert (site.proxy.count("POST"), len(site.shop.writes)) == (10, 1)


async def test_a_retry_whose_reply_is_lost_is_one_attempt(site):
    site.shop.faults["write"] = Refused("No funds.")
    action = await site.refund(100, wait=10)
    site.proxy.lose_request("retry")
    site.proxy.lose_reply("retry", meanwhile=lambda: site.get(action, wait=10))
    assert (await site.agent.retry(action.id, wait=10)).state == "failed"
    assert (await site.story(action)).count("write_requested") == 2


async def test_a_resolution_whose_reply_is_lost_does_not_settle_a_later_attempt(site):
    site.shop.faults["write"] = OSError()
    action = await site.approve(await site.refund())

    async def second_attempt_writes_and_is_lost():
        site.shop.faults = {"reply": OSError()}
        await site.gateway.retry(AGENT, action.id, wait=10)

    site.proxy.lose_reply("resolve", meanwhile=second_attempt_writes_and_is_lost)
    after = await site.finance.resolve(action, outcome="did_not_happen", note="Not in the shop.")
    assert (after.state, len(site.shop.writes)) == ("unknown", 1)


async def test_it_waits_longer_than_the_gateway_holds_one_request(site):
    await site.restart('limits.wait = "100ms"\n' + RULES)
    started = time.monotonic()
    action = await site.agent.propose("refund", site.shop.order(), run_id="run", wait=0.5)
    assert (action.state, action.replayed) == ("pending", False)
    assert time.monotonic() - started >= 0.5


async def test_it_does_not_spin_on_a_gateway_that_is_stopping(site, pacing):
    action = await site.refund()
    site.gateway.release_waiters()
    async with asyncio.timeout(30):  # a client that never paused would never reach its own
        assert (await site.agent.wait(action, timeout=0.7)).state == "pending"
    assert 2 <= site.proxy.count("GET") <= 7


@pytest.mark.parametrize(
    ("status", "problem", "is_retried"),
    [
        (502, errors.Unavailable, True),
        (413, errors.TooLarge, False),
        (404, errors.Problem, False),
        (302, errors.Problem, False),
        (200, errors.Problem, False),
    ],
)
async def test_an_answer_from_something_else_is_a_problem(
    site, pacing, status, problem, is_retried
):
    action, requests = await site.refund(), []

    async def other(scope, receive, send):
        requests.append(scope["path"])
        await HTMLResponse("<html>", status, {"Location": "/login"})(scope, receive, send)

    async with site.served(other) as url, AsyncClient(url, "token") as client:
        with pytest.raises(errors.Problem) as raised:
            await client.wait(action, timeout=0.2)
    assert (type(raised.value), raised.value.action) == (problem, action)
    assert (len(requests) > 1) is is_retried


async def test_pauses_grow_up_to_a_bound(pacing):
    pacer, pauses = Pacer(pacing, 3600), pacing.pauses
    for _ in range(20):
        await pacer.pause()
    assert pauses[0] <= 0.1 and min(pauses[10:]) >= 2.5 and max(pauses) <= 5


class QuickSite(Site):
    """Only its server is a process of its own."""

    def cli(self, *words):
        words = ("--config", str(self.folder / "draftgate.toml"), *words)
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout.strip()


@pytest.mark.slow
def test_a_call_keeps_waiting_while_the_gateway_is_killed_and_restarted(database, tmp_path, caplog):
    site = QuickSite(tmp_path)
    site.start()
    url, order = f"http://127.0.0.1:{site.port}", site.new_order()
    try:
        with (
            ThreadPoolExecutor() as threads,
            Client(url, site.tokens["agent"]) as agent,
            Client(url, site.tokens["finance-1"]) as finance,
        ):
            calling = threads.submit(
                agent.call, "refund", {"order_id": order}, run_id="run", timeout=40
            )
            (action,) = eventually(lambda: finance.actions().items)
            site.kill()
            eventually(lambda: "Trying again" in caplog.text)
            on_the_same_port = ["draftgate", "serve", "--port", str(site.port)]
            site.process = subprocess.Popen(on_the_same_port, cwd=tmp_path)
            finance.approve(action)
            assert (calling.result().id, calling.result().state) == (action.id, "completed")
    finally:
        site.process.kill()
        site.process.wait()
    assert len(site.target.writes(order)) == 1


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_an_undo_whose_reply_is_lost_is_asked_for_once(site, is_cancelled):
    await with_undo(site)
    refund = await site.approve(await site.refund())

    async def cancel():
        await site.gateway.cancel(ADMIN, (await site.get(refund)).undo_id)

    site.proxy.lose_request("undo")
    site.proxy.lose_reply("undo", meanwhile=cancel if is_cancelled else None)
    undo = await site.finance.undo(refund.id, note="Wrong order.")
    assert (undo.undoes, undo.state) == (refund.id, "cancelled" if is_cancelled else "pending")
    assert len((await site.gateway.actions(ADMIN)).items) == 2


async def test_it_stays_away_for_as_long_as_the_gateway_asks(site, pacing):
    site.shop.faults["draft"] = OSError()
    with pytest.raises(errors.Unavailable) as raised:
        await site.agent.preview("refund", site.shop.order())
    assert site.shop.drafts == 2
    assert pacing.now >= raised.value.extra["retry_after"] >= 1


@pytest.mark.parametrize(
    ("header", "is_heeded"),
    [("20", True), ("Fri, 01 Jan 2100 00:00:00 GMT", True), ("soon", False), ("-5", False)],
)
async def test_it_gives_up_rather_than_come_back_sooner_than_a_proxy_asks(
    site, pacing, header, is_heeded
):
    requests = []

    async def busy(scope, receive, send):
        requests.append(scope["path"])
        await HTMLResponse("<html>", 503, {"Retry-After": header})(scope, receive, send)

    async with site.served(busy) as url, AsyncClient(url, "token", retry_for=0.3) as client:
        with pytest.raises(errors.Unavailable):
            await client.tools()
    assert (len(requests) == 1) is is_heeded


async def test_a_call_in_doubt_says_whether_the_gateway_is_still_checking(site):
    site.shop.faults["reply"] = OSError()
    with pytest.raises(errors.ResultUnknown, match="still checking") as raised:
        await site.agent.call("refund", site.shop.order(100), run_id="run")
    assert raised.value.action.next_check_at


async def test_a_call_in_doubt_waits_for_a_check_that_is_near(site, monkeypatch):
    async def check(*_):
        site.clock.advance(seconds=1)
        await site.gateway.sweep()
        await site.gateway.drain()

    site.clock.now = datetime.now(UTC)
    site.shop.faults["reply"] = OSError()
    with pytest.raises(errors.ResultUnknown, match="still checking"):
        await site.agent.call("refund", site.shop.order(100), run_id="run", timeout=0.5)
    monkeypatch.setattr(Pacer, "pause", check)
    done = await site.agent.call("refund", site.shop.order(100), run_id="run")
    assert (done.state, done.replayed, len(site.shop.writes)) == ("completed", False, 2)
