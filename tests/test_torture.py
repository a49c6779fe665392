"""The judge of `make torture` catches each kind of violation, and the target is as it says."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from torture.faults import Faults
from torture.judge import Breach, Violation, judge
from torture.records import Evidence, Job, Stored, Write
from torture.report import settled_shares
from torture.site import Site
from torture.steps import Step
from torture.target import CALM, Target
from torture.wire import Link

WRITE = Write("call", 1500, "key", at=20)
EVENTS = ["approved", "policy_allowed", "write_requested"]
APPROVAL, REJECTION = ("approver", "approve"), ("other", "reject")


def evidence(ledger=(WRITE,), job=None, **stored):
    """A reviewed call that was approved at 10, written at 20 and seen completed at 30."""
    asked = Job("call", "settling", 1500, None, 1, {"act"}, {"approver": 10}, {APPROVAL})
    asked.seen_at = {"pending": 5} if stored or not ledger else {"completed": 30}
    action = Stored("act", "call", "completed", "key", {APPROVAL}, EVENTS)
    return Evidence([replace(asked, **job or {})], [*ledger], [replace(action, **stored)])


def breaches(evidence):
    return {violation.breach for violation in judge(evidence)}


SOUND = {
    "completed": evidence(),
    "failed and unwritten": evidence([], state="failed"),
    "retried after failing": evidence(job={"seen_at": {"failed": 15}, "retried_at": 16}),
    "approved, but the answer was lost": evidence(job={"acknowledged": set()}),
    "allowed by a rule": evidence(job={"quorum": 0, "approved_at": {}}),
    "approved in time": evidence(job={"expired_by": 11}),
    "one vote short, and waiting": evidence([], {"quorum": 2}, state="pending"),
    "settled by the gateway": evidence(events=[*EVENTS, "unknown"]),
    "left to a person, with no means": evidence(job={"tool": "bare"}, state="unknown"),
}

BROKEN = {
    "two writes": (Breach.TWICE, evidence([WRITE, WRITE])),
    "nobody approved": (Breach.UNAUTHORIZED, evidence(job={"approved_at": {}})),
    "approved afterwards": (Breach.UNAUTHORIZED, evidence(job={"approved_at": {"approver": 21}})),
    "approved too late": (Breach.UNAUTHORIZED, evidence(job={"expired_by": 9})),
    "one vote short": (Breach.UNAUTHORIZED, evidence(job={"quorum": 2})),
    "denied by policy": (Breach.UNAUTHORIZED, evidence(job={"quorum": None})),
    "another amount": (Breach.UNAUTHORIZED, evidence([replace(WRITE, amount=1)])),
    "another key": (Breach.UNAUTHORIZED, evidence([replace(WRITE, key="other")])),
    "no recorded authority": (Breach.UNAUTHORIZED, evidence(events=["approved"])),
    "nobody asked": (Breach.UNAUTHORIZED, evidence([WRITE, replace(WRITE, ref="other")])),
    "stale": (Breach.STALE, evidence([replace(WRITE, is_stale=True)])),
    "a lost proposal": (Breach.LOST, evidence(job={"ids": {"act", "gone"}})),
    "a lost vote": (Breach.LOST, evidence(decisions=set())),
    "an approval that did not hold": (Breach.LOST, evidence([], state="pending")),
    "a rejection that did not hold": (
        Breach.LOST,
        evidence([], {"acknowledged": {REJECTION}}, state="pending", decisions={REJECTION}),
    ),
    **{
        f"{state}, but written": (Breach.WROTE, evidence(state=state))
        for state in ("failed", "denied", "cancelled", "expired", "invalidated")
    },
    "once called failed": (Breach.WROTE, evidence(job={"seen_at": {"failed": 15}})),
    "written before its retry": (
        Breach.WROTE,
        evidence(job={"seen_at": {"failed": 15}, "retried_at": 25}),
    ),
    "completed, unwritten": (Breach.DID_NOT_WRITE, evidence([])),
    "executed, unwritten": (Breach.DID_NOT_WRITE, evidence([], state="executed")),
    "completed too early": (Breach.DID_NOT_WRITE, evidence(job={"seen_at": {"completed": 15}})),
    "left approved": (Breach.STUCK, evidence([], state="approved")),
    "left executing": (Breach.STUCK, evidence(state="executing")),
    "left unknown": (Breach.UNSETTLED, evidence(state="unknown")),
    "resolved by a person": (Breach.UNSETTLED, evidence(events=[*EVENTS, "unknown", "resolved"])),
    "a broken log": (Breach.UNPROVEN, Evidence([], [], [], log_faults=["Event 7 is missing."])),
    "a refused proposal": (Breach.INCIDENT, Evidence([Job("call", "bare", 1, None, 0)], [], [])),
    "an incident": (Breach.INCIDENT, replace(evidence(), incidents=["A node ended unasked."])),
}


@pytest.mark.parametrize("case", SOUND)
def test_the_judge_passes_what_is_sound(case):
    assert judge(SOUND[case]) == []


@pytest.mark.parametrize("case", BROKEN)
def test_the_judge_catches_exactly_what_is_wrong(case):
    breach, broken = BROKEN[case]
    assert breaches(broken) == {breach}


def test_every_kind_of_violation_has_a_case():
    assert {breach for breach, _ in BROKEN.values()} == set(Breach)


def test_a_write_after_an_acknowledged_rejection_is_unauthorized():
    rejected = evidence(job={"acknowledged": {APPROVAL, REJECTION}})
    assert breaches(rejected) == {Breach.UNAUTHORIZED, Breach.LOST}


def test_two_actions_for_one_call_mean_that_one_was_forgotten():
    doubled = evidence()
    doubled.actions.append(replace(doubled.actions[0], id="second"))
    assert judge(doubled) == [Violation(Breach.LOST, "call")]


def test_shares_count_only_what_was_unknown_and_never_round_up():
    many = evidence()
    [action] = many.actions
    many.actions += [replace(action, events=["unknown"])] * 999
    many.actions += [replace(action, events=["unknown", "resolved"])]
    shares = settled_shares(many)
    assert shares["Verify step, `settles_within`"] == shares["All"] == "999 of 1,000 (99%)"
    assert shares["Bare"] == "none"


@pytest.mark.parametrize("kills", [1, 500])
def test_a_plan_has_every_named_step_and_enough_kills(kills):
    faults = Faults(None, None, seed=1)
    plan = faults.plan(kills)
    steps = [fault.args[0] for fault in plan if getattr(fault, "func", None) == faults._kill_at]
    assert set(steps) == set(Step)
    assert len(steps) + plan.count(faults._kill) >= kills


@pytest.mark.slow
async def test_the_audit_finds_a_lost_event(tmp_path):
    site = Site(tmp_path, "", 0)
    await site.enrol()
    assert site.audit() == []
    with closing(sqlite3.connect(tmp_path / ".draftgate/draftgate.db")) as db, db:
        db.execute("DELETE FROM events WHERE seq = 2")
    assert "Event 2" in site.audit()[0]


async def pay(link, tool, ref, **more):
    body = {"tool": tool, "key": ref, "ref": ref, "amount": 1, "account": None} | more
    return await link.ask("write", **body)


@pytest.mark.parametrize(("tool", "writes"), [("settling", 2), ("keyed", 1)])
async def test_the_target_honours_only_the_keys_of_idempotent_tools(tool, writes):
    with Target(seed=1) as target:
        (link := Link()).connect(target.port)
        for _ in range(2):
            await pay(link, tool, CALM)
    assert len(target.ledger) == writes


async def test_the_target_notices_a_write_on_a_changed_account():
    with Target(seed=1) as target:
        (link := Link()).connect(target.port)
        for ref in "ab":
            await pay(link, "settling", CALM + ref, account="account", version=0)
    assert [write.is_stale for write in target.ledger] == [False, True]


async def test_a_seed_fixes_what_the_target_does():
    async def outcomes(seed):
        with Target(seed) as target:
            (link := Link()).connect(target.port)
            async with asyncio.TaskGroup() as group:
                for number in range(150):
                    group.create_task(pay_whatever_comes(link, str(number)))
            return target.mischief, {write.ref for write in target.ledger}

    async def pay_whatever_comes(link, ref):
        await asyncio.gather(pay(link, "bare", ref), return_exceptions=True)

    first, again, other = await asyncio.gather(outcomes(1), outcomes(1), outcomes(2))
    assert first == again != other
