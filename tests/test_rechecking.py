"""Everything is checked again just before the write."""

import pytest
from world import ADMIN, AGENT, FINANCE_2, RULES

from draftgate import Call, Draft, errors, tool
from draftgate.core.commands import Start
from draftgate.core.transitions import Transition, transition

pytestmark = pytest.mark.both_databases


@pytest.fixture
async def action(world):
    """Approved, and waiting for the agent to execute it. It must never reach the shop."""
    action = await world.refund(execute="manual")
    await world.approve(action)
    yield action
    assert world.shop.writes == []


@pytest.mark.parametrize("name", ["finance-1", "clerk", "helpdesk"])
async def test_anyone_behind_it_was_disabled(world, name):
    action = await world.refund()
    redrafting = world.shop.hold("draft")
    await world.approve(action, wait=0)
    await redrafting.reached.wait()
    await world.gateway.people.disable(name)
    redrafting.opened.set()
    assert (await world.get(action, ADMIN, wait=10)).code == "authority_lost"
    assert world.shop.writes == []


async def test_the_approver_lost_the_role(world, action):
    await world.gateway.people.set_roles("finance-1", ["approver"])
    with pytest.raises(errors.AuthorityLost, match='rule "refunds"'):
        await world.execute(action)


async def test_the_tool_has_another_version(world, action):
    await world.restart(tools=world.shop.tools(version="2"))
    with pytest.raises(errors.ToolChanged):
        await world.execute(action)


async def test_the_tool_is_gone(world, action):
    await world.restart("", world.shop.tools()[:1])
    with pytest.raises(errors.ToolChanged):
        await world.execute(action)


async def test_the_tools_rules_were_edited(world, action):
    await world.restart(RULES.replace("100000", "200000"))
    with pytest.raises(errors.PolicyChanged):
        await world.execute(action)


@pytest.mark.parametrize(
    ("field", "value", "named"), [("status", "disputed", "state"), ("amount", 1, "params")]
)
async def test_the_target_changed(world, action, field, value, named):
    setattr(world.shop.orders[action.input["order_id"]], field, value)
    with pytest.raises(errors.StateChanged, match=f"different {named}"):
        await world.execute(action)


async def test_the_draft_step_now_refuses(world, action):
    world.shop.orders.clear()
    with pytest.raises(errors.StateChanged, match="There is no order"):
        await world.execute(action)


async def test_fresh_facts_make_policy_deny(world, action):
    world.shop.orders[action.input["order_id"]].owner = "intern"
    with pytest.raises(errors.PolicyDenied, match="only the clerk's own orders"):
        await world.execute(action)


async def test_fresh_facts_bring_in_a_review_that_is_not_met(world):
    await world.restart(RULES.replace('"deny"', '"review"\napprovers = ["legal"]'))
    action = await world.refund()
    world.shop.orders[action.input["order_id"]].owner = "intern"
    assert (await world.approve(action)).code == "policy_changed"
    assert world.shop.writes == []


@pytest.mark.parametrize("ending", ["expired", "cancelled"])
async def test_it_ended_while_it_was_being_drafted_again(world, ending):
    action = await world.refund()
    redrafting = world.shop.hold("draft")
    await world.approve(action, wait=0)
    await redrafting.reached.wait()
    if ending == "expired":
        world.clock.advance(minutes=30)
    else:
        await world.gateway.cancel(AGENT, action.id)
    redrafting.opened.set()
    await world.gateway.drain()
    assert (await world.story(action))[-1] == ending
    assert world.shop.writes == []


async def test_edits_that_do_not_concern_it_void_nothing(world):
    action = await world.refund()
    other = '[[rules]]\nname = "mail"\ntools = ["mail.send"]\ndecision = "deny"\n'
    await world.restart(other + RULES.replace("large refunds", "big ones"))
    await world.gateway.people.disable("finance-1")
    assert (await world.approve(action, FINANCE_2)).state == "completed"


async def test_a_draft_step_that_breaks_is_tried_again_until_it_works(world):
    action = await world.refund()
    world.shop.faults["draft"] = OSError()
    await world.approve(action, wait=0)
    await world.gateway.drain()
    assert ((await world.get(action)).state, world.shop.drafts) == ("approved", 2)

    del world.shop.faults["draft"]
    world.clock.advance(seconds=1)
    await world.gateway.sweep()
    done = await world.get(action, wait=10)
    assert (done.state, done.error, len(world.shop.writes)) == ("completed", None, 1)


@pytest.mark.parametrize("part", ["scope", "sends_to", "risk", "effect"])
async def test_what_the_approver_was_told_of_its_reach_changed(world, part):
    def version(scope="a", sends_to="a", risk="low", effect="reversible"):
        @tool(version="1", risk=risk, effect=effect)
        async def send(call: Call):
            await world.shop.write(call)

        send.draft(lambda: Draft({}, scope=[scope], sends_to=[sends_to]))
        return [send]

    await world.restart("", version())
    action = await world.propose("send", {})
    other = {"risk": "high", "effect": "irreversible"}
    await world.restart("", version(**{part: other.get(part, "b")}))
    code = "tool_changed" if part in other else "state_changed"
    assert ((await world.approve(action)).code, world.shop.writes) == (code, [])


async def test_nothing_starts_without_a_claim(world, action):
    stored = await world.gateway.store.read("default", lambda batch: batch.actions.get(action.id))
    start = Start(stored.attempt, policy=None, draft="", people={}, lease_until=world.clock())
    assert transition(stored, start, world.clock()) == Transition(stored, [])
