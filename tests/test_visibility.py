"""Who sees what, and what is never written down."""

import asyncio
import logging

import pytest
from world import ADMIN, AGENT, AUDITOR, CLERK, FINANCE_1, FINANCE_2, INTERN, RULES

from draftgate import Caller, errors

pytestmark = pytest.mark.both_databases


async def listed(world, caller, **filters):
    return [action.id for action in (await world.gateway.actions(caller, **filters)).items]


async def test_an_action_is_seen_by_those_it_concerns_and_nobody_else(world):
    await world.gateway.people.add_agent("other-bot")
    await world.gateway.people.add("near-miss", ["fin_nce", "finance-lead"])
    action = await world.refund()
    for caller in (AGENT, CLERK, FINANCE_1, AUDITOR, ADMIN):
        assert (await world.get(action, caller)).id == action.id
        assert await listed(world, caller) == [action.id]
        assert len((await world.gateway.events(caller, action.run_id)).items) == 2
    strangers = [Caller("other-bot", "clerk"), Caller("helpdesk", "intern"), Caller("helpdesk")]
    for caller in (INTERN, Caller("near-miss"), *strangers):
        with pytest.raises(errors.NotFound):
            await world.get(action, caller)
        assert await listed(world, caller) == []
        assert (await world.gateway.events(caller, action.run_id)).items == []


async def test_an_agent_never_gets_facts_state_or_changes(world):
    action = await world.refund()
    preview = await world.gateway.preview(AGENT, "refund", action.input)
    assert (action.facts, action.observed, action.changes) == (None, None, None)
    assert (preview.facts, preview.state, preview.changes) == (None, None, None)
    shown = await world.get(action, FINANCE_1)
    assert (shown.facts, shown.observed) == ({"owner": "clerk"}, {"status": "paid"})
    assert shown.changes == [{"field": "status", "before": "paid", "after": "refunded"}]


async def test_of_a_denied_draft_an_agent_gets_only_the_rule(world):
    order = world.shop.order(987654321, owner="intern")
    action = await world.propose("refund", order, call_id="1")
    with pytest.raises(errors.ApprovalMismatch) as mismatch:
        await world.execute(action, amount=987654321)  # a right guess reads like a wrong one
    preview = await world.gateway.preview(AGENT, "refund", order)
    for view in (action, preview):
        assert view.rules == ["only the clerk's own orders"]
        assert (view.params, view.summary, view.scope, view.sends_to) == (None,) * 4
    assert "9876543" not in repr((action, preview))
    assert mismatch.value.extra["differences"] == [{"field": "input.amount", "given": 987654321}]
    assert (await world.get(action, AUDITOR)).params["amount"] == 987654321


async def test_tenants_see_nothing_of_each_other(world):
    await world.gateway.people.add("clerk", ["admin", "approver"], tenant="acme")
    outsider = Caller("clerk", tenant="acme")
    action = await world.propose("mail.send", {"to": "a"}, CLERK, run_id="run")
    with pytest.raises(errors.UnknownTool, match="There are none"):
        await world.propose("mail.send", {"to": "a"}, outsider)
    for attempt in (world.get(action, outsider), world.gateway.reject(outsider, action.id)):
        with pytest.raises(errors.NotFound):
            await attempt
    with pytest.raises(errors.Unauthenticated):
        await world.approve(action, Caller("finance-1", tenant="acme"))

    await world.restart('tool."mail.send".tenants = ["default", "acme"]\n' + RULES)
    await world.gateway.reject(FINANCE_1, action.id)
    theirs = await world.propose("mail.send", {"to": "a"}, outsider, run_id="run")
    assert (theirs.state, theirs.tenant) == ("pending", "acme")
    assert await listed(world, outsider) == [theirs.id]
    assert {event.action_id for event in (await world.gateway.events(outsider, "run")).items} == {
        theirs.id
    }
    assert [tool.name for tool in await world.gateway.tools(outsider)] == ["mail.send"]


async def test_lists_filter_and_page_newest_first(world):
    refunds = [await world.refund(250_000, run_id="run") for _ in range(5)]
    mail = await world.propose("mail.send", {"to": "a"})
    ids = [action.id for action in reversed(refunds)]
    assert await listed(world, ADMIN, tool="mail.send") == [mail.id]
    assert await listed(world, ADMIN, run_id="run", state="pending") == ids

    for action in refunds[1:4]:
        await world.approve(action, FINANCE_2, wait=0)
    first = await world.gateway.actions(FINANCE_2, waiting_for_me=True, limit=1)
    second = await world.gateway.actions(FINANCE_2, waiting_for_me=True, limit=1, cursor=first.next)
    assert ([first.items[0].id, second.items[0].id], second.next) == ([ids[0], ids[4]], None)
    assert await listed(world, CLERK, waiting_for_me=True) == []

    head = await world.gateway.events(AGENT, "run", limit=7)
    tail = await world.gateway.events(AGENT, "run", limit=7, cursor=head.next)
    assert head.items + tail.items == (await world.gateway.events(AGENT, "run")).items
    assert (len(tail.items), tail.next) == (6, None)


async def test_content_never_reaches_events_or_logs(world, caplog):
    caplog.set_level(logging.DEBUG, "draftgate")
    marker = "mark" + "er"
    token = await world.gateway.tokens.for_person("clerk")
    world.shop.faults["reply"] = OSError(marker)
    action = await world.propose(
        "mail.send", {"to": marker, "extra": {marker: 1}}, rationale=marker
    )
    await world.gateway.approve(FINANCE_1, action.id, digest=action.digest, note=marker, wait=10)
    with pytest.raises(errors.ApprovalMismatch):
        await world.execute(action, extra={marker: 2})
    await world.gateway.resolve(ADMIN, action.id, outcome="happened", note=marker)

    written = repr(world.sql("SELECT * FROM events")) + caplog.text
    assert "OSError" in written
    assert "resolved" in written
    assert marker not in written
    assert token not in written + repr(world.sql("SELECT * FROM tokens"))


async def test_a_page_of_large_actions_ends_early_and_loses_none(world):
    mails = [await world.propose("mail.send", {"to": str(n) * 3_000_000}) for n in range(3)]
    first = await world.gateway.actions(AGENT)
    second = await world.gateway.actions(AGENT, cursor=first.next)
    assert (len(first.items), second.next) == (2, None)
    assert [one.id for one in first.items + second.items] == [one.id for one in reversed(mails)]


async def test_racing_a_guess_against_a_denied_call_does_not_confirm_it(world):
    order, call = world.shop.order(7000, owner="intern"), {"run_id": "run", "call_id": "1"}
    drafting = world.shop.hold("draft")
    guess = asyncio.create_task(world.propose("refund", order | {"amount": 7000}, **call))
    await drafting.reached.wait()
    assert (await world.propose("refund", order, **call)).code == "policy_denied"
    drafting.opened.set()
    with pytest.raises(errors.ApprovalMismatch):
        await guess
