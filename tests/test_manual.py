"""The README, the tutorial and the guides, followed as their readers would."""

import asyncio
import re
import runpy
import sys
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from gated import Gated
from manual import blocks, page
from reader import save_files, serving, shell
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2

from draftgate import Caller, Client
from draftgate.errors import Amended

_NUMBERS = count()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tutorial(tmp_path):
    save_files(page("tutorial"), tmp_path)
    with serving(tmp_path) as url, shell(tmp_path, url) as type_in:
        type_in("".join(blocks("tutorial", "console")))
    assert "state_changed" in (tmp_path / "log.jsonl").read_text()


class Recipe:
    """The tutorial's tool, under the rules that one heading of the guide gives."""

    def __init__(self, world):
        save_files(page("tutorial"), world.folder)
        self._world, self._tool = world, runpy.run_path(str(world.folder / "refunds.py"))["refund"]

    async def follow(self, heading):
        rules = re.search(rf"(?s)## {heading}.*?```toml\n(.*?)```", page("how-to/rules"))[1]
        await self._world.restart(rules, [self._tool])

    async def paid(self, euros, *approvers):
        """Whether a new refund is in the ledger once these people have approved it."""
        action = await self._world.propose("refund", {"order": "A-17", "euros": euros})
        for person in approvers:
            await self._world.approve(action, by=person, wait=0)
        await self._world.gateway.drain()
        return action.idempotency_key in (self._world.folder / "ledger.txt").read_text()


@pytest.fixture
def recipe(lone):
    return Recipe(lone)


async def test_two_people_above_an_amount(recipe):
    await recipe.follow("Ask two people")
    assert await recipe.paid(200, FINANCE_1)
    assert not await recipe.paid(1, FINANCE_1)
    assert await recipe.paid(2, FINANCE_1, FINANCE_2)


async def test_one_person_from_each_team(recipe, lone):
    await recipe.follow("Ask one person from each")
    await lone.gateway.people.add("both", ["finance", "support"])
    assert not await recipe.paid(1, Caller("both"))
    assert await recipe.paid(2, Caller("both"), FINANCE_1)


async def test_confirming_ones_own(recipe):
    await recipe.follow("Let people confirm")
    assert not await recipe.paid(49)
    assert await recipe.paid(50, CLERK)


async def test_a_daily_total(recipe):
    await recipe.follow("Allow small ones")
    assert [await recipe.paid(euros) for euros in (20, 10, 1)] == [True, True, False]


async def test_office_hours(recipe, lone):
    await recipe.follow("Allow only in office hours")
    assert await recipe.paid(1)  # a Tuesday, at 13:00 in Berlin
    lone.clock.advance(hours=4)
    assert not await recipe.paid(2)
    lone.clock.advance(days=4, hours=-4)
    assert not await recipe.paid(3)


async def test_a_tool_for_one_team(recipe, lone):
    await recipe.follow("Keep a tool to one team")
    assert (await lone.propose("refund", {"order": "A-17", "euros": 1})).code == "policy_denied"
    await lone.gateway.people.set_roles("clerk", ["support"])
    assert await recipe.paid(2, FINANCE_1)


class Payments:
    """The module that the docs' tools import."""

    def __init__(self):
        self.refunds, self.reversed = {}, []

    async def get_order(self, id):
        order = {"status": "paid", "amount": 250000, "total": "$2,500", "customer": "C-1"}
        return SimpleNamespace(id=id, owner="clerk", **order)

    async def refund(self, order_id, amount, key):
        return self.refunds.setdefault(key, {"id": f"re_{order_id}", "amount": amount})

    async def find_refund(self, key):
        return self.refunds.get(key)

    async def reverse(self, id, key):
        self.reversed.append(id)


@pytest.fixture
def payments(monkeypatch):
    monkeypatch.setitem(sys.modules, "payments", payments := Payments())
    return payments


def run(*programs, **names):
    """From a file, because a tool's version is a fingerprint of its source."""
    file = Path(f"program_{next(_NUMBERS)}.py").absolute()
    file.write_text("\n".join(programs))
    return runpy.run_path(str(file), names)


@pytest.fixture
async def site(lone, monkeypatch):
    """A served gateway, which a `Client()` finds as the agent."""
    token = await lone.gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)

    async def serve(config, tools):
        await lone.restart(config, tools)
        monkeypatch.setenv("DRAFTGATE_URL", await stack.enter_async_context(lone.served()))
        monkeypatch.setenv("DRAFTGATE_TOKEN", token)
        return Gated(lone, stack.enter_context(Client()), token)

    async with AsyncExitStack() as stack:
        yield serve


def in_the_agent(*programs, **names):
    return asyncio.create_task(asyncio.to_thread(run, *programs, **names))


async def test_the_readmes_tool_rule_and_agent(site, lone, payments):
    tool, agent, _ = blocks("../README", "python")
    gateway = await site(blocks("../README", "toml")[0], [run(tool)["refund"]])
    calling = in_the_agent(agent)
    [action] = await gateway.pending()
    await gateway.approve(action)
    assert not payments.refunds
    await lone.approve(action, by=FINANCE_2)
    assert [(await calling)["action"].result] == [*payments.refunds.values()]


async def test_the_page_on_tools(lone, payments):
    names = run(*blocks("tools", "python"))
    await lone.restart("", [names["refund"], names["set_password"]])
    done = await lone.approve(await lone.propose("refund", {"order_id": "A-17"}))
    assert done.evidence == {"id": "re_A-17", "amount": 250000}
    await lone.approve(await lone.gateway.undo(CLERK, done.id))
    assert payments.reversed == ["re_A-17"]
    secret = await lone.propose("set_password", {"user": "clerk", "password": "open sesame"})
    assert secret.params["password"] == "••••••"


async def test_the_page_on_the_client(site, lone, payments, capsys, monkeypatch):
    rejected, amended, delegated = blocks("client", "python")
    gateway = await site("", [run(blocks("tools", "python")[0])["refund"]])
    calling = in_the_agent(rejected)
    await gateway.reject(*await gateway.pending(), note="Offer a voucher")
    await calling
    assert capsys.readouterr().out.startswith('finance-1 said: "Offer a voucher"')

    gateway = await site("", [run(blocks("../README", "python")[0])["refund"]])
    calling = in_the_agent(amended, gateway=gateway.client, Amended=Amended)
    await gateway.amend(*await gateway.pending(), amount=400)
    assert (await calling)["action"].result["amount"] == 400

    host = await lone.gateway.tokens.for_agent("host", delegate=True)
    monkeypatch.setenv("DRAFTGATE_TOKEN", host)
    session, arguments = SimpleNamespace(user="intern", id="s"), {"order_id": "B", "amount": 1}
    calling = in_the_agent(delegated, Client=Client, session=session, arguments=arguments)
    assert (await gateway.approve(*await gateway.pending())).requester == "intern"
    await calling


async def test_following_the_feed(site, lone, monkeypatch):
    await site("", None)
    monkeypatch.setenv("DRAFTGATE_TOKEN", await lone.gateway.tokens.for_person(ADMIN.name))

    def store(events, cursor):
        raise EOFError(events[0].type)

    with pytest.raises(EOFError, match="_"):
        await in_the_agent(*blocks("insight", "python"), load_cursor=lambda: None, store=store)


async def test_mounting_the_gateway():
    Path("draftgate.toml").write_text("[agent_tools.note]")
    names = run(blocks("embedding", "python")[1])
    http = httpx2.AsyncClient(transport=httpx2.ASGITransport(names["app"]), base_url="http://host")
    async with http, names["lifespan"](names["app"]):
        assert (await http.get("/approvals/healthz")).status_code == 200
