"""Each guard has a story in which it alone prevents a wrong write.

The product has no switch for any of them. Each story is told twice: as the product is, and with
that one guard patched out, which shows that the story can fail and that the guard is what holds.
"""

from contextlib import suppress

import pytest
from msgspec.structs import replace
from test_tampering import edit
from world import AGENT

from draftgate import errors
from draftgate.core import recheck, transitions
from draftgate.core.action import Action
from draftgate.core.commands import Report
from draftgate.gateway import applying
from draftgate.store.key import Key


@pytest.fixture(params=[True, False], ids=["guarded", "unguarded"])
def guarded(request):
    return request.param


@pytest.fixture
def unless_guarded(guarded, monkeypatch):
    return (lambda *_: None) if guarded else monkeypatch.setattr


@pytest.fixture
async def other(world):
    async with world.node() as gateway:
        yield gateway
        world.shop.let_go()


async def all_writes(world, other):
    world.shop.let_go()
    for node in (world.gateway, other, world.gateway):  # one may hand a lock to the other
        await node.drain()
    return [write.params for write in world.shop.writes]


async def test_the_claim_keeps_a_second_node_off_a_running_action(
    world, other, guarded, unless_guarded
):
    def even_if_taken(action, now):
        return action.in_progress and action.state != "pending"

    unless_guarded(Action, "may_be_claimed", even_if_taken)
    action = await world.refund(execute="manual")
    await world.approve(action)
    writing = world.shop.hold("write")
    await world.gateway.execute(AGENT, action.id, action.input, run_id=action.run_id)
    await writing.reached.wait()
    await other.execute(AGENT, action.id, action.input, run_id=action.run_id)
    assert await all_writes(world, other) == [action.params] * (1 if guarded else 2)


async def test_the_fence_stops_a_node_that_wakes_with_an_old_draft(
    world, other, guarded, unless_guarded
):
    def whatever_the_attempt(action, command, now):
        if isinstance(command, Report):
            command = replace(command, attempt=action.attempt)
        return transitions.transition(action, command, now)

    unless_guarded(applying, "transition", whatever_the_attempt)
    action = await world.refund()
    frozen = world.shop.hold("drafted")
    await world.approve(action, wait=0)
    await frozen.reached.wait()

    world.shop.orders[action.input["order_id"]].status = "refunded"  # by someone else
    world.clock.advance(seconds=30)
    taking_over = world.shop.hold("draft")
    await other.sweep()
    await taking_over.reached.wait()
    frozen.opened.set()
    await world.gateway.drain()
    assert await all_writes(world, other) == ([] if guarded else [action.params])


async def test_the_scope_lock_makes_a_second_refund_see_the_first(
    world, other, guarded, unless_guarded
):
    unless_guarded(Action, "holds_locks", False)
    order, writing = world.shop.order(), world.shop.hold("write")
    await world.propose("refund", order | {"amount": 100})
    await writing.reached.wait()
    await other.propose(AGENT, "refund", order | {"amount": 200}, run_id="other")
    await other.drain()
    paid = sorted(params["amount"] for params in await all_writes(world, other))
    assert paid == ([100] if guarded else [100, 200])


async def test_drafting_again_stops_a_refund_of_an_order_that_has_changed(
    world, guarded, unless_guarded
):
    unless_guarded(recheck, "_changed", lambda approved, fresh: [])
    action = await world.refund()
    world.shop.orders[action.input["order_id"]].status = "refunded"  # by someone else
    await world.approve(action)
    assert len(world.shop.writes) == (0 if guarded else 1)


async def test_the_mac_stops_a_mail_whose_recipient_was_edited(world, guarded, unless_guarded):
    unless_guarded(Key, "verifies", lambda *_: True)
    action = await world.propose("mail.send", {"to": "customer@example.com"}, execute="manual")
    await world.approve(action)
    edit(world, "actions", "terms", b"customer@example.com", b"thief@example.com")
    with suppress(errors.RecordAltered):
        await world.execute(action, to="thief@example.com")
    sent_to = [write.params["to"] for write in world.shop.writes]
    assert sent_to == ([] if guarded else ["thief@example.com"])
