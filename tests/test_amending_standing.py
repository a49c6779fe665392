"""An editor's values never run on standing that is someone else's."""

from controlled import amend, paid, refund, refused, rules, swept
from world import ADMIN, CLERK, FINANCE_1, FINANCE_2

from draftgate import errors

OWN_AND_SMALL = "params.amount <= 100 && facts.owner == requester.name"
OWNERS = f"""
[[rules]]
name = "finance"
tools = ["refund"]
when = "!({OWN_AND_SMALL})"
decision = "review"
approvers = ["finance"]
quorum = 2
may_lower = ["amount"]

[[rules]]
name = "own and small"
tools = ["refund"]
when = "{OWN_AND_SMALL}"
decision = "allow"
"""


async def test_lowering_it_first_opens_no_way_to_another_order(world):
    await world.restart(OWNERS + 'delay = "1m"')
    lowered = await amend(world, await refund(world, 500), amount=50)
    assert lowered.state == "approved"
    await refused(errors.Forbidden, amend(world, lowered, **world.shop.order(100), amount=100))
    world.clock.advance(minutes=1)
    await swept(world, lowered)
    assert paid(world) == [50]


async def test_a_second_editors_lowering_does_not_free_the_firsts_values(world):
    await world.restart(OWNERS)
    moved = await amend(world, await refund(world, 500), **world.shop.order(100), amount=100)
    lowered = await amend(world, moved, FINANCE_2, amount=99)
    assert (lowered.state, lowered.required[0].authors) == ("pending", ["finance-1"])
    assert paid(world) == []


async def test_a_requester_cannot_borrow_what_only_their_agent_may_do(world):
    only_agents = OWNERS.replace("facts.owner == requester.name", "agent != ''")
    await world.restart(only_agents + 'delay = "1m"')
    for amount in (500, 50):  # one that waits for people, and one that only cools off
        new = await amend(world, await refund(world, amount), CLERK, **world.shop.order(7))
        assert new.state == "pending"


async def test_an_editor_who_has_lost_the_role_edits_no_more(world):
    await world.restart(rules())
    new = await amend(world, await refund(world, 500), FINANCE_2, amount=400)
    await world.gateway.people.set_roles(FINANCE_2.name, [])
    await refused(errors.Forbidden, amend(world, new, FINANCE_2, amount=100))
    assert paid(world) == []


async def test_an_amendment_does_not_get_round_three_rejections(world):
    await world.restart(rules())
    order = world.shop.order(900)
    for amount in (900, 800, 700):
        asked = await world.propose("refund", order | {"amount": amount}, run_id="run")
        await world.gateway.reject(FINANCE_1, asked.id)
    other = await refund(world, 500, run_id="run")
    await refused(errors.ApprovalDenied, amend(world, other, CLERK, **order, amount=100))
    assert ((await world.get(other)).state, paid(world)) == ("pending", [])


async def test_a_grant_falls_with_the_values_that_it_was_made_on(world):
    await world.restart(rules('grants = true\ndelay = "5m"'))
    first = await refund(world, 900)
    await world.gateway.grant(FINANCE_1, first.id, digest=first.digest, uses=5, lasts="1h")
    await amend(world, first, amount=200)
    assert [grant.status for grant in await world.gateway.grants(ADMIN)] == ["revoked"]
    assert (await world.propose("refund", first.input)).state == "pending"


async def test_an_editor_does_not_review_the_breaking_of_its_glass(world):
    await world.restart(rules('break_glass = ["admin"]'))
    raised = await amend(world, await refund(world, 200), amount=900)
    await world.gateway.break_glass(ADMIN, raised.id, digest=raised.digest, reason="Outage")
    await refused(errors.Forbidden, world.gateway.close_review(FINANCE_1, raised.id, note="Fine"))
    await world.gateway.close_review(FINANCE_2, raised.id, note="Fine")
