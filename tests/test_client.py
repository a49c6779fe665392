"""Both clients, against a real gateway over HTTP."""

import asyncio
import inspect
import logging
import math
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from itertools import count
from types import SimpleNamespace
from typing import Any

import pytest
from pydantic import BaseModel, Field, SecretStr
from world import AGENT, FINANCE_1, World

from draftgate import AsyncClient, Client, Refused, errors
from draftgate.client import retries
from support.postgres import free_port


class OnThread:
    """A blocking client, awaited, so that one test serves both kinds."""

    def __init__(self, url, token):
        self._client = Client(url, token)

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda *args, **kwargs: asyncio.to_thread(method, *args, **kwargs)


@pytest.fixture
async def site(request, tmp_path):
    """A world with a client for its agent and one for an approver. The database plays no part."""
    kind = getattr(request, "param", AsyncClient)
    async with World(tmp_path) as world, world.served() as url, AsyncExitStack() as clients:
        tokens = world.gateway.tokens
        world.agent = kind(url, await tokens.for_agent(AGENT.name, AGENT.acts_for))
        world.finance = kind(url, await tokens.for_person(FINANCE_1.name))
        clients.push_async_callback(world.agent.close)
        clients.push_async_callback(world.finance.close)
        yield world


both_kinds = pytest.mark.parametrize("site", [AsyncClient, OnThread], indirect=True)


@both_kinds
async def test_the_whole_path(site):
    agent, finance, order = site.agent, site.finance, site.shop.order()
    assert "refund" in [tool.name for tool in await agent.tools()]
    assert (await agent.preview("refund", order)).decision == "review"

    action = await agent.propose("refund", order, run_id="run", rationale="It broke.")
    calling = asyncio.create_task(agent.call("refund", order, run_id="run"))
    (waiting,) = (await finance.actions(waiting_for_me=True)).items
    assert (waiting.id, waiting.rationale, site.shop.writes) == (action.id, "It broke.", [])
    await finance.approve(waiting, note="Fine.")

    done = await calling
    assert (done.state, done.result, done.replayed) == ("completed", {"refund_id": 1}, True)
    assert (await agent.wait(action.id)).approvals[0].at == site.clock.now
    assert (await agent.events("run")).items[-1].type == "completed"
    assert len(site.shop.writes) == 1


@both_kinds
async def test_a_rejection_is_raised_with_its_note_until_it_is_reopened(site):
    order = site.shop.order()
    action = await site.agent.propose("refund", order, run_id="run")
    await site.finance.reject(action, note="Offer a voucher")
    with pytest.raises(errors.ApprovalDenied, match='finance-1 said: "Offer a voucher"') as raised:
        await site.agent.call("refund", order, run_id="run")
    assert raised.value.action.id == action.id

    await site.finance.reopen(action.id)
    again = await site.agent.propose("refund", order, run_id="run")
    assert again.state == "pending"
    assert (await site.agent.cancel(again)).state == "cancelled"
    assert site.shop.writes == []


async def test_call_raises_one_exception_for_each_reason(site):
    async def reason(order, **options):
        with pytest.raises(errors.Problem) as raised:
            await site.agent.call("refund", order, run_id="run", **options)
        return type(raised.value), raised.value.action and raised.value.action.state

    shop, large = site.shop, site.shop.order()
    assert await reason({"order_id": "none"}) == (errors.DraftRefused, None)
    assert await reason(shop.order(owner="intern")) == (errors.PolicyDenied, "denied")
    assert await reason(large, call_id="1", timeout=0.05) == (errors.ApprovalRequired, "pending")
    assert await reason(shop.order(), call_id="1") == (errors.ApprovalMismatch, None)
    site.clock.advance(hours=1)
    assert await reason(large, call_id="1") == (errors.ApprovalExpired, "expired")

    shop.faults["write"] = Refused("No funds.")
    assert await reason(shop.order(100)) == (errors.ExecutionRefused, "failed")
    shop.faults["write"] = OSError()
    assert await reason(shop.order(100)) == (errors.ResultUnknown, "unknown")
    gate = shop.hold("write")
    assert (await reason(shop.order(100), timeout=0))[0] is errors.NotFinished
    gate.opened.set()
    assert shop.writes == []


@both_kinds
async def test_execute_runs_only_what_was_approved(site):
    order = site.shop.order()
    action = await site.agent.propose("refund", order, run_id="run", execute="manual")
    await site.finance.approve(action.id, digest=action.digest)
    with pytest.raises(errors.ApprovalMismatch) as raised:
        await site.agent.execute(action, order | {"amount": 1}, run_id="run")
    assert raised.value.extra["differences"] == [{"field": "input.amount", "given": 1}]
    assert (await site.agent.execute(action, order, run_id="run", wait=10)).state == "completed"
    assert len(site.shop.writes) == 1


async def test_execute_raises_when_the_last_check_refuses(site):
    order = site.shop.order()
    action = await site.agent.propose("refund", order, run_id="run", execute="manual")
    await site.finance.approve(action)
    site.shop.orders[order["order_id"]].status = "disputed"
    with pytest.raises(errors.StateChanged):
        await site.agent.execute(action, order, run_id="run", wait=10)
    assert site.shop.writes == []


async def test_an_id_alone_approves_nothing_and_a_bad_wait_sends_nothing(site):
    action = await site.refund()
    with pytest.raises(errors.InvalidInput, match="digest"):
        await site.finance.approve(action.id)
    with pytest.raises(errors.InvalidInput, match="wait"):
        await site.finance.approve(action, wait=math.nan)
    assert (await site.get(action)).approvals == []


class Speed(Enum):
    FAST = "fast"


class Line(BaseModel):
    unit_price: Decimal = Field(alias="unitPrice")
    more: Any = None


@dataclass
class Weight:
    kilos: float


async def test_input_is_sent_exactly(site):
    extra = {
        "line": Line(unitPrice=Decimal("12345678901234567890.123456789")),
        "when": [date(2030, 1, 31), datetime(2030, 1, 31, 9, tzinfo=UTC)],
        "big": 2**70 + 1,
        "set": {"b", "a"},
        Speed.FAST: (Speed.FAST, Weight(0.1)),
    }
    action = await site.agent.propose("mail.send", {"to": "é", "extra": extra}, run_id="run")
    assert action.params["extra"] == {
        "line": {"unitPrice": "12345678901234567890.123456789", "more": None},
        "when": ["2030-01-31", "2030-01-31T09:00:00Z"],
        "big": 2**70 + 1,
        "set": ["a", "b"],
        "fast": ["fast", {"kilos": 0.1}],
    }


async def test_input_that_cannot_be_sent_exactly_is_refused(site):
    circle = []
    circle.append(circle)
    unfit = [
        *(math.nan, -math.inf, Decimal("NaN"), Line(unitPrice=1, more=math.nan), Weight(math.nan)),
        *(SecretStr("key"), object(), b"\xff", "\ud800", {1: "", "1": ""}, circle, 10**5000),
    ]
    for value in unfit:
        with pytest.raises(errors.InvalidInput):
            await site.agent.propose("mail.send", {"to": "a", "extra": value}, run_id="run")
    assert (await site.agent.actions()).items == []


async def test_ids_stay_data_in_urls(site):
    for run_id in ["a/b", "..", ".", "../../tools", "a?b=c#d", "50%2F", "a+b c&d", "/é/"]:
        action = await site.agent.propose("refund", site.shop.order(), run_id=run_id)
        assert {event.run_id for event in (await site.agent.events(run_id)).items} == {run_id}
        assert [one.id for one in (await site.agent.actions(run_id=run_id)).items] == [action.id]
    for action_id in ["", "..", "../tools", f"{action.id}/cancel?", f"{action.id}/cancel#"]:
        with pytest.raises(errors.NotFound):
            await site.agent.reopen(action_id)
    assert (await site.get(action)).state == "pending"


def test_the_token_never_shows(caplog, monkeypatch):
    # A second passes with each look at the clock, which leaves time for one retry.
    monkeypatch.setattr(retries, "time", SimpleNamespace(monotonic=count().__next__))
    caplog.set_level(logging.DEBUG)
    token, url = "dg_default_" + "5ec2e7" * 8, f"http://127.0.0.1:{free_port()}"
    with Client(url, token, retry_for=2) as client:
        shown = [repr(client), repr(vars(client))]
        mistakes = [
            client.tools,
            lambda: Client(token, url),
            lambda: Client(url, f"{token}\n{token}"),
            lambda: Client(f"http://clerk:{token}@localhost", token),
        ]
        for mistake in mistakes:
            with pytest.raises(errors.DraftgateError) as raised:
                mistake()
            shown.append(repr(raised.value))
    assert "Trying again" in caplog.text
    assert "5ec2e7" not in "".join(shown) + caplog.text


async def test_the_environment_names_the_gateway_but_no_proxy_for_loopback(site, monkeypatch):
    monkeypatch.setenv("DRAFTGATE_URL", f"{site.gateway.url}/")
    with pytest.raises(errors.Unauthenticated, match="DRAFTGATE_TOKEN"):
        AsyncClient()
    monkeypatch.setenv("DRAFTGATE_TOKEN", await site.gateway.tokens.for_person("clerk") + "\n")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    async with AsyncClient(retry_for=0) as client:
        assert len(await client.tools()) == 3


def test_both_clients_offer_the_same():
    def surface(kind):
        names = (name for name in dir(kind) if not name.startswith("_"))
        return {name: inspect.signature(getattr(kind, name)) for name in names}

    assert surface(Client) == surface(AsyncClient)


async def test_a_wrong_path_in_the_url_is_named(site):
    async with AsyncClient(f"{site.gateway.url}/inbox", "token") as client:
        with pytest.raises(errors.NotFound, match=f"no such route under {site.gateway.url}/inbox"):
            await client.tools()


def test_a_token_goes_to_no_gateway_that_was_not_named(monkeypatch):
    monkeypatch.delenv("DRAFTGATE_URL", raising=False)
    with pytest.raises(errors.ConfigError, match="Set DRAFTGATE_URL"):
        Client(token="token")
