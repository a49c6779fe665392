"""Who may decide, and what a decision does."""

import asyncio
import json
from datetime import timedelta

import pytest
from world import ADMIN, AGENT, AUDITOR, CLERK, FINANCE_1, FINANCE_2, INTERN, RULES

from draftgate import Caller, errors
from draftgate.canonical import digest

pytestmark = pytest.mark.both_databases


async def test_only_an_eligible_person_approves_and_each_refusal_is_recorded(world):
    action = await world.refund()
    for caller, problem in [
        (AGENT, errors.Forbidden),
        (CLERK, errors.SelfApproval),
        (ADMIN, errors.Forbidden),
        (AUDITOR, errors.Forbidden),
        (INTERN, errors.NotFound),
    ]:
        with pytest.raises(problem):
            await world.approve(action, caller)
    assert (await world.get(action)).state == "pending"
    assert (await world.story(action))[2:] == ["approve_refused"] * 5
    assert world.shop.writes == []


async def test_an_agent_does_not_borrow_the_roles_of_its_person(world):
    action = await world.refund()
    with pytest.raises(errors.NotFound):
        await world.approve(action, Caller("helpdesk", acts_for="finance-1"))
    with pytest.raises(errors.Unauthenticated):
        await world.approve(action, Caller("intern", acts_for="finance-1"))


async def test_a_quorum_takes_different_people_however_a_name_is_spelled(world):
    action = await world.refund(250_000)
    for name in ("finance-1", "FINANCE-1", "\uff46inance-1"):
        waiting = await world.approve(action, Caller(name), wait=0)
    assert [(need.quorum, need.votes) for need in waiting.required] == [
        (1, ["finance-1"]),
        (2, ["finance-1"]),
    ]
    assert (waiting.state, waiting.can) == ("pending", ["amend", "withdraw", "reject"])
    assert (await world.approve(action, FINANCE_2)).state == "completed"
    assert len(world.shop.writes) == 1


async def test_a_distinct_rule_takes_a_person_of_its_own(world):
    extra = '[[rules]]\nname = "second pair of eyes"\ntools = ["refund"]\ndecision = "review"\n'
    await world.restart(RULES + extra + "distinct = true")
    action = await world.refund()
    assert (await world.approve(action, FINANCE_1, wait=0)).state == "pending"
    assert (await world.approve(action, FINANCE_2)).state == "completed"


async def test_a_vote_after_the_decision_says_who_decided(world):
    action = await world.refund()
    await world.approve(action)
    assert (await world.approve(action)).state == "completed"
    with pytest.raises(errors.AlreadyDecided, match="finance-1 approved"):
        await world.approve(action, FINANCE_2)
    with pytest.raises(errors.AlreadyDecided):
        await world.gateway.cancel(AGENT, action.id)
    assert len(world.shop.writes) == 1


async def test_the_digest_is_salted_and_covers_one_action(world):
    one, other = [await world.propose("mail.send", {"to": "a"}) for _ in range(2)]
    with pytest.raises(errors.ApprovalMismatch):
        await world.gateway.approve(FINANCE_1, other.id, digest=one.digest)
    assert one.idempotency_key != other.idempotency_key

    stored = [bytes(terms) for (terms,) in world.sql("SELECT terms FROM actions")]
    assert {*map(digest, stored)} == {one.digest, other.digest}
    first, second = (json.loads(terms)["salt"] for terms in stored)
    assert first != second and len(bytes.fromhex(first)) >= 16
    assert first not in repr(await world.get(one, ADMIN)) + repr(await world.get(other, ADMIN))


@pytest.mark.parametrize("by", [AGENT, CLERK, ADMIN])
async def test_a_cancelled_action_never_runs(world, by):
    action = await world.refund(execute="manual")
    await world.approve(action)
    with pytest.raises(errors.Forbidden):
        await world.gateway.cancel(FINANCE_2, action.id)
    cancelled = await world.gateway.cancel(by, action.id, note="no longer needed")
    assert [note.text for note in cancelled.notes] == ["no longer needed"]
    with pytest.raises(errors.Cancelled):
        await world.execute(action)
    assert world.shop.writes == []


async def test_expiry_goes_by_risk(world):
    refund, mail = await world.refund(), await world.propose("mail.send", {"to": "a"})
    assert refund.expires_at - refund.created_at == timedelta(minutes=30)
    assert mail.expires_at - mail.created_at == timedelta(hours=2)


async def test_the_sweeper_records_expiry_once_and_wakes_the_waiter(world):
    actions = await asyncio.gather(*(world.refund() for _ in range(300)))
    waiting = asyncio.create_task(world.get(actions[0], wait=60))
    await world.get(actions[0])
    world.clock.advance(minutes=30)
    await world.gateway.sweep()
    await world.gateway.sweep()
    assert (await waiting).state == "expired"
    assert world.sql("SELECT count(*) FROM events WHERE type = 'expired'") == [(300,)]


async def test_a_rejection_holds_for_good_in_its_run_and_for_an_hour_elsewhere(world):
    action = await world.refund()
    await world.gateway.reject(FINANCE_1, action.id, note="wrong customer")
    respelled = {"order_id": action.input["order_id"].lower(), "amount": 5000}

    world.clock.advance(minutes=59)
    answer = await world.propose("refund", respelled)
    assert (answer.id, answer.code, answer.approvals[0].note) == (
        action.id,
        "approval_denied",
        "wrong customer",
    )

    world.clock.advance(days=400)
    assert (
        await world.propose("refund", respelled, run_id=action.run_id, call_id="2")
    ).id == action.id
    assert (await world.propose("refund", respelled)).state == "pending"


async def test_a_rejection_binds_the_requester_through_any_agent_and_nobody_else(world):
    await world.gateway.people.add_agent("other-bot")
    action = await world.propose("mail.send", {"to": "a"}, rationale="private")
    await world.gateway.reject(FINANCE_1, action.id)

    echo = await world.propose("mail.send", {"to": "a"}, Caller("other-bot", acts_for="clerk"))
    assert (echo.code, echo.agent, echo.rationale) == ("approval_denied", "other-bot", None)
    assert (await world.propose("mail.send", {"to": "a"}, INTERN)).state == "pending"


async def test_reopening_lets_the_request_be_asked_again(world):
    action = await world.refund()
    await world.gateway.reject(FINANCE_1, action.id)
    for caller in (AGENT, CLERK, FINANCE_2):
        with pytest.raises(errors.Forbidden):
            await world.gateway.reopen(caller, action.id)
    assert (await world.gateway.reopen(FINANCE_1, action.id)).reopened

    again = await world.propose("refund", action.input, run_id=action.run_id)
    assert (again.state, again.replayed) == ("pending", False)
    assert (await world.approve(again)).state == "completed"
    assert len(world.shop.writes) == 1


async def test_the_hourly_limit_counts_only_requests_that_ask_a_person(world):
    await world.restart("limits.requests_per_hour = 3\n" + RULES)
    first = await world.refund()
    world.clock.advance(minutes=20)
    results = await asyncio.gather(*(world.refund() for _ in range(10)), return_exceptions=True)
    refused = [result for result in results if isinstance(result, errors.RateLimited)]
    assert [problem.extra["retry_after"] for problem in refused] == [40 * 60] * 8

    assert (await world.refund(100, wait=10)).state == "completed"
    assert (await world.propose("refund", first.input, run_id=first.run_id)).replayed
    assert (await world.propose("mail.send", {"to": "a"}, INTERN)).state == "pending"

    world.clock.advance(minutes=40)
    assert (await world.refund()).state == "pending"
    with pytest.raises(errors.RateLimited):
        await world.refund()


async def test_a_rejection_takes_the_same_request_out_of_the_inbox(world):
    mine = [await world.propose("mail.send", {"to": "a"}, call_id=call) for call in "12"]
    theirs = await world.propose("mail.send", {"to": "a"}, INTERN)
    await world.gateway.reject(FINANCE_1, mine[0].id)
    with pytest.raises(errors.ApprovalDenied, match=mine[0].id):
        await world.approve(mine[1])
    waiting = await world.gateway.actions(FINANCE_1, waiting_for_me=True)
    assert [action.id for action in waiting.items] == [theirs.id]
