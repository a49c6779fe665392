"""Two gateways on one database. A held step stands for a node that has frozen or died."""

import asyncio
import threading

import pytest
from world import ADMIN, AGENT, FINANCE_1, FINANCE_2, RULES

from draftgate import Refused, errors

pytestmark = pytest.mark.both_databases


@pytest.fixture
async def other(world):
    async with world.node() as gateway:
        yield gateway
        world.shop.let_go()


async def test_racing_proposals_and_approvals_write_once(world, other):
    nodes, orders = [world.gateway, other] * 5, [world.shop.order() for _ in range(10)]
    proposals = (
        node.propose(AGENT, "refund", order, run_id="run") for order in orders for node in nodes
    )
    actions = {action.id: action for action in await asyncio.gather(*proposals)}
    votes = (
        node.approve(voter, action.id, digest=action.digest, wait=10)
        for action in actions.values()
        for node, voter in [(world.gateway, FINANCE_1), (other, FINANCE_2), (other, FINANCE_1)]
    )
    await asyncio.gather(*votes, return_exceptions=True)
    assert sorted(write.action_id for write in world.shop.writes) == sorted(actions)
    assert len(actions) == len(orders)
    numbers = [row.seq for row in world.sql("SELECT seq FROM events ORDER BY seq")]
    assert numbers == list(range(1, len(numbers) + 1))


async def test_a_scope_holds_across_nodes(world, other):
    order = world.shop.order()
    proposals = (
        node.propose(AGENT, "refund", order | {"amount": amount}, run_id="run", execute="manual")
        for amount, node in enumerate([world.gateway, other] * 5)
    )
    actions = await asyncio.gather(*proposals)
    runs = (
        node.execute(AGENT, action.id, action.input, run_id="run", wait=10)
        for action, node in zip(actions, [world.gateway, other] * 5, strict=True)
    )
    await asyncio.gather(*runs, return_exceptions=True)
    assert len(world.shop.writes) == 1


async def test_a_waiter_hears_of_a_decision_on_another_node(world, other):
    action = await world.refund()
    waiting = asyncio.create_task(other.get(AGENT, action.id, wait=60))
    await other.get(AGENT, action.id)
    await world.approve(action)
    assert (await asyncio.wait_for(waiting, 10)).state == "completed"


async def test_a_node_lost_before_the_intent_is_replaced_and_then_fenced_out(world, other):
    action = await world.refund()
    redrafting = world.shop.hold("draft")
    await world.approve(action, wait=0)
    await redrafting.reached.wait()
    await other.sweep()
    assert world.shop.drafts == 2  # the lease still holds

    world.clock.advance(seconds=30)
    second_redrafting = world.shop.hold("draft")
    await other.sweep()
    await second_redrafting.reached.wait()
    redrafting.opened.set()
    await world.gateway.drain()
    assert world.shop.writes == []

    second_redrafting.opened.set()
    assert (await other.get(AGENT, action.id, wait=10)).state == "completed"
    assert len(world.shop.writes) == 1


async def frozen_in_the_write(world, other):
    writing = world.shop.hold("write")
    action = await world.refund(100)
    await writing.reached.wait()
    world.clock.advance(seconds=30)
    await other.sweep()
    assert (await world.get(action)).state == "unknown"
    return action, writing


async def test_a_node_lost_after_the_intent_leaves_it_unknown_until_its_late_answer(world, other):
    action, writing = await frozen_in_the_write(world, other)
    writing.opened.set()
    await world.gateway.drain()
    late = await world.get(action)
    assert (late.state, late.result, len(world.shop.writes)) == ("completed", {"refund_id": 1}, 1)


async def test_a_late_answer_overrules_a_person_who_found_nothing(world, other):
    action, writing = await frozen_in_the_write(world, other)
    await other.resolve(ADMIN, action.id, outcome="did_not_happen", note="not there")
    writing.opened.set()
    await world.gateway.drain()
    late = await world.get(action)
    assert (late.state, late.can) == ("executed", [])


async def test_a_running_tool_keeps_its_lease(world, other):
    await world.restart('execution.lease = "300ms"\n' + RULES)
    writing = world.shop.hold("write")
    action = await world.refund(100)
    await writing.reached.wait()
    [(first_lease,)] = world.sql("SELECT due_at FROM actions")
    world.clock.advance(milliseconds=200)
    async with asyncio.timeout(10):
        while world.sql("SELECT due_at FROM actions") == [(first_lease,)]:
            await world.get(action, wait=0.05)
    world.clock.advance(milliseconds=200)
    await other.sweep()
    writing.opened.set()
    assert (await world.get(action, wait=10)).state == "completed"


async def test_a_late_answer_stops_a_retry_and_an_identical_action(world, other):
    action, writing = await frozen_in_the_write(world, other)
    await other.resolve(ADMIN, action.id, outcome="did_not_happen", note="not there")
    twin = await world.propose("refund", action.input, execute="manual")
    redrafting = world.shop.hold("draft")
    await other.retry(AGENT, action.id)
    await redrafting.reached.wait()
    writing.opened.set()
    await world.gateway.drain()
    world.shop.orders[action.input["order_id"]].status = "paid"  # as after a partial refund
    redrafting.opened.set()
    await other.drain()
    assert [(await world.get(one)).state for one in (action, twin)] == ["executed", "invalidated"]
    assert len(world.shop.writes) == 1


async def test_a_replaced_node_does_not_take_its_successors_intent_for_its_own(world, other):
    action = await world.refund()
    redrafting, writing = world.shop.hold("draft"), world.shop.hold("write")
    await world.approve(action, wait=0)
    await redrafting.reached.wait()
    world.clock.advance(seconds=30)
    await other.sweep()
    await writing.reached.wait()
    redrafting.opened.set()
    await world.gateway.drain()
    writing.opened.set()
    await other.drain()
    assert len(world.shop.writes) == 1


@pytest.mark.parametrize("then", ["cancel", "retry"])
async def test_a_write_that_returned_late_is_never_called_anything_else(world, other, then):
    action, writing = await frozen_in_the_write(world, other)
    await other.resolve(ADMIN, action.id, outcome="did_not_happen", note="not there")
    retrying = world.shop.hold("write")
    await getattr(other, then)(AGENT, action.id)
    if then == "retry":
        await retrying.reached.wait()
    writing.opened.set()
    await world.gateway.drain()
    world.shop.faults["write"] = Refused("already paid")
    retrying.opened.set()
    await other.drain()
    assert ((await world.get(action)).state, len(world.shop.writes)) == ("executed", 1)


async def test_a_node_that_wakes_with_its_tool_still_running_gets_its_lease_back(world, other):
    action, writing = await frozen_in_the_write(world, other)
    await world.gateway._executor.renew_leases()
    with pytest.raises(errors.ResultUnknown, match="still running"):
        await other.resolve(ADMIN, action.id, outcome="did_not_happen", note="not there")
    writing.opened.set()


async def test_an_action_whose_intent_is_committing_is_not_called_expired(world, other):
    action = await world.refund()
    committing, go_on = threading.Event(), threading.Event()
    writer = world.gateway.store.writer
    hand_over = writer.before_commit

    def stall(batch):
        if any(one.state == "executing" for one in batch.changed.values()) and not go_on.is_set():
            committing.set()
            go_on.wait()
        hand_over(batch)

    writer.before_commit = stall
    world.clock.advance(minutes=29, seconds=59)
    await world.approve(action, wait=0)
    try:
        await asyncio.to_thread(committing.wait)
        world.clock.advance(seconds=1)
        asking = asyncio.create_task(other.get(AGENT, action.id))
        [listed] = (await other.actions(AGENT)).items
        await other.identify(AGENT)  # by now the read has been made
    finally:
        go_on.set()
    assert "expired" not in (listed.state, (await asking).state)
    assert (await world.get(action, wait=10)).state == "completed"
