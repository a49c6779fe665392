"""The decorator, and through it the core that every adapter stands on."""

import asyncio
import inspect
import os
import sys
import threading
from contextvars import ContextVar
from datetime import date
from decimal import Decimal
from subprocess import check_output

import pytest
from gated import CONFIG, TROUBLES, gated, troubled
from manual import blocks
from pydantic import BaseModel, Field
from world import ADMIN, AGENT, FINANCE_1

from draftgate import AsyncClient, Call, Change, Client, Description, Refused, errors
from draftgate.client import AsyncGate, ToolCall


class Receipt(BaseModel):
    amount: Decimal
    on: date


@pytest.fixture
async def site(world):
    async with gated(world) as site:
        yield site


@pytest.fixture
async def lone_site(lone):
    async with gated(lone) as site:
        yield site


def crediting(client, is_async=True, **options):
    """A gated function that can be awaited either way, and the writes that it has made."""
    writes, gate = [], client.gate(**{"run_id": "run", "name": "credit"} | options)

    def credit(account: str, amount: Decimal, notify: bool = True) -> Receipt:
        writes.append((account, amount, notify))
        return Receipt(amount=amount, on=date(2030, 1, 1))

    async def later(account: str, amount: Decimal, notify: bool = True) -> Receipt:
        return credit(account, amount, notify)

    if is_async:
        return gate(later), writes
    return lambda *args: asyncio.to_thread(gate(credit), *args), writes


@pytest.mark.parametrize("is_async", [True, False], ids=["async", "sync"])
@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_either_client_gates_either_function_and_a_replay_gets_the_result(
    site, kind, is_async
):
    credit, writes = crediting(kind(site.url, site.token), is_async)
    calling = asyncio.create_task(credit("A", Decimal("5.10")))
    [action] = await site.pending()
    assert action.params == {"account": "A", "amount": "5.10", "notify": True}
    assert writes == []
    await site.approve(action)
    receipt = Receipt(amount=Decimal("5.10"), on=date(2030, 1, 1))
    assert await calling == receipt
    assert await credit("A", Decimal("5.10")) == receipt
    assert writes == [("A", Decimal("5.10"), True)]
    assert [one.state for one in await site.actions()] == ["executed"]


async def test_twenty_callers_make_one_write_and_all_get_its_result(site):
    credit, writes = crediting(site.client)
    calling = asyncio.gather(*(credit("A", Decimal(5)) for _ in range(20)))
    await site.approve(*await site.pending())
    assert [one.amount for one in await calling] == [5] * 20
    assert len(writes) == 1


async def test_a_rejection_raises_with_its_note_or_is_put_into_words(lone_site):
    credit, writes = crediting(lone_site.client)
    calling = asyncio.create_task(credit("A", Decimal(5)))
    await lone_site.reject(*await lone_site.pending(), note="Wrong account")
    with pytest.raises(errors.ApprovalDenied, match="Wrong account"):
        await calling
    told, _ = crediting(lone_site.client, for_model=True)
    assert (await told("A", Decimal(5))).startswith("REJECTED: finance-1 rejected")
    assert writes == []


async def test_amended_values_run_with_their_types_and_the_caller_is_told(site):
    credit, writes = crediting(site.client)
    calling = asyncio.create_task(credit("A", Decimal(500)))
    await site.amend(*await site.pending(), amount="50")
    with pytest.raises(errors.Amended, match="has run with those values"):
        await calling
    accepting, _ = crediting(site.client, accept_amended=True)
    assert (await accepting("A", Decimal(500))).amount == 50
    told, _ = crediting(site.client, for_model=True)
    text = await told("A", Decimal(500))
    assert text.startswith("AMENDED") and text.endswith('{"amount":"50","on":"2030-01-01"}')
    assert writes == [("A", Decimal(50), True)]
    assert isinstance(writes[0][1], Decimal)


@pytest.mark.parametrize("changes", [{"notify": "no"}, {"dry_run": True}])
async def test_amended_values_that_do_not_fit_the_function_fail_unrun(lone_site, changes):
    credit, writes = crediting(lone_site.client)
    calling = asyncio.create_task(credit("A", Decimal(5)))
    await lone_site.amend(*await lone_site.pending(), **changes)
    with pytest.raises(errors.ExecutionRefused, match=min(changes)):
        await calling
    assert writes == []


@pytest.mark.parametrize("form", [Receipt, dict])
async def test_an_amended_model_comes_in_the_form_that_the_caller_uses(lone_site, form):
    @lone_site.client.gate(run_id="run", context=["step"], accept_amended=True)
    async def credit(receipts: "list[Receipt]", step: "OnlyForTypeCheckers"):  # noqa: F821
        return receipts

    on = date(2030, 1, 1)
    calling = asyncio.create_task(credit([form(amount=Decimal(500), on=on)], None))
    await lone_site.amend(*await lone_site.pending(), receipts=[{"amount": "50", "on": str(on)}])
    assert await calling == [form(amount=Decimal(50), on=on)]


@pytest.mark.parametrize("is_async", [True, False], ids=["async", "sync"])
async def test_input_that_cannot_be_sent_raises_or_is_put_into_words(lone_site, is_async):
    credit, _ = crediting(lone_site.client, is_async)
    with pytest.raises(errors.InvalidInput, match="account"):
        await credit("A\0", Decimal(5))
    told, _ = crediting(lone_site.client, is_async, for_model=True)
    assert (await told("A\0", Decimal(5))).startswith("NOT RUN (invalid_input)")
    assert await lone_site.actions() == []


async def test_an_async_client_gates_calls_that_each_have_an_event_loop(lone_site):
    note, writes = crediting(AsyncClient(lone_site.url, lone_site.token), name="note")
    for account in "AB":
        await asyncio.to_thread(asyncio.run, note(account, Decimal(5)))
    assert len(writes) == 2


async def test_an_argument_that_changes_while_people_decide_runs_as_it_was_shown(lone_site):
    recipients, sent = ["sales"], []

    @lone_site.client.gate(run_id="run")
    async def credit(to):
        sent.extend(to)

    calling = asyncio.create_task(credit(recipients))
    [action] = await lone_site.pending()
    recipients.append("everyone")
    await lone_site.approve(action)
    await calling
    assert sent == ["sales"]


async def test_an_exception_is_unknown_and_only_refused_is_failed(site):
    calls = []

    @site.client.gate(run_id="run")
    async def note(text):
        calls.append(text)
        raise Refused("No such case") if text == "refused" else OSError("password=hunter2")

    for _ in range(2):
        with pytest.raises(errors.ExecutionRefused, match="No such case"):
            await note("refused")
        with pytest.raises(errors.ResultUnknown) as unknown:
            await note("lost")
        assert "hunter2" not in str(unknown.value)
    assert calls == ["refused", "lost"]
    failed, lost = await site.actions()
    assert (failed.state, lost.state, lost.diagnosis) == (
        "failed",
        "unknown",
        "OSError: password=hunter2",
    )


@pytest.mark.parametrize(
    "result",
    [object(), "x" * 5_000_000, "a\x00b", iter([1])],
    ids=["object", "huge", "null", "iterator"],
)
async def test_a_result_that_cannot_be_stored_never_hides_the_write(lone_site, result):
    @lone_site.client.gate(run_id="run")
    async def note():
        return result

    assert await note() is result
    [action] = await lone_site.actions()
    assert (action.state, action.result) == ("executed", None)
    with pytest.raises(errors.NoResult):
        await note()


async def test_ids_and_the_call_come_from_context_that_is_no_part_of_the_action(lone_site):
    run = ContextVar("run")
    run.set("chat-81")

    class Desk:
        @lone_site.client.gate(run_id=run.get, call_id=lambda step: step.hex(), context=["step"])
        async def note(self, call: Call, text, *more, step, **named):
            return call.idempotency_key, text, more, named

    assert [*inspect.signature(Desk().note).parameters] == ["text", "more", "step", "named"]
    first = await Desk().note("a", 1, step=b"\x01", b=2)
    second = await Desk().note("a", 1, step=b"\x02", b=2)
    actions = await lone_site.actions()
    assert [first, second] == [(one.idempotency_key, "a", (1,), {"b": 2}) for one in actions]
    assert [(one.run_id, one.call_id) for one in actions] == [("chat-81", "01"), ("chat-81", "02")]
    assert actions[0].params == {"text": "a", "more": [1], "named": {"b": 2}}


def test_mistakes_in_decorating_are_named_at_once():
    client = Client("http://localhost", "token")

    def streams():
        yield

    with pytest.raises(TypeError, match="needs run_id"):
        client.gate()
    with pytest.raises(TypeError, match="no option 'timeout'"):
        client.gate(run_id="run", timeout=3)
    with pytest.raises(TypeError, match="'ctx', which is no parameter"):
        client.gate(run_id=lambda ctx: ctx)(lambda context: None)
    with pytest.raises(TypeError, match="yields"):
        client.gate(run_id="run")(streams)


async def test_a_described_state_must_still_hold_when_it_is_claimed(lone_site):
    balance = {"A": 0}

    async def describe(account):
        change = Change("balance", balance[account], balance[account] + 5)
        return Description(f"Credit {account}", [change], {"balance": balance[account]})

    credit, writes = crediting(lone_site.client, describe=describe)
    calling = asyncio.create_task(credit("A", Decimal(5)))
    [action] = await lone_site.pending()
    assert (action.summary, action.changes[0]["after"]) == ("Credit A", 5)
    balance["A"] = 7
    await lone_site.approve(action)
    with pytest.raises(errors.StateChanged):
        await calling
    assert writes == []


async def test_a_program_that_stops_waiting_can_come_back_but_a_models_call_is_withdrawn(lone_site):
    credit, writes = crediting(lone_site.client, wait=0)
    with pytest.raises(errors.ApprovalRequired) as waiting:
        await credit("A", Decimal(5))
    await lone_site.approve(waiting.value.action)
    await credit("A", Decimal(5))

    told, unwritten = crediting(lone_site.client, wait=0, for_model=True)
    assert (await told("B", Decimal(5))).startswith("CANCELLED: It could not start in time.")
    assert (len(writes), unwritten) == (1, [])


async def test_a_pause_holds_it_until_writes_are_resumed(lone_site):
    await lone_site.gateway.pause(ADMIN)
    hasty, _ = crediting(lone_site.client, name="note", wait=0)
    with pytest.raises(errors.NotFinished, match="paused"):
        await hasty("A", Decimal(5))
    note, writes = crediting(lone_site.client, name="note")
    calling = asyncio.create_task(note("A", Decimal(5)))
    await lone_site.gateway.resume(ADMIN)
    await calling
    assert len(writes) == 1


async def test_the_lease_is_renewed_while_the_function_runs(lone, monkeypatch):
    async with gated(lone, 'execution.lease = "300ms"\n' + CONFIG) as site:
        renewed, renew = threading.Event(), site.gateway.renew

        async def noticed(*args, **kwargs):
            try:
                return await renew(*args, **kwargs)
            finally:
                renewed.set()

        monkeypatch.setattr(site.gateway, "renew", noticed)

        @site.client.gate(run_id="run")
        async def note():
            lone.clock.advance(seconds=10)
            renewed.clear()
            assert await asyncio.to_thread(renewed.wait, 30)
            await site.gateway.sweep()
            return [one.state for one in await site.actions()]

        assert await note() == ["executing"]


async def test_a_cancelled_function_is_unknown(lone_site):
    started = asyncio.Event()

    @lone_site.client.gate(run_id="run")
    async def note():
        started.set()
        await asyncio.Event().wait()

    calling = asyncio.create_task(note())
    await started.wait()
    calling.cancel()
    [action] = await lone_site.actions()
    assert (await lone_site.world.get(action, wait=30)).state == "unknown"


async def test_a_claim_whose_reply_is_lost_is_given_back(lone_site, monkeypatch):
    claim = lone_site.gateway.claim

    async def losing(*args, **kwargs):
        await claim(*args, **kwargs)
        raise errors.Unavailable

    note, writes = crediting(lone_site.client, name="note")
    with monkeypatch.context() as patch, pytest.raises(errors.Unavailable):
        patch.setattr(lone_site.gateway, "claim", losing)
        await note("A", Decimal(5))
    [action] = await lone_site.actions()
    assert (await lone_site.world.get(action, wait=30)).state == "failed"
    assert writes == []
    await lone_site.gateway.retry(AGENT, action.id)
    await note("A", Decimal(5))
    assert len(writes) == 1


async def test_the_caller_gets_its_result_and_the_gateway_hears_later(lone_site, monkeypatch):
    report, tries = lone_site.gateway.report, []

    async def away_at_first(*args, **kwargs):
        tries.append(None)
        if len(tries) == 1:
            raise errors.Unavailable
        return await report(*args, **kwargs)

    monkeypatch.setattr(lone_site.gateway, "report", away_at_first)
    note, _ = crediting(lone_site.client, name="note")
    assert (await note("A", Decimal(5))).amount == 5
    [action] = await lone_site.actions()
    assert (await lone_site.world.get(action, wait=30)).result["amount"] == "5"


@pytest.mark.parametrize("trouble", TROUBLES)
async def test_a_gateway_in_trouble_blocks_the_write(trouble):
    async with troubled(trouble) as client:
        note, writes = crediting(client, name="note")
        with pytest.raises(errors.Unavailable):
            await note("A", Decimal(5))
        told, more = crediting(client, name="note", for_model=True)
        assert (await told("A", Decimal(5))).startswith("BLOCKED")
    assert writes + more == []


async def test_the_gateways_own_tools_are_answered_too(lone_site):
    gate = AsyncGate(lone_site.client, wait=0)
    small = ToolCall("refund", lone_site.world.shop.order(100), "run", "1", by_agent=False)
    assert (await gate.ask(small)).has_result
    large = ToolCall("refund", lone_site.world.shop.order(5000), "run", "2", by_agent=False)
    answer = await gate.ask(large)
    assert answer.is_held and answer.text.startswith("PENDING")
    await lone_site.gateway.approve(FINANCE_1, answer.action.id, digest=answer.action.digest)
    assert (await gate.ask(large)).has_result


async def test_the_documented_config_and_decorator_run(lone, tmp_path):
    (tmp_path / "billing.py").write_text(blocks("agent-tools", "python")[0])
    async with gated(lone, blocks("agent-tools", "toml")[0]) as site:
        env = os.environ | {"DRAFTGATE_URL": site.url, "DRAFTGATE_TOKEN": site.token}
        command = [sys.executable, tmp_path / "billing.py"]
        running = asyncio.create_task(asyncio.to_thread(check_output, command, env=env, text=True))
        action = await site.approve(*await site.pending())
        assert await running == f"Sent invoice {action.idempotency_key} to C-17\n"


async def test_a_parameter_that_is_only_named_cls_is_part_of_the_action(lone_site):
    @lone_site.client.gate(run_id="run", name="note")
    async def upgrade(cls, seat):
        return cls

    class Desk:
        @lone_site.client.gate(run_id="run")
        async def note(self, seat, cls):
            return cls

    assert [await upgrade("first", "1A"), await Desk().note("1A", "coach")] == ["first", "coach"]
    assert [one.params.get("cls") for one in await lone_site.actions()] == ["first", "coach"]


async def test_a_field_that_its_model_leaves_out_never_runs_unseen(lone_site):
    class Payee(BaseModel):
        iban: str = Field("", exclude=True)

    @lone_site.client.gate(run_id="run")
    async def note(payees):
        return payees[0].iban

    with pytest.raises(errors.InvalidInput, match=r"input\.payees\.0\.iban"):
        await note([Payee(iban="XX00")])
    assert await note([Payee()]) == ""
