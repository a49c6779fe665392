"""Nodes that differ, as they do during a rolling deploy, and nodes with too much to do."""

import asyncio

import pytest
from world import ADMIN, AGENT, FINANCE_1, RULES

from draftgate import errors, tool
from draftgate.gateway.nodes import Nodes

STRICTER = RULES.replace("<= 500", "<= 50").replace("> 500", "> 50")


async def approve_on(node, action):
    await node.approve(FINANCE_1, action.id, digest=action.digest)
    await node.sweep()
    await node.drain()
    return await node.get(AGENT, action.id)


async def test_a_node_with_another_version_leaves_the_action_to_its_peer(world):
    action = await world.refund()
    async with world.node(tools=world.shop.tools("2")) as newer:
        assert (await approve_on(newer, action)).state == "approved"
        await world.gateway.sweep()
        assert (await world.get(action, wait=10)).state == "completed"
    assert len(world.shop.writes) == 1


async def test_when_no_live_node_has_its_version_the_action_is_invalidated(world):
    action = await world.refund()
    async with world.node(tools=world.shop.tools("2")) as newer:
        world.clock.advance(seconds=30)
        assert (await approve_on(newer, action)).code == "tool_changed"
        listed = await Nodes(newer.store).all()
    assert sorted(node.status for node in listed) == ["live", "silent"]
    assert world.shop.writes == []


async def test_a_node_with_older_rules_authorizes_nothing(world):
    mail = await world.propose("mail.send", {"to": "a"})
    allowed = await world.refund(100, execute="manual")
    async with world.node(STRICTER) as newer:
        for refused in (world.refund(100), world.gateway.check_ready()):
            with pytest.raises(errors.Unavailable, match="Newer rules"):
                await refused
        await world.gateway.execute(AGENT, allowed.id, allowed.input, run_id=allowed.run_id)
        assert ((await approve_on(world.gateway, mail)).state, world.shop.writes) == (
            "approved",
            [],
        )

        await world.restart()  # an old node that comes back brings nothing back
        with pytest.raises(errors.Unavailable):
            await world.refund(100)
        await newer.sweep()
        await newer.drain()
        assert [(await world.get(one)).code for one in (mail, allowed)] == [None, "policy_changed"]

        await Nodes(newer.store).activate_rules(world.gateway.config)
        assert (await world.refund(100, wait=10)).state == "completed"
        with pytest.raises(errors.Unavailable):
            await newer.check_ready()


async def test_rules_that_change_during_the_second_draft_stop_the_write(world):
    action = await world.refund(100, execute="manual")
    drafting = world.shop.hold("draft")
    await world.gateway.execute(AGENT, action.id, action.input, run_id=action.run_id)
    await drafting.reached.wait()
    async with world.node(STRICTER):
        drafting.opened.set()
        await world.gateway.drain()
    assert world.shop.writes == []


async def test_an_operator_vouches_only_for_a_node_that_is_silent(world):
    settles = RULES + '[tool.refund]\nsettles_within = "1s"\n'
    await world.restart(settles)
    writing = world.shop.hold("write")
    action = await world.refund(100)
    await writing.reached.wait()
    nodes = Nodes(world.gateway.store)
    [frozen] = [node for node in await nodes.all() if node.status == "live"]
    with pytest.raises(errors.InvalidInput, match="still being heard"):
        await nodes.declare_stopped(frozen.id)

    async def later():
        for _ in range(3):
            world.clock.advance(minutes=5)
            await other.sweep()
            await other.drain()
        return (await other.get(ADMIN, action.id)).state

    async with world.node(settles) as other:
        assert await later() == "unknown"
        await nodes.declare_stopped(frozen.id)
        assert await later() == "failed"


async def test_a_hung_tool_takes_its_own_slots_and_backlog_and_no_more(world):
    go_on, running, most = asyncio.Event(), set(), []

    @tool(version="1", concurrency=2)
    async def slow(n: int):
        running.add(n)
        most.append(len(running))
        await go_on.wait()
        running.remove(n)

    rules = 'limits.backlog = 4\nrules = [{name = "all", tools = ["*"], decision = "allow"}]'
    await world.restart(rules, [slow, *world.shop.tools()])
    try:
        actions = await asyncio.gather(*(world.propose("slow", {"n": n}) for n in range(6)))
        assert [action.state for action in actions] == ["executing"] * 2 + ["approved"] * 4
        with pytest.raises(errors.Unavailable, match="4 calls waiting"):
            await world.propose("slow", {"n": 7})
        assert (await world.refund(wait=10)).state == "completed"
        await world.gateway.cancel(AGENT, actions[2].id)
    finally:
        go_on.set()
    ended = [(await world.get(action, wait=10)).state for action in actions]
    assert ended == ["executed"] * 2 + ["cancelled"] + ["executed"] * 3
    assert (len(most), max(most)) == (5, 2)


async def test_past_the_writers_queue_new_requests_are_refused_and_nothing_is_stored(world):
    await world.restart("limits.backlog = 1\n" + RULES)
    action = await world.refund()
    store = world.gateway.store
    for _ in range(10):
        store.write_soon("default", lambda batch: None)
    with pytest.raises(errors.Unavailable, match="overloaded"):
        await world.approve(action)
    assert (await world.get(action)).approvals == []
