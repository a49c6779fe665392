"""The moves that steps share. `transitions` says when each step applies.

A step returns the new action and its events, or raises the `Problem` that refuses the command.
"""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from draftgate.core import commands
from draftgate.core.action import UNKNOWN_HOLDS, Action, Doubt, Event, Note
from draftgate.states import Code, State

Stepped = tuple[Action, list[Event]]

_LAPSED = (State.EXPIRED, State.INVALIDATED)
IDLE: dict[str, Any] = {
    "lease_until": None,
    "unanswered": False,
    "not_before": None,
    "waits_for": None,
    "blocked_by": None,
    "delivered": False,
    "doubt": None,
}


def end(
    action: Action,
    state: State,
    code: Code | None,
    now: datetime,
    actor: str | None = None,
    **changes: Any,
) -> Stepped:
    """Bring an action to rest: no worker has it, and it waits for nothing."""
    # A person may have acted on an approval that then lapses.
    may_be_done = action.terms.by_hand and action.approved_at and state in _LAPSED
    if may_be_done or State.UNKNOWN in (action.state, state) or (action.doubt and action.resends):
        action = doubted(action, now + UNKNOWN_HOLDS)
    ended = replace(action, state=state, code=code, ended_at=now, **IDLE | changes)
    return ended, [Event(state.value, actor, {"code": code} if code else {})]


def authorize(action: Action, now: datetime) -> Action:
    """A delay adds to its time to start in. `use_within`, or its grant's end, cuts that short."""
    terms = action.terms
    use_by = terms.expires_at + (terms.delay or timedelta())
    if terms.use_within:
        use_by = min(use_by, now + terms.use_within)
    if terms.grant:
        use_by = min(use_by, terms.grant.expires_at)
    is_moved = use_by != terms.expires_at
    return replace(
        action, state=State.APPROVED, approved_at=now, use_by=use_by if is_moved else None
    )


def intend(action: Action, lease_until: datetime, now: datetime) -> Stepped:
    """Record the authorization and the intent. Only after this is the tool called."""
    terms = action.terms
    proof = {
        "digest": action.digest,
        "policy_version": terms.policy_version,
        "rules": list(terms.rules),
        "approvers": list(action.approvers),
    }
    if terms.grant:
        proof["grant"] = terms.grant.id
    if action.glass:
        proof["break_glass"] = action.glass.by
    intent = {"attempt": action.attempt, "idempotency_key": terms.idempotency_key}
    executing = replace(
        action,
        state=State.EXECUTING,
        lease_until=lease_until,
        first_sent_at=action.first_sent_at or now,
        sent_at=now,
        error=None,
        diagnosis=None,
    )
    return executing, [
        Event("policy_allowed", data=proof),
        Event("read_requested" if action.is_read else "write_requested", data=intent),
    ]


def begin_doubt(action: Action, now: datetime, has_returned: bool = False) -> Doubt | None:
    if (first := action.terms.check_after) is None:
        return None
    return Doubt(now, now + first * 2**action.resends, has_returned=has_returned)


def doubted(action: Action, until: datetime) -> Action:
    return replace(action, doubted_until=max(until, action.doubted_until or until))


def failure_of(action: Action) -> Code:
    """For one that is found not to have happened. Only a restore doubts what nobody approved."""
    return Code.EXECUTION_REFUSED if action.approved_at else Code.LOST_IN_RESTORE


def noted(action: Action, command: commands.Request, now: datetime) -> Action:
    if not command.note:
        return action
    note = Note(command.by.name, command.verb, command.note, now)
    return replace(action, notes=(*action.notes, note))
