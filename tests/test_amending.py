"""Correcting a request instead of bouncing it."""

import asyncio
from decimal import Decimal

import pytest
from bank import BRIEF, PAY, action_of, mcp_client, said, the_pending
from controlled import amend, at_rest, budget, paid, refund, refused, rules
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2, INTERN, RULES

from draftgate import Caller, Config, Gateway, errors, tool

LOWER = 'may_lower = ["amount"]'
MAIL = """
[[rules]]
name = "mail"
tools = ["mail.send"]
decision = "review"
approvers = ["finance"]
may_edit = ["body"]
"""


async def test_the_amended_amount_is_paid_and_the_original_never_is(world):
    await world.restart(RULES.replace("<= 500", "< 0").replace("> 500", ">= 0"))
    original = await refund(world, 500)
    new = await amend(world, original, amount=50)
    assert (new.state, new.replaces, new.params["amount"]) == ("pending", original.id, 50)
    assert (new.requester, new.agent, new.run_id) == ("clerk", "helpdesk", original.run_id)
    await world.approve(new, FINANCE_2)

    for request in (world.approve(original, FINANCE_2), world.execute(original)):
        assert (await refused(errors.Amended, request)).extra["replaced_by"] == new.id
    assert paid(world) == [50]
    old = await world.get(original)
    assert (old.state, old.code, old.replaced_by) == ("cancelled", "amended", new.id)
    events = (await world.gateway.events(ADMIN, original.run_id)).items
    assert [(one.action_id, one.type, one.actor) for one in events[2:5]] == [
        (original.id, "amended", "finance-1"),
        (original.id, "cancelled", "finance-1"),
        (new.id, "previewed", "finance-1"),
    ]
    assert events[4].data["replaces"] == original.id


async def test_raising_it_brings_a_new_preview_a_new_verdict_and_no_votes(world):
    await world.restart(rules(LOWER, LOWER))
    await world.gateway.people.add("finance-3", ["finance"])
    original = await refund(world, 150, execute="manual")
    await world.approve(original, FINANCE_2)
    new = await amend(world, original, amount=5000)
    assert new.summary.startswith("Refund 50.00 EUR") and new.digest != original.digest
    assert [(need.quorum, need.votes) for need in new.required] == [(1, []), (2, [])]
    assert new.approvals == []

    await refused(errors.SelfApproval, world.approve(new), "You changed more")
    assert (await world.approve(new, FINANCE_2, wait=0)).state == "pending"
    await world.approve(new, Caller("finance-3"))
    assert (await world.execute(new)).state == "completed"
    assert paid(world) == [5000]


@pytest.mark.parametrize(
    ("amounts", "counts"),
    [([400], True), ([600], False), ([900, 300], False), ([400, 450], False), ([400, 300], True)],
)
async def test_an_editor_counts_only_if_they_never_did_more_than_lower_it(world, amounts, counts):
    await world.restart(rules(LOWER))
    action = await refund(world, 500)
    for amount in amounts:
        action = await amend(world, action, amount=amount)
    assert ("approve" in (await world.get(action, FINANCE_1)).can) is counts
    assert (action.amendment.before, action.amendment.after) == (
        {"amount": 500},
        {"amount": amounts[-1]},
    )
    await asyncio.gather(world.approve(action), return_exceptions=True)
    assert paid(world) == amounts[-1:] * counts


async def test_lowering_is_by_exact_value_and_stops_at_zero(lone):
    @tool
    def pay(amount: Decimal, memo: str = ""): ...

    rule = f'[[rules]]\nname = "a"\ntools = ["pay"]\ndecision = "review"\n{LOWER}'
    await lone.restart(rule, [pay])
    for change, authors in [
        ({"amount": "99.5"}, []),  # which as text is the greater
        ({"amount": "100.00000000000000000001"}, ["finance-1"]),
        ({"amount": "-5"}, ["finance-1"]),
        ({"amount": "5", "memo": "mine"}, ["finance-1"]),
    ]:
        new = await amend(lone, await lone.propose("pay", {"amount": "100"}), **change)
        assert new.required[0].authors == authors


async def test_may_edit_frees_only_its_parameters(world):
    await world.restart(MAIL)
    first = await amend(world, await world.propose("mail.send", {"to": "a"}), body="Sorry.")
    second = await amend(world, first, FINANCE_2, to="b")
    await refused(errors.SelfApproval, world.approve(second, FINANCE_2))
    await world.approve(second, FINANCE_1)
    assert [write.params["to"] for write in world.shop.writes] == ["b"]
    assert second.amendment.by == ["finance-1", "finance-2"]


async def test_an_editor_approves_where_a_requester_could_approve_their_own(world):
    await world.restart(MAIL.replace('["finance"]', '["finance", "requester"]'))
    await world.approve(await amend(world, await world.propose("mail.send", {"to": "a"}), to="b"))
    assert len(world.shop.writes) == 1


async def test_an_author_cannot_borrow_what_only_the_requester_may_do_unreviewed(world):
    original = await refund(world, 5000)
    other_order = world.shop.order(400)
    new = await amend(world, original, **other_order)
    assert (new.state, new.required[0].authors, paid(world)) == ("pending", ["finance-1"], [])
    await world.approve(new, FINANCE_2)
    assert paid(world) == [400]
    # The requester's own edit is judged as their proposal would be.
    assert (await amend(world, await refund(world, 5000), CLERK, amount=7)).state == "completed"


async def test_a_rule_that_comes_to_apply_does_not_count_the_author_either(world):
    late = """
[[rules]]
name = "other people's orders"
tools = ["refund"]
when = "facts.owner != requester.name"
decision = "review"
approvers = ["finance"]
"""
    await world.restart(rules(LOWER, more=late))
    new = await amend(world, await refund(world, 500), amount=400)
    world.shop.orders["ORDER-1"].owner = "intern"
    assert ((await world.approve(new)).code, paid(world)) == ("policy_changed", [])


@pytest.mark.parametrize("call_id", [None, "1"])
async def test_proposing_the_original_again_points_to_the_replacement(world, call_id):
    await world.restart(MAIL)
    original = await world.propose("mail.send", {"to": "a"}, run_id="run", call_id=call_id)
    waiting = asyncio.create_task(world.get(original, wait=60))
    new = await amend(world, original, to="b")
    told = await waiting
    assert (told.code, told.replaced_by) == ("amended", new.id)
    assert told.error.startswith("finance-1 changed to,")
    await world.approve(new, FINANCE_2)
    result = await world.get(new)
    assert (result.amendment.before, result.amendment.after) == ({"to": "a"}, {"to": "b"})

    world.clock.advance(days=2)
    for again_id in (call_id, None, "2"):
        for input in ({"to": "a"}, {"to": "a", "body": ""}):
            again = await world.propose("mail.send", input, run_id="run", call_id=again_id)
            assert (again.id, again.replaced_by, again.replayed) == (original.id, new.id, True)
    # Nor does an agent that takes up the new values send it twice.
    assert (await world.propose("mail.send", {"to": "b"}, run_id="run")).id == new.id
    assert len((await world.gateway.actions(ADMIN)).items) == 2
    assert len(world.shop.writes) == 1
    assert (await world.propose("mail.send", {"to": "a"}, run_id="other")).state == "pending"


async def test_withdrawing_the_original_does_not_pass_for_withdrawing_its_replacement(world):
    original = await refund(world, 5000)
    await amend(world, original, amount=4000)
    await refused(errors.Amended, world.gateway.cancel(AGENT, original.id))


async def test_an_amendment_that_cannot_go_ahead_leaves_the_original(world):
    original = await refund(world, 5000, run_id="run")
    rejected = await world.propose("refund", original.input | {"amount": 900}, run_id="run")
    await world.gateway.reject(FINANCE_2, rejected.id)
    for problem, by, change in [
        (errors.Forbidden, AGENT, {"amount": 1}),
        (errors.Forbidden, ADMIN, {"amount": 1}),
        (errors.NotFound, INTERN, {"amount": 1}),
        (errors.InvalidInput, FINANCE_1, {"amount": "lots"}),
        (errors.InvalidInput, FINANCE_1, {"amount": 5000}),
        (errors.DraftRefused, FINANCE_1, {"order_id": "none"}),
        (errors.PolicyDenied, FINANCE_1, world.shop.order(owner="intern")),
        (errors.ApprovalDenied, FINANCE_1, {"amount": 900}),
    ]:
        await refused(problem, amend(world, original, by, **change))
    stale = world.gateway.amend(FINANCE_1, original.id, {"amount": 1}, digest="sha256:0")
    await refused(errors.ApprovalMismatch, stale)
    assert (await world.story(original)).count("amend_refused") == 7
    await world.approve(original)
    assert paid(world) == [5000]
    await refused(errors.AlreadyDecided, amend(world, original, amount=1))


async def test_an_editor_goes_on_seeing_what_other_people_must_now_decide(world):
    legal = '[[rules]]\nname = "legal"\ntools = ["mail.send"]\ndecision = "review"\n'
    await world.restart(
        f'{legal}when = "params.to == \'a\'"\napprovers = ["finance"]\n'
        '[defaults]\napprovers = ["legal"]'
    )
    new = await amend(world, await world.propose("mail.send", {"to": "a"}), to="b")
    [listed, _] = (await world.gateway.actions(FINANCE_1)).items
    assert (listed.id, listed.can) == (new.id, [])
    await refused(errors.NotFound, world.get(new, FINANCE_2))


async def test_a_replacement_takes_the_originals_place_in_a_budget(world):
    await world.restart(rules(LOWER, more=budget()))
    original = await refund(world, 190)
    assert (await amend(world, original, amount=100)).state == "completed"
    assert [(await refund(world, amount)).state for amount in (100, 1)] == ["completed", "pending"]


async def test_racing_amendments_and_approvals_on_two_nodes_pay_once(world):
    await world.restart(rules(LOWER))
    async with world.node(rules(LOWER)) as other:
        for turn in range(12):
            action, before = await refund(world, 500), len(world.shop.writes)
            requests = [
                node.amend(FINANCE_1, action.id, action.input | {"amount": n}, digest=action.digest)
                for node, n in [(world.gateway, 50), (other, 60), (other, 50)]
            ]
            approval = [world.gateway, other][turn % 2].approve
            requests.insert(turn % 4, approval(FINANCE_2, action.id, digest=action.digest))
            await asyncio.gather(*requests, return_exceptions=True)
            await other.drain()
            latest = await at_rest(world, action)
            if latest.replaced_by:
                latest = await world.gateway.get(ADMIN, latest.replaced_by)
            assert paid(world)[before:] == [latest.params["amount"]]


async def test_an_amendment_overtakes_an_approval_that_has_not_started(world):
    action, drafting = await refund(world, 5000), world.shop.hold("drafted")
    await world.approve(action, wait=0)
    await drafting.reached.wait()
    changed = action.input | {"amount": 4000}
    new = await world.gateway.amend(FINANCE_1, action.id, changed, digest=action.digest)
    again = await world.gateway.amend(FINANCE_1, action.id, changed, digest=action.digest)
    drafting.opened.set()
    assert ((await at_rest(world, new)).state, paid(world)) == ("pending", [])
    assert (again.id, again.replayed) == (new.id, True)


async def test_a_model_is_told_what_a_person_changed(world, bank, serve):
    await serve(BRIEF + bank.config())
    await world.gateway.people.set_roles("finance-2", ["approver"])
    async with mcp_client(world) as client:
        await client.call_tool("pay", PAY)
        original = await the_pending(world)
        new = await world.gateway.amend(
            FINANCE_1, original.id, PAY | {"amount": 2}, digest=original.digest, note="Half."
        )
        pending = await client.call_tool("draftgate_wait", {"action_id": original.id})
        assert action_of(pending)["id"] == new.id and "PENDING" in pending.content[1].text
        await world.approve(new, FINANCE_2)
        for _ in range(2):  # also once it has been delivered
            result = await client.call_tool("pay", PAY)
            note = result.content[0].text
            assert '(finance-1) changed this call from {"amount": 5} to {"amount": 2}' in note
            assert '"Half."' in note and "It has run with theirs" in note
            assert (result.content[1].text, result.structured_content) == ("paid", None)
        world.clock.advance(hours=1)
        assert said(await client.call_tool("pay", PAY)).startswith("PENDING")
    assert [entry["amount"] for entry in bank.ledger] == [2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('may_lower = ["ammount"]', "no parameter 'ammount'. Did you mean 'amount'"),
        ('may_lower = ["order_id"]', "order_id is not a number"),
        ('may_edit = ["memo"]', "no parameter 'memo'"),
    ],
)
def test_editable_parameters_are_checked_at_load(lone, line, message):
    with pytest.raises(errors.ConfigError, match=message):
        Gateway(Config.parse(rules(line)), tools=lone.shop.tools())
