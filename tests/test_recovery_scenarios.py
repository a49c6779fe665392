"""Faults that people have met in other approval systems, around lost answers and second nodes."""

import asyncio
from itertools import product

import pytest
from world import AGENT, FINANCE_1

from draftgate import Call, Caller, Mismatch, Refused, errors, tool


async def let_time_pass(world, nodes, *steps):
    """After each number of seconds, every node does all that has come due."""
    for seconds in steps:
        world.clock.advance(seconds=seconds)
        await asyncio.gather(*(node.sweep() for node in nodes))
        await asyncio.gather(*(node.drain() for node in nodes))


@pytest.fixture
async def nodes(world):
    async with world.node() as other:
        yield world.gateway, other
        world.shop.let_go()


async def test_two_nodes_that_each_get_an_approval_at_once_write_once(world, nodes):
    # Mail has no draft step, so no change of state in the target can stop a second write.
    await world.gateway.people.add("finance-3", ["approver"])
    voters = FINANCE_1, Caller("finance-3")
    actions = [await world.propose("mail.send", {"to": f"team-{number}"}) for number in range(10)]
    for action in actions:
        votes = (
            node.approve(voter, action.id, digest=action.digest, wait=10)
            for node, voter in zip(nodes, voters, strict=True)
        )
        answers = await asyncio.gather(*votes, return_exceptions=True)
        assert {type(one) for one in answers} == {type(action), errors.AlreadyDecided}
    await let_time_pass(world, nodes, 0, 60)
    assert [write.action_id for write in world.shop.writes] == [action.id for action in actions]
    assert {(await world.get(action)).state for action in actions} == {"executed"}


async def test_a_payment_whose_answer_was_lost_is_not_made_again_under_a_new_id(world, nodes):
    order = world.shop.order(100)  # a rule allows it, so nobody would see a second one

    def propose(node, call_id):
        return node.propose(AGENT, "refund", order, run_id=call_id, call_id=call_id, wait=10)

    world.shop.faults |= {"reply": ConnectionResetError(), "verify": ConnectionRefusedError()}
    first = await propose(nodes[0], "first")
    await let_time_pass(world, nodes, 1, 2)
    for node in nodes:
        with pytest.raises(errors.ResultUnknown):
            await propose(node, "second")

    world.shop.faults.clear()
    await let_time_pass(world, nodes, 60)
    assert (await world.get(first)).state == "completed"
    second = await nodes[1].propose(AGENT, "refund", order, run_id="second", call_id="second")
    second = await world.get(second, FINANCE_1)
    assert (second.state, second.repeats) == ("pending", first.id)
    assert [required.rule for required in second.required] == ["likely duplicate"]
    await let_time_pass(world, nodes, 60, 3600)
    assert len(world.shop.writes) == 1


class Checkout:
    """A tool that charges and then fails to ship. Its target honours keys if it says so."""

    def __init__(self, idempotent, verifies, settles_within, refuses_from_call=None):
        self.calls, self.charges = 0, []
        self.name = f"checkout.{idempotent}.{verifies}.{settles_within}"
        settling = {"settles_within": settles_within} if settles_within else {}

        @tool(name=self.name, version="1", idempotent=idempotent, **settling)
        async def checkout(call: Call):
            self.calls += 1
            if not (idempotent and call.idempotency_key in self.charges):
                self.charges.append(call.idempotency_key)
            if refuses_from_call and self.calls >= refuses_from_call:
                raise Refused("The warehouse has none left.")
            raise ConnectionResetError("the warehouse")

        async def find_shipment(call: Call):
            if verifies == "both" and call.idempotency_key in self.charges:
                raise Mismatch({"charged": True, "shipped": False})

        if verifies:
            checkout.verify(find_shipment)
        self.tool = checkout


async def half_done(world, *checkouts):
    """What two nodes make of each in 17 minutes, while its approval still holds."""
    tools = [checkout.tool for checkout in checkouts]
    await world.restart("", tools)
    async with world.node("", tools) as other:
        actions = [await world.propose(checkout.name, {}) for checkout in checkouts]
        await asyncio.gather(*map(world.approve, actions))
        await let_time_pass(world, [world.gateway, other], *(2**power for power in range(10)))
    return [await world.get(action) for action in actions]


async def test_a_tool_that_raises_in_its_second_step_never_repeats_its_first(world):
    ways = product([False, True], [None, "shipment", "both"], [None, 60])
    ways = [way for way in ways if way[1:] != ("shipment", 60)]  # those have a test below
    checkouts = [Checkout(*way) for way in ways]
    actions = await half_done(world, *checkouts)
    for (idempotent, verifies, _), checkout, action in zip(ways, checkouts, actions, strict=True):
        with pytest.raises(errors.ResultUnknown):
            await world.gateway.retry(AGENT, action.id)
        # A tool is called again only on its own word that the target ignores that.
        calls = 4 if idempotent and verifies != "both" else 1
        found = (action.state, len(checkout.charges), checkout.calls)
        assert found == ("unknown", 1, calls), checkout.name


async def test_a_second_step_that_is_refused_on_a_repeat_does_not_hide_the_first(world):
    checkout = Checkout(True, None, None, refuses_from_call=2)
    [action] = await half_done(world, checkout)
    assert (action.state, len(checkout.charges)) == ("unknown", 1)
    assert checkout.calls > 1


async def test_a_two_step_tool_can_mislead_the_gateway_in_two_ways(world):
    """The limits of the above. The gateway sees the target only through the tool's own steps."""
    blind = Checkout(False, "shipment", 60)  # says "not there" of an action that is half there
    blind_but_keyed = Checkout(True, "shipment", 60)
    refusing = Checkout(False, None, None, refuses_from_call=1)  # says that nothing was done
    checkouts = blind, blind_but_keyed, refusing
    for action in await half_done(world, *checkouts):
        assert action.state == "failed"
        await world.gateway.retry(AGENT, action.id, wait=10)
    assert [len(checkout.charges) for checkout in checkouts] == [2, 1, 2]
