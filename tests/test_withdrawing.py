"""Second thoughts: taking back a vote, a veto, cooling off, and decisions that go stale."""

import asyncio
from datetime import timedelta

import pytest
from controlled import at_rest, paid, refund, refused, rules, swept
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2

from draftgate import Config, Refused, errors


async def test_a_vote_that_is_taken_back_does_not_count(world):
    action = await world.refund(250_000)
    await world.approve(action, wait=0)
    await refused(errors.Forbidden, world.gateway.withdraw(FINANCE_2, action.id))
    for _ in range(2):
        await world.gateway.withdraw(FINANCE_1, action.id, note="I misread it.")
    waiting = await world.approve(action, FINANCE_2, wait=0)
    assert (waiting.state, waiting.required[1].votes) == ("pending", ["finance-2"])
    assert [vote.decision for vote in waiting.approvals] == ["approve", "withdraw", "approve"]
    assert (await world.story(action)).count("vote_withdrawn") == 1
    assert (await world.approve(action)).state == "completed"
    for verb in (world.gateway.withdraw, world.gateway.veto):
        await refused(errors.AlreadyDecided, verb(FINANCE_1, action.id), "now completed")


@pytest.mark.parametrize(("verb", "state"), [("withdraw", "pending"), ("veto", "denied")])
async def test_it_holds_until_the_very_start(world, verb, state):
    action, drafting = await world.refund(), world.shop.hold("drafted")
    await world.approve(action, wait=0)
    await drafting.reached.wait()
    await getattr(world.gateway, verb)(FINANCE_1, action.id)
    drafting.opened.set()
    assert ((await swept(world, action)).state, paid(world)) == (state, [])
    assert world.sql("SELECT * FROM locks") == []


async def test_a_worker_from_before_a_withdrawal_cannot_start_the_later_approval(world):
    action, drafting = await world.refund(), world.shop.hold("drafted")
    await world.approve(action, wait=0)
    await drafting.reached.wait()
    await world.gateway.withdraw(FINANCE_1, action.id)
    await world.approve(action, FINANCE_2)
    drafting.opened.set()
    await world.gateway.drain()
    assert [write.approvers for write in world.shop.writes] == [("finance-2",)]


async def test_withdrawing_lets_an_earlier_rejection_answer_it(world):
    order = world.shop.order()
    approved, twin = [await world.propose("refund", order, execute="manual") for _ in range(2)]
    await world.approve(approved)
    await world.gateway.reject(FINANCE_2, twin.id)
    assert (await world.gateway.withdraw(FINANCE_1, approved.id)).code == "approval_denied"


async def test_a_veto_is_a_rejection(world):
    action = await world.refund(execute="manual", run_id="run")
    await refused(errors.ApprovalRequired, world.gateway.veto(FINANCE_2, action.id), "Reject it")
    await world.approve(action)
    for by in (AGENT, CLERK):
        await refused(errors.Forbidden, world.gateway.veto(by, action.id))
    await world.gateway.veto(FINANCE_2, action.id, note="Fraud.")
    await refused(errors.ApprovalDenied, world.execute(action))
    again = await world.propose("refund", action.input, run_id="run", call_id="new")
    assert (again.id, paid(world)) == (action.id, [])


async def test_a_delay_holds_it_and_adds_to_its_time(world):
    await world.restart(rules('delay = "1h"'))
    action, start = await refund(world, 500), world.clock.now
    world.clock.advance(minutes=29)
    held = await world.approve(action, wait=0)
    assert (held.runs_at, held.expires_at) == tuple(start + timedelta(minutes=n) for n in (89, 90))
    world.clock.advance(minutes=59, seconds=59)
    await world.gateway.execute(AGENT, action.id, action.input, run_id=action.run_id)
    assert ((await swept(world, action)).state, paid(world)) == ("approved", [])
    assert [one.id for one in (await world.gateway.actions(AGENT, state="approved")).items] == [
        action.id
    ]
    world.clock.advance(seconds=1)
    assert ((await swept(world, action)).state, paid(world)) == ("completed", [500])


async def test_approving_again_starts_the_delay_again(world):
    await world.restart(rules('delay = "10m"'))
    action = await refund(world, 500)
    await world.approve(action, wait=0)
    world.clock.advance(minutes=9)
    assert (await world.gateway.withdraw(FINANCE_1, action.id)).runs_at is None
    await world.approve(action, wait=0)
    world.clock.advance(minutes=9)
    assert (await swept(world, action)).state == "approved"


async def test_what_a_rule_allows_can_be_delayed_and_stopped_too(world):
    await world.restart(rules().replace('"allow"', '"allow"\ndelay = "1m"'))
    stopped, left = await refund(world, 50), await refund(world, 60)
    await world.gateway.veto(ADMIN, stopped.id)
    world.clock.advance(minutes=1)
    await swept(world, left)
    assert paid(world) == [60]


async def test_a_delay_that_comes_to_apply_is_not_skipped(world):
    late = '[[rules]]\nname = "x"\ntools = ["refund"]\nwhen = "facts.owner == \'x\'"\n'
    await world.restart(rules(more=f'{late}decision = "allow"\ndelay = "1h"'))
    action = await refund(world, 500)
    world.shop.orders["ORDER-1"].owner = "x"
    assert ((await world.approve(action)).code, paid(world)) == ("policy_changed", [])


async def test_a_decision_is_usable_only_for_so_long(world):
    await world.restart(rules('use_within = "5m"'))
    timely, late = [await refund(world, 500, execute="manual") for _ in range(2)]
    world.clock.advance(minutes=10)
    for action in (timely, late):
        await world.approve(action)
    world.clock.advance(minutes=4, seconds=59)
    world.shop.faults = {"write": Refused("No.")}
    assert (await world.execute(timely)).state == "failed"
    world.shop.faults = {}
    world.clock.advance(seconds=1)
    await refused(errors.ApprovalExpired, world.execute(late))
    await refused(errors.ApprovalExpired, world.gateway.retry(AGENT, timely.id))
    assert paid(world) == []


def test_a_decision_may_not_lapse_during_its_delay():
    with pytest.raises(errors.ConfigError, match="lapse during its delay"):
        Config.parse(rules('use_within = "5m"\ndelay = "5m"'))


async def test_three_rejections_for_a_tool_and_scope_deny_variations(world):
    order = world.shop.order()

    async def propose(amount, order=order, run_id="run"):
        action = await world.propose("refund", order | {"amount": amount}, run_id=run_id)
        return await at_rest(world, action)

    for amount in (4000, 3000, 2000):
        last = await propose(amount)
        await world.gateway.reject(FINANCE_1, last.id)
    for variation in (await propose(1000), await propose(1)):  # which a rule allows
        assert variation.code == "approval_denied" and "rejected 3 requests" in variation.error
    assert paid(world) == []
    assert (await propose(1000, world.shop.order())).state == "pending"
    assert (await propose(1000, run_id="other")).state == "pending"

    await world.gateway.reopen(FINANCE_1, last.id)
    again = await propose(1000)
    await world.gateway.reject(FINANCE_1, again.id)
    assert (await propose(900)).state == "denied"


async def test_a_veto_that_races_the_start_on_another_node_is_told_the_truth(world):
    async with world.node() as other:
        for turn in range(10):
            action, before = await world.refund(execute="manual"), len(world.shop.writes)
            await world.approve(action)
            started = asyncio.ensure_future(world.execute(action))
            if turn % 2:
                await world.gateway.get(AGENT, action.id)
            answers = await asyncio.gather(
                started, other.veto(FINANCE_2, action.id), return_exceptions=True
            )
            await other.drain()
            was_too_late = isinstance(answers[1], errors.AlreadyDecided)
            assert len(world.shop.writes) - before == was_too_late


async def test_nobody_is_asked_for_what_two_rules_would_never_let_start(world):
    await world.restart(rules('delay = "1h"', 'use_within = "10m"'))
    denied = await refund(world, 5000)
    assert (denied.code, denied.rules) == ("policy_denied", ["large"])
