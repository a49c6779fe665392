"""When a call is one that the gateway has seen before."""

import asyncio
from datetime import datetime
from decimal import Decimal

import pytest
from world import AGENT, CLERK, FINANCE_1

from draftgate import errors, tool

pytestmark = pytest.mark.both_databases


@pytest.mark.parametrize("call_id", [None, "call-1"])
async def test_a_replay_needs_no_draft(world, call_id):
    action = await world.refund(call_id=call_id)
    await world.approve(action)
    world.shop.faults["draft"] = OSError()
    again = await world.propose("refund", action.input, run_id=action.run_id, call_id=call_id)
    assert (again.id, again.replayed, again.result) == (action.id, True, {"refund_id": 1})


@pytest.mark.parametrize("call_id", [None, "call-1"])
async def test_another_spelling_is_the_same_call_even_after_the_target_changes(world, call_id):
    action = await world.refund(call_id=call_id)
    respelled = {"order_id": f" {action.input['order_id'].lower()}"}
    call = {"run_id": action.run_id, "call_id": call_id}
    assert (await world.propose("refund", respelled, **call)).id == action.id
    await world.approve(action)
    assert (await world.propose("refund", respelled, **call)).id == action.id
    assert len(world.shop.writes) == 1


async def test_trailing_zeros_do_not_get_round_a_rejection(world):
    @tool
    def pay(amount: Decimal): ...

    await world.restart("", [pay])
    action = await world.propose("pay", {"amount": "100.50"})
    await world.gateway.reject(FINANCE_1, action.id)
    for amount in ("100.500", 100.5, "1.005e2"):
        assert (await world.propose("pay", {"amount": amount})).id == action.id


async def test_the_same_call_id_with_other_content_is_a_mismatch(world):
    call = {"run_id": "run", "call_id": "call-1"}
    action = await world.refund(**call)
    with pytest.raises(errors.ApprovalMismatch) as caught:
        await world.propose("refund", action.input | {"amount": 9}, **call)
    assert caught.value.extra["differences"] == [{"field": "input.amount", "given": 9}]
    with pytest.raises(errors.ApprovalMismatch, match="tool"):
        await world.propose("mail.send", {"to": "a"}, **call)
    assert (await world.story(action))[2:] == ["replay_refused"] * 2
    assert (await world.approve(action)).params["amount"] == 5000


async def test_of_two_racing_calls_with_one_id_the_second_is_a_mismatch(world):
    calls = (world.propose("mail.send", {"to": to}, run_id="run", call_id="1") for to in "ab")
    first, second = await asyncio.gather(*calls, return_exceptions=True)
    assert first.state == "pending"
    assert isinstance(second, errors.ApprovalMismatch)


async def test_a_deliberate_repeat_needs_a_call_id(world):
    for call_id in (None, None, "1", "2"):
        await world.approve(
            await world.propose("mail.send", {"to": "a"}, run_id="run", call_id=call_id)
        )
    assert len(world.shop.writes) == 3


async def test_another_run_or_caller_makes_another_call(world):
    calls = [(AGENT, "one"), (AGENT, "two"), (CLERK, "one")]
    actions = [
        await world.propose("mail.send", {"to": "a"}, by, run_id=run, call_id="1")
        for by, run in calls
    ]
    assert len({action.id for action in actions}) == 3


@pytest.mark.parametrize("ending", ["expired", "cancelled", "invalidated", "denied"])
@pytest.mark.parametrize("call_id", [None, "call-1"])
async def test_only_a_call_without_an_id_is_proposed_afresh(world, ending, call_id):
    action = await world.refund(call_id=call_id)
    [order] = world.shop.orders.values()
    if ending == "expired":
        world.clock.advance(hours=1)
    elif ending == "cancelled":
        await world.gateway.cancel(AGENT, action.id)
    else:
        setattr(order, "status" if ending == "invalidated" else "owner", "other")
        await world.approve(action)
        order.owner = "clerk"
    assert (await world.get(action)).state == ending

    again = await world.propose("refund", action.input, run_id=action.run_id, call_id=call_id)
    assert again.state == (ending if call_id else "pending")


async def test_a_read_is_always_fresh_and_soon_forgotten(world):
    input, call = world.shop.order(), {"run_id": "run", "call_id": "1", "wait": 10}
    before = await world.propose("order.get", input, **call)
    world.shop.orders[input["order_id"]].status = "disputed"
    after = await world.propose("order.get", input, **call)
    assert (before.result, after.result) == ({"status": "paid"}, {"status": "disputed"})

    world.clock.advance(minutes=10)
    await world.gateway.sweep()
    assert (await world.get(after)).result is None
    assert not any(b"disputed" in row.progress for row in world.sql("SELECT progress FROM actions"))


async def test_a_read_joins_one_that_waits_for_a_person(world):
    await world.restart('[[rules]]\nname = "reads"\ntools = ["order.get"]\ndecision = "review"')
    input = world.shop.order()
    first, second = [await world.propose("order.get", input, run_id="run") for _ in range(2)]
    assert first.id == second.id
    assert (await world.approve(first)).result == {"status": "paid"}
    assert (await world.propose("order.get", input, run_id="run")).state == "pending"


async def test_a_read_is_never_unknown(world):
    action = await world.propose("order.get", {"order_id": "none"}, wait=10)
    assert (action.state, action.code) == ("failed", "execution_refused")


async def test_a_read_that_fails_its_check_keeps_nothing(world):
    look = tool(lambda: "secret", name="look", effect="read", version="1")
    look.verify(lambda call: None)
    await world.restart("", [look])
    action = await world.propose("look", {}, wait=10)
    assert (action.code, action.result) == ("execution_refused", None)
    assert world.sql("SELECT due_at FROM actions") == [(None,)]


async def test_another_offset_does_not_get_round_a_rejection(world):
    @tool
    def book(at: datetime): ...

    await world.restart("", [book])
    action = await world.propose("book", {"at": "2030-01-01T09:00:00Z"})
    await world.gateway.reject(FINANCE_1, action.id)
    assert (await world.propose("book", {"at": "2030-01-01T10:00:00+01:00"})).id == action.id
    with pytest.raises(errors.InvalidInput, match="out of range"):
        await world.propose("book", {"at": "0001-01-01T00:00:00+14:00"})


async def test_an_added_field_is_a_mismatch_that_leaves_the_approval_usable(world):
    action = await world.approve(await world.refund(execute="manual"))
    with pytest.raises(errors.ApprovalMismatch, match=r"input\.approved"):
        await world.execute(action, approved=True)
    assert (await world.execute(action)).state == "completed"
