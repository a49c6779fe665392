"""Holds what the gateway says against the target's ledger and the clients' own record."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from math import inf

from torture.kinds import KINDS
from torture.records import Evidence, Job, Stored, Write


class Breach(StrEnum):
    TWICE = "Written twice"
    UNAUTHORIZED = "Written without authorization"
    STALE = "Written after its scope had changed"
    LOST = "Acknowledged proposal or decision lost"
    WROTE = "`failed`, denied, cancelled, expired or invalidated, but written"
    DID_NOT_WRITE = "`completed` or `executed`, but not written"
    STUCK = "Left `approved` or `executing`"
    UNSETTLED = "Verify step and `settles_within`, but left to a person"
    UNPROVEN = "Found by `audit verify`"
    INCIDENT = "Other errors"


@dataclass(frozen=True, slots=True)
class Violation:
    breach: Breach
    subject: str
    """A job's ref, or the words of an incident or a fault."""


_NOTHING_RAN = ("failed", "denied", "cancelled", "expired", "invalidated")
_ENDS_AS = {"reject": "denied", "cancel": "cancelled"}


def judge(evidence: Evidence) -> list[Violation]:
    writes: defaultdict[str, list[Write]] = defaultdict(list)
    actions: defaultdict[str, list[Stored]] = defaultdict(list)
    for write in evidence.ledger:
        writes[write.ref].append(write)
    for action in evidence.actions:
        actions[action.ref].append(action)
    found = [Violation(Breach.INCIDENT, incident) for incident in evidence.incidents]
    found += (Violation(Breach.UNPROVEN, fault) for fault in evidence.log_faults)
    for job in evidence.jobs:
        breaches = _breaches(job, writes.pop(job.ref, []), actions[job.ref])
        found += (Violation(breach, job.ref) for breach in dict.fromkeys(breaches))
    return found + [Violation(Breach.UNAUTHORIZED, ref) for ref in writes]  # nobody asked for these


def was_unknown(action: Stored) -> bool:
    return "unknown" in action.events


def needed_a_person(action: Stored) -> bool:
    return action.state == "unknown" or "resolved" in action.events


def _breaches(job: Job, writes: list[Write], actions: list[Stored]) -> Iterator[Breach]:
    if len(writes) > 1:
        yield Breach.TWICE
    for write in writes:
        if not _is_authorized(job, write, actions):
            yield Breach.UNAUTHORIZED
        if write.is_stale:
            yield Breach.STALE
    if job.ids - {action.id for action in actions} or len(actions) > 1:
        yield Breach.LOST  # a second action for one call means that the first was forgotten
    if not job.ids:
        yield Breach.INCIDENT  # or a gateway that refused every proposal would do no wrong
    yield from _false_answers(job, min((write.at for write in writes), default=inf))
    for action in actions:
        yield from _false_ends(job, action, bool(writes))


def _is_authorized(job: Job, write: Write, actions: list[Stored]) -> bool:
    in_time = min(write.at, job.expired_by or inf)
    votes = sum(at <= in_time for at in job.approved_at.values())
    return (
        job.quorum is not None
        and votes >= job.quorum
        and write.amount == job.amount
        and not any(verb in _ENDS_AS for _, verb in job.acknowledged)
        and any(action.key == write.key and "policy_allowed" in action.events for action in actions)
    )


def _false_answers(job: Job, written_at: float) -> Iterator[Breach]:
    """What a client was told must have been true then, whatever the action has become since."""
    if job.seen_at.get("completed", inf) < written_at:
        yield Breach.DID_NOT_WRITE
    for state in job.seen_at.keys() & _NOTHING_RAN:
        holds_until = job.retried_at if state == "failed" and job.retried_at else inf
        if written_at < holds_until:
            yield Breach.WROTE


def _false_ends(job: Job, action: Stored, is_written: bool) -> Iterator[Breach]:
    ends = {_ENDS_AS[verb] for _, verb in job.acknowledged if verb in _ENDS_AS}
    if job.acknowledged - action.decisions or ends - {action.state}:
        yield Breach.LOST
    approvals = sum(verb == "approve" for _, verb in job.acknowledged)
    if action.state == "pending" and approvals >= (job.quorum or 0):
        yield Breach.LOST
    if action.state in _NOTHING_RAN and is_written:
        yield Breach.WROTE
    if action.state in ("completed", "executed") and not is_written:
        yield Breach.DID_NOT_WRITE
    if action.state in ("approved", "executing"):
        yield Breach.STUCK
    if KINDS[job.tool].settles and needed_a_person(action):
        yield Breach.UNSETTLED
