"""What each command does to an action. `transitions` says when each step applies.

A step returns the new action and its events, or raises the `Problem` that refuses the command.
"""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from draftgate.core import commands
from draftgate.core.action import DOUBT_HOLDS, Action, Event, Note, Vote
from draftgate.core.quorum import unmet
from draftgate.core.recheck import objection
from draftgate.errors import AlreadyDecided, ApprovalExpired, ApprovalMismatch, ResultUnknown
from draftgate.states import Code, State

Stepped = tuple[Action, list[Event]]

TIMED_OUT = "The tool did not answer in time."
_CONTRADICTED = "The tool returned after the action was resolved as not having happened."
_LONGEST_BACK_OFF = 60  # seconds
_IDLE: dict[str, Any] = {
    "lease_until": None,
    "unanswered": False,
    "not_before": None,
    "waits_for": None,
    "blocked_by": None,
    "delivered": False,
}


def end(
    action: Action, state: State, code: Code | None, actor: str | None = None, **changes: Any
) -> Stepped:
    """Bring an action to rest: no worker has it, and it waits for nothing."""
    ended = replace(action, state=state, code=code, **_IDLE | changes)
    return ended, [Event(state.value, actor, {"code": code} if code else {})]


# What callers ask


def approve(action: Action, command: commands.Approve, now: datetime) -> Stepped:
    by, terms = command.by, action.terms
    if command.digest != action.digest:
        raise ApprovalMismatch(
            "That is not this action's digest. Read the action again, and approve what it shows."
        )
    if by.name in action.approvers:
        return action, []
    vote = Vote(by.name, "approve", by.roles, command.note, now)
    proof = {"digest": action.digest, "roles": list(by.roles)}
    waiting = unmet(terms.required, {**action.approvers, by.name: by.roles}, terms.requester)
    state, event = (State.PENDING, "vote_recorded") if waiting else (State.APPROVED, "approved")
    return replace(action, state=state, votes=(*action.votes, vote)), [Event(event, by.name, proof)]


def reject(action: Action, command: commands.Reject, now: datetime) -> Stepped:
    by = command.by
    votes = (*action.votes, Vote(by.name, "reject", by.roles, command.note, now))
    return end(action, State.DENIED, Code.APPROVAL_DENIED, by.name, votes=votes)


def cancel(action: Action, command: commands.Cancel, now: datetime) -> Stepped:
    return end(_noted(action, command, now), State.CANCELLED, Code.CANCELLED, command.by.name)


def reopen(action: Action, command: commands.Reopen, now: datetime) -> Stepped:
    """Lift a rejection. The action stays denied; the same request may be proposed again."""
    if action.rejection is None:
        raise AlreadyDecided(f"Nobody rejected this action itself. {action.error}")
    if action.reopened:
        return action, []
    return replace(_noted(action, command, now), reopened=True), [
        Event("reopened", command.by.name)
    ]


def execute(action: Action, command: commands.Execute, now: datetime) -> Stepped:
    return (action if action.requested else replace(action, requested=True)), []


def retry(action: Action, command: commands.Retry, now: datetime) -> Stepped:
    if now >= action.terms.expires_at:
        raise ApprovalExpired(action_id=action.id)
    again = replace(_noted(action, command, now), state=State.APPROVED, code=None, **_IDLE)
    return again, [Event("retried", command.by.name)]


def resolve(action: Action, command: commands.Resolve, now: datetime) -> Stepped:
    # A finding that arrives twice, or from a page left open, must not settle a later attempt.
    if command.attempt not in (None, action.attempt) or (
        command.attempt is None and has_said(action, command)
    ):
        raise ApprovalMismatch(
            "The action has been tried again since that finding. Look in the target again, and "
            "write a new note."
        )
    happened = command.outcome == "happened"
    if action.lease_until and action.lease_until > now:
        raise ResultUnknown(
            "The tool is still running, and may yet write. Resolve it once the tool has "
            "stopped, or once the gateway's process has been killed.",
            action_id=action.id,
        )
    if action.has_happened and not happened:
        raise ApprovalMismatch("An earlier attempt has returned since, so it did happen.")
    state, code = (State.EXECUTED, None) if happened else (State.FAILED, Code.EXECUTION_REFUSED)
    error = None if happened else f"{command.by.name} found that it did not happen."
    resolved, events = end(_noted(action, command, now), state, code, command.by.name, error=error)
    return resolved, [Event("resolved", command.by.name, {"outcome": command.outcome}), *events]


def has_said(action: Action, command: commands.Request) -> bool:
    said = (command.by.name, command.verb, command.note)
    return any((note.by, note.verb, note.text) == said for note in action.notes)


def _noted(action: Action, command: commands.Request, now: datetime) -> Action:
    if not command.note:
        return action
    note = Note(command.by.name, command.verb, command.note, now)
    return replace(action, notes=(*action.notes, note))


# What workers report


def claim(action: Action, command: commands.Claim, now: datetime) -> Stepped:
    leased: dict[str, Any] = _IDLE | {"lease_until": command.lease_until}
    return replace(action, attempt=action.attempt + 1, **leased), []


def queue(action: Action, command: commands.Queue, now: datetime) -> Stepped:
    queued: dict[str, Any] = _IDLE | {"waits_for": command.lock, "blocked_by": command.holder}
    events = [] if action.waits_for else [Event("blocked", data={"by": command.holder})]
    return replace(action, **queued), events


def leave_queue(action: Action, command: commands.Sweep, now: datetime) -> Stepped:
    return (replace(action, waits_for=None, blocked_by=None) if action.waits_for else action), []


def echo(action: Action, command: commands.Echo, now: datetime) -> Stepped:
    by, note = command.rejection.by, command.rejection.note
    error = f"{by} rejected the same request as {command.twin}" + (f': "{note}"' if note else ".")
    return end(action, State.DENIED, Code.APPROVAL_DENIED, error=error)


def supersede(action: Action, command: commands.Supersede, now: datetime) -> Stepped:
    found = "turned out to have happened" if command.is_sure else "answered with an error"
    error = f"The identical action {command.twin} {found}."
    return end(action, State.INVALIDATED, Code.STATE_CHANGED, error=error)


def deliver(action: Action, command: commands.Deliver, now: datetime) -> Stepped:
    if action.state is not command.state or action.delivered is command.has_arrived:
        return action, []
    # It is on hearing of an error that an agent tries again, however long after.
    doubted_until = now + DOUBT_HOLDS if action.may_double else None
    return replace(action, delivered=command.has_arrived, doubted_until=doubted_until), []


def renew(action: Action, command: commands.Renew, now: datetime) -> Stepped:
    # A worker that was given up for lost shows by this that its tool is still running.
    is_held = action.lease_until or action.unanswered
    return (replace(action, lease_until=command.lease_until) if is_held else action), []


def postpone(action: Action, command: commands.Postpone, now: datetime) -> Stepped:
    back_off = timedelta(seconds=min(2 ** min(action.attempt - 1, 10), _LONGEST_BACK_OFF))
    postponed = replace(
        action,
        lease_until=None,
        not_before=now + back_off,
        error=command.error,
        diagnosis=command.diagnosis,
    )
    return postponed, [Event("postponed", data={"attempt": action.attempt})]


def start(action: Action, command: commands.Start, now: datetime) -> Stepped:
    if action.lease_until is None:  # its claim was given up, and the locks with it
        return action, []
    if found := objection(action, command, now):
        code, error = found
        state = State.DENIED if code is Code.POLICY_DENIED else State.INVALIDATED
        return end(action, state, code, error=error)
    terms = action.terms
    authority = {
        "digest": action.digest,
        "policy_version": terms.policy_version,
        "rules": list(terms.rules),
        "approvers": list(action.approvers),
    }
    intent = {"attempt": action.attempt, "idempotency_key": terms.idempotency_key}
    return replace(action, state=State.EXECUTING, error=None, diagnosis=None), [
        Event("policy_allowed", data=authority),
        Event("read_requested" if action.is_read else "write_requested", data=intent),
    ]


def finish(action: Action, command: commands.Finish, now: datetime) -> Stepped:
    outcome = command.outcome
    if outcome.state is State.FAILED and action.has_happened:
        outcome = commands.Outcome(State.EXECUTED, error=_CONTRADICTED)
    finished, events = end(
        action,
        outcome.state,
        outcome.code,
        result=outcome.result,
        evidence=outcome.evidence,
        erred=outcome.erred,
        may_double=outcome.may_double,
        finished_at=now,
        error=outcome.error,
        diagnosis=outcome.diagnosis,
        forget_at=command.forget_at,
        doubted_until=now + DOUBT_HOLDS if outcome.may_double else None,
    )
    if outcome.state is State.COMPLETED:
        events.insert(0, Event("external_state_verified"))
    if outcome.returned:
        events.insert(0, Event("read_returned" if action.is_read else "write_returned"))
    return finished, events


def finish_late(action: Action, command: commands.Finish, now: datetime) -> Stepped:
    """The attempt answered after it was given up for lost. Nobody knows better than it does."""
    if not action.unanswered:
        return action, []
    finished, events = finish(action, command, now)
    return finished, [Event("late_answer", data={"returned": command.outcome.returned}), *events]


def contradict(action: Action, command: commands.Finish, now: datetime) -> Stepped:
    """A person found that nothing happened, and then the tool returned. It must not run again."""
    if action.is_read or not command.outcome.returned:
        return action, []
    late = Event("late_answer", data={"attempt": command.attempt, "returned": True})
    if action.state in (State.EXECUTING, State.UNKNOWN):  # a retry has started, and ends by itself
        return replace(action, has_happened=True), [late]
    if action.state in (State.EXECUTED, State.COMPLETED):
        return action, [late]
    result = command.outcome.result
    executed, events = end(action, State.EXECUTED, None, result=result, error=_CONTRADICTED)
    return executed, [late, *events]


def time_out(action: Action, command: commands.TimeOut, now: datetime) -> Stepped:
    # The lease goes on for as long as the tool does.
    return _lose(action, TIMED_OUT, action.lease_until)


def reap(action: Action, command: commands.Sweep, now: datetime) -> Stepped:
    if action.lease_until is None or action.lease_until > now:
        return action, []
    if action.state is State.UNKNOWN:
        return replace(action, lease_until=None), []
    return _lose(action, "The gateway stopped while the tool was running.", None)


def forget(action: Action, command: commands.Sweep, now: datetime) -> Stepped:
    if action.doubted_until and action.doubted_until <= now:
        return replace(action, doubted_until=None), []
    if action.forget_at is None or action.forget_at > now:
        return action, []
    return replace(action, result=None, evidence=None, forget_at=None), []


def lost(action: Action, error: str) -> commands.Outcome:
    """The outcome of an attempt that gave no answer. A read has no effect to be in doubt of."""
    if action.is_read:
        return commands.Outcome(State.FAILED, Code.EXECUTION_REFUSED, error=error)
    return commands.Outcome(State.UNKNOWN, Code.RESULT_UNKNOWN, error=error)


def _lose(action: Action, error: str, lease_until: datetime | None) -> Stepped:
    outcome = lost(action, error)
    held = lease_until if outcome.state is State.UNKNOWN else None
    return end(action, outcome.state, outcome.code, error=error, lease_until=held, unanswered=True)
