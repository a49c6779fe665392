"""Acting in an emergency without losing the record."""

import asyncio

import pytest
from controlled import ON_CALL, at_rest, budget, paid, refund, refused, rules, swept
from world import ADMIN, AGENT, AUDITOR, CLERK, FINANCE_1, FINANCE_2

from draftgate import Caller, Refused, errors

GLASS = 'break_glass = ["sre"]'


@pytest.fixture(autouse=True)
async def on_call(world):
    await world.restart(rules(GLASS))
    await world.gateway.people.add(ON_CALL.name, ["sre"])


async def break_glass(world, action, by=ON_CALL, reason="The site is down."):
    await world.gateway.break_glass(by, action.id, digest=action.digest, reason=reason)
    return await at_rest(world, action)


async def under_review(world, by):
    return [one.id for one in (await world.gateway.actions(by, under_review=True)).items]


async def test_it_skips_the_approvers_alerts_them_and_opens_a_review(world):
    action = await refund(world, 500)
    assert (await world.get(action, ON_CALL)).can == ["break_glass"]
    for _ in range(2):
        done = await break_glass(world, action)
    assert (done.state, done.approvals, paid(world)) == ("completed", [], [500])
    assert (done.break_glass.by, done.break_glass.reason) == ("on-call", "The site is down.")
    assert await under_review(world, FINANCE_2) == [action.id]

    events = {one.type: one for one in (await world.gateway.events(ADMIN, action.run_id)).items}
    assert events["glass_broken"].data["alerted"] == ["finance"]
    assert events["policy_allowed"].data["break_glass"] == "on-call"
    assert "site is down" not in str(events)

    await world.gateway.people.set_roles(ON_CALL.name, ["sre", "finance", "admin"])
    for by in (ON_CALL, CLERK, AGENT, AUDITOR):
        await refused(errors.Forbidden, world.gateway.close_review(by, action.id, note="Fine."))
    await refused(errors.InvalidInput, world.gateway.close_review(FINANCE_1, action.id, note=" "))
    closed = await world.gateway.close_review(FINANCE_1, action.id, note="Justified.")
    assert (closed.break_glass.closed_by, closed.notes[-1].text) == ("finance-1", "Justified.")
    assert await under_review(world, FINANCE_2) == []
    await refused(errors.AlreadyDecided, world.gateway.close_review(FINANCE_2, action.id, note="x"))


async def test_it_takes_the_role_a_person_a_reason_and_the_digest(world):
    action = await refund(world, 500, by=Caller("helpdesk", acts_for=ON_CALL.name))
    for by in (Caller("helpdesk", acts_for=ON_CALL.name), FINANCE_1, ADMIN):
        await refused(errors.Forbidden, break_glass(world, action, by))
    await refused(errors.InvalidInput, break_glass(world, action, reason=" \n"), "reason")
    stale = world.gateway.break_glass(ON_CALL, action.id, digest="sha256:0", reason="Now.")
    await refused(errors.ApprovalMismatch, stale)
    assert paid(world) == []
    assert (await world.story(action)).count("break_glass_refused") == 4
    # Whoever is on call may be alone, and so may have asked for it themselves.
    assert (await break_glass(world, action)).state == "completed"


async def test_it_never_overrides_a_rejection_or_a_denial(world):
    deny = '[[rules]]\nname = "no"\ntools = ["refund"]\nwhen = "facts.owner == \'x\'"\n'
    await world.restart(rules(GLASS, more=f'{deny}decision = "deny"\n' + budget(2000, "deny")))
    rejected, later_denied = [await refund(world, 500) for _ in range(2)]
    await world.gateway.reject(FINANCE_1, rejected.id)
    await refused(errors.AlreadyDecided, break_glass(world, rejected), "finance-1 has rejected")
    for denied in (await refund(world, 500, owner="x"), await refund(world, 1900)):
        await refused(errors.NotFound, break_glass(world, denied))
    world.shop.orders["ORDER-2"].owner = "x"
    assert (await break_glass(world, later_denied)).code == "policy_denied"
    assert paid(world) == []
    assert await under_review(world, FINANCE_1) == [later_denied.id]


async def test_it_does_not_outlive_the_rejection_of_an_identical_action(world):
    order = world.shop.order(500)
    broken, twin = [await world.propose("refund", order, execute="manual") for _ in range(2)]
    await break_glass(world, broken)
    await world.gateway.reject(FINANCE_1, twin.id)
    await refused(errors.ApprovalDenied, world.execute(broken))


async def test_it_skips_only_the_rules_that_allow_it(world):
    action = await refund(world, 5000)
    await refused(errors.Forbidden, break_glass(world, action), 'Rule "large"')
    assert await under_review(world, ADMIN) == []
    await world.restart(rules("", GLASS))
    action = await refund(world, 5000)
    assert "break_glass" not in (await world.get(action, ON_CALL)).can
    await world.approve(action, wait=0)
    assert "break_glass" in (await world.get(action, ON_CALL)).can
    assert ((await break_glass(world, action)).state, paid(world)) == ("completed", [5000])


async def test_the_role_is_checked_again_before_the_write(world):
    action = await refund(world, 500, execute="manual")
    await break_glass(world, action)
    await world.gateway.people.set_roles(ON_CALL.name, [])
    await refused(errors.AuthorityLost, world.execute(action))
    assert paid(world) == []


async def test_nobody_breaks_it_again_while_their_review_is_overdue(world):
    await world.gateway.people.add("other", ["sre"])
    first = await break_glass(world, await refund(world, 500))
    world.clock.advance(hours=23, minutes=59)
    await break_glass(world, await refund(world, 501))
    world.clock.advance(minutes=1)
    third = await refund(world, 502)
    overdue = await refused(errors.ReviewOverdue, break_glass(world, third))
    assert overdue.extra["action_id"] == first.id
    await break_glass(world, await refund(world, 503), Caller("other"))
    await world.gateway.close_review(ADMIN, first.id, note="Justified.")
    await break_glass(world, third)
    assert paid(world) == [500, 501, 503, 502]


async def test_it_does_not_cut_a_cooling_off_period_short(world):
    await world.restart(rules(f'{GLASS}\ndelay = "5m"'))
    action = await break_glass(world, await refund(world, 500))
    assert (action.state, paid(world)) == ("approved", [])
    world.clock.advance(minutes=5)
    assert (await swept(world, action)).state == "completed"


async def test_racing_a_rejection_on_another_node_has_one_winner(world):
    async with world.node(rules(GLASS)) as other:
        for turn in range(10):
            action, before = await refund(world, 500), len(world.shop.writes)
            requests = [
                world.gateway.break_glass(ON_CALL, action.id, digest=action.digest, reason="Now."),
                other.reject(FINANCE_1, action.id),
            ]
            answers = await asyncio.gather(*requests[:: (-1) ** turn], return_exceptions=True)
            assert sum(isinstance(one, errors.AlreadyDecided) for one in answers) == 1
            ended = await at_rest(world, action)
            assert len(world.shop.writes) - before == (ended.break_glass is not None)
            assert ended.state == ("completed" if ended.break_glass else "denied")


async def test_a_retry_does_not_outlive_the_rejection_of_an_identical_action(world):
    world.shop.faults["write"] = Refused("busy")
    failed = await break_glass(world, await refund(world, 500))
    world.shop.faults.clear()
    await world.gateway.reject(FINANCE_1, (await world.propose("refund", failed.input)).id)
    await refused(errors.ApprovalDenied, world.gateway.retry(AGENT, failed.id), "finance-1")
    assert ((await at_rest(world, failed)).state, paid(world)) == ("failed", [])


async def test_one_vote_of_two_does_not_make_it_outlive_a_rejection(world):
    await world.restart(rules(GLASS, GLASS))
    action = await refund(world, 5000, execute="manual")
    twin = await world.propose("refund", action.input)
    await world.approve(action, wait=0)
    await break_glass(world, action)
    await world.gateway.reject(FINANCE_2, twin.id)
    await refused(errors.ApprovalDenied, world.execute(action))
    assert paid(world) == []
