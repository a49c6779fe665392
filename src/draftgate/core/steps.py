"""What each command does to an action. `transitions` says when each step applies.

A step returns the new action and its events, or raises the `Problem` that refuses the command.
"""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from draftgate.core import access, authority, commands
from draftgate.core.action import (
    ERROR_HOLDS,
    UNKNOWN_HOLDS,
    Action,
    Doubt,
    Event,
    Note,
    Straggler,
    Vote,
)
from draftgate.core.passkeys import Unsound
from draftgate.core.recheck import drift, objection
from draftgate.errors import (
    AlreadyDecided,
    ApprovalDenied,
    ApprovalExpired,
    ApprovalMismatch,
    DraftRefused,
    Forbidden,
    LostInRestore,
    NotFinished,
    OverBudget,
    PasskeyRefused,
    PasskeyRequired,
    PreviewOnly,
    ResultUnknown,
    StateChanged,
)
from draftgate.states import HAS_RUN, Code, State

Stepped = tuple[Action, list[Event]]

TIMED_OUT = "The tool did not answer in time."
_CONTRADICTED = "The tool returned after the action was resolved as not having happened."
_LAPSED = (State.EXPIRED, State.INVALIDATED)
_LONGEST_BACK_OFF = 60  # seconds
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
        action = _doubted(action, now + UNKNOWN_HOLDS)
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


def _doubted(action: Action, until: datetime) -> Action:
    return replace(action, doubted_until=max(until, action.doubted_until or until))


# What callers ask


def reject(action: Action, command: commands.Reject | commands.Veto, now: datetime) -> Stepped:
    by = command.by
    votes = (*action.votes, Vote(by.name, "reject", by.roles, command.note, now))
    return end(action, State.DENIED, Code.APPROVAL_DENIED, now, by.name, votes=votes)


def cancel(action: Action, command: commands.Cancel, now: datetime) -> Stepped:
    return end(noted(action, command, now), State.CANCELLED, Code.CANCELLED, now, command.by.name)


def reopen(action: Action, command: commands.Reopen, now: datetime) -> Stepped:
    """Lift a rejection. The action stays denied; the same request may be proposed again."""
    if action.rejection is None:
        raise AlreadyDecided(f"Nobody rejected this action itself. {action.error}")
    if action.reopened:
        return action, []
    return replace(noted(action, command, now), reopened=True), [Event("reopened", command.by.name)]


def execute(action: Action, command: commands.Execute, now: datetime) -> Stepped:
    if action.terms.by_hand:
        raise PreviewOnly(action_id=action.id)
    if action.terms.by_agent:
        raise Forbidden(f"{action.terms.tool} runs in its agent's process. Claim it instead.")
    return (action if action.requested else replace(action, requested=True)), []


def retry(action: Action, command: commands.Retry, now: datetime) -> Stepped:
    if action.approved_at is None:
        raise LostInRestore(action_id=action.id)
    if now >= action.expires_at:
        raise ApprovalExpired(action_id=action.id)
    if command.rejection:
        raise ApprovalDenied(command.rejection, action_id=action.id)
    if command.is_duplicate:
        raise StateChanged(
            "An identical action has happened, or may have. If this one is wanted too, propose it "
            "again, and a person will decide.",
            action_id=action.id,
        )
    if over := set(command.over_budget) - set(action.terms.over_budget):
        raise OverBudget(
            f'Budget "{min(over)}" has no room for it any more. Propose it again.',
            action_id=action.id,
        )
    again = replace(noted(action, command, now), state=State.APPROVED, code=None, resends=0, **IDLE)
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
            "stopped, or once the process that runs it has been killed.",
            action_id=action.id,
        )
    if action.has_happened and not happened:
        raise ApprovalMismatch("An earlier attempt has returned since, so it did happen.")
    if isinstance(signature := command.signature, Unsound):
        raise PasskeyRefused(signature.why, action_id=action.id)
    # A false "did not happen" and a retry are a second write.
    if not (happened or signature) and access.must_sign(command.by, commands.Resolve, action):
        raise PasskeyRequired(action_id=action.id)
    found = {"outcome": command.outcome, **({"passkey": signature.passkey} if signature else {})}
    state, code = (State.EXECUTED, None) if happened else (State.FAILED, failure_of(action))
    error = None if happened else f"{command.by.name} found that it did not happen."
    resolved, events = end(
        noted(action, command, now), state, code, now, command.by.name, error=error
    )
    return resolved, [Event("resolved", command.by.name, found), *events]


def failure_of(action: Action) -> Code:
    """For one that is found not to have happened. Only a restore doubts what nobody approved."""
    return Code.EXECUTION_REFUSED if action.approved_at else Code.LOST_IN_RESTORE


def undo(action: Action, command: commands.Undo, now: datetime) -> Stepped:
    if not action.terms.undoable:
        raise DraftRefused(f"{action.terms.tool} declares no way to undo it.")
    if action.holds_locks:
        raise NotFinished("It is still running, or being confirmed. Undo it once that is over.")
    if command.undo_id is None:
        return action, []
    asked = Event("undo_requested", command.by.name, {"by": command.undo_id})
    return replace(noted(action, command, now), undo_id=command.undo_id), [asked]


def has_said(action: Action, command: commands.Request) -> bool:
    said = (command.by.name, command.verb, command.note)
    return any((note.by, note.verb, note.text) == said for note in action.notes)


def noted(action: Action, command: commands.Request, now: datetime) -> Action:
    if not command.note:
        return action
    note = Note(command.by.name, command.verb, command.note, now)
    return replace(action, notes=(*action.notes, note))


# What workers report


def claim(action: Action, command: commands.Claim, now: datetime) -> Stepped:
    leased: dict[str, Any] = IDLE | {"lease_until": command.lease_until, "node": command.node}
    return replace(action, attempt=action.attempt + 1, **leased), []


def queue(action: Action, command: commands.Queue, now: datetime) -> Stepped:
    queued: dict[str, Any] = IDLE | {"waits_for": command.lock, "blocked_by": command.holder}
    events = [] if action.waits_for else [Event("blocked", data={"by": command.holder})]
    return replace(action, **queued), events


def leave_queue(action: Action, command: commands.Sweep, now: datetime) -> Stepped:
    return (replace(action, waits_for=None, blocked_by=None) if action.waits_for else action), []


def echo(action: Action, command: commands.Echo, now: datetime) -> Stepped:
    if action.state is State.APPROVED and authority.is_voted_through(action):  # they wanted it
        return action, []
    error, echoes = command.error, command.of
    return end(action, State.DENIED, Code.APPROVAL_DENIED, now, error=error, echoes=echoes)


def supersede(action: Action, command: commands.Supersede, now: datetime) -> Stepped:
    found = "turned out to have happened" if command.is_sure else "answered with an error"
    error = f"The identical action {command.twin} {found}."
    return end(action, State.INVALIDATED, Code.STATE_CHANGED, now, error=error)


def deliver(action: Action, command: commands.Deliver, now: datetime) -> Stepped:
    if action.state is not command.state or action.delivered is command.has_arrived:
        return action, []
    if action.may_double:  # it is on hearing of an error that an agent tries again
        action = _doubted(action, now + ERROR_HOLDS)
    return replace(action, delivered=command.has_arrived, delivered_at=now), []


def defer(action: Action, command: commands.Defer, now: datetime) -> Stepped:
    if action.lease_until or action.waits_for:  # another node has got to it
        return action, []
    return replace(action, not_before=command.until), []


def link(action: Action, command: commands.Link, now: datetime) -> Stepped:
    if command.has_run:
        return replace(action, undo_id=command.undo_id), []
    return (replace(action, undo_id=None) if action.undo_id == command.undo_id else action), []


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
        found_instead = drift(action.terms, command.draft) if code is Code.STATE_CHANGED else []
        return end(action, state, code, now, error=error, drift=found_instead)
    return intend(action, command.lease_until, now)


def finish(action: Action, command: commands.Finish, now: datetime) -> Stepped:
    outcome = command.outcome
    if action.has_happened and action.resends and (outcome.erred or not outcome.returned):
        outcome = commands.Outcome(State.EXECUTED, result=action.result, is_unconfirmed=True)
    elif outcome.state is State.FAILED and action.has_happened:
        outcome = commands.Outcome(State.EXECUTED, result=action.result, error=_CONTRADICTED)
    elif action.resends and (outcome.state is State.FAILED or outcome.erred):
        # That a repeat was refused says nothing of the first attempt.
        outcome = lost(action, f"Sending it again did not work. {outcome.error}")
        action = replace(action, no_resend=True)
    if outcome.may_double:
        action = _doubted(action, now + ERROR_HOLDS)
    is_in_doubt = outcome.code is Code.RESULT_UNKNOWN or outcome.is_unconfirmed
    finished, events = end(
        action,
        outcome.state,
        outcome.code,
        now,
        result=outcome.result,
        evidence=outcome.evidence,
        erred=outcome.erred,
        may_double=outcome.may_double,
        finished_at=now,
        error=outcome.error,
        diagnosis=outcome.diagnosis,
        forget_at=command.forget_at,
        doubt=begin_doubt(action, now, outcome.is_unconfirmed) if is_in_doubt else None,
    )
    if outcome.state is State.COMPLETED:
        events.insert(0, Event("external_state_verified"))
    if outcome.returned:
        events.insert(0, Event("read_returned" if action.is_read else "write_returned"))
    return finished, events


def hear_from(action: Action, attempt: int, now: datetime) -> Action:
    """Whatever an attempt says at its end, and whatever has happened since, it has stopped."""
    left = tuple(one for one in action.stragglers if one.attempt != attempt)
    return (
        action if left == action.stragglers else replace(action, stragglers=left, finished_at=now)
    )


def finish_late(action: Action, command: commands.Finish, now: datetime) -> Stepped:
    """The attempt answered after it was given up for lost. Nobody knows better than it does."""
    if not action.unanswered:
        return action, []
    if action.code is Code.VERIFICATION_FAILED and not command.outcome.returned:
        # The target shows the wrong effect, and that is still for a person.
        return replace(action, lease_until=None, unanswered=False), []
    finished, events = finish(action, command, now)
    return finished, [Event("late_answer", data={"returned": command.outcome.returned}), *events]


def contradict(action: Action, command: commands.Finish, now: datetime) -> Stepped:
    """An attempt answers after the action has moved on. If it returned, nothing may run again."""
    outcome = command.outcome
    if action.state is State.COMPLETED and action.lease_until and command.attempt == action.attempt:
        action = replace(action, lease_until=None)
    if action.is_read or not outcome.returned:
        return action, []
    late = Event("late_answer", data={"attempt": command.attempt, "returned": True})
    if action.state in HAS_RUN:
        is_news = action.result is None and outcome.result is not None
        return (replace(action, result=outcome.result), [late]) if is_news else (action, [])
    is_under_way = action.state in (State.EXECUTING, State.UNKNOWN)
    if is_under_way and outcome.erred:  # which shows nothing either way
        return action, [late]
    if is_under_way and (action.lease_until or not action.resends):  # and it ends by itself
        return replace(action, has_happened=True, result=outcome.result), [late]
    executed, events = end(
        action,
        State.EXECUTED,
        None,
        now,
        result=outcome.result,
        erred=outcome.erred,
        error=None if is_under_way else _CONTRADICTED,
        doubt=begin_doubt(action, now, has_returned=True) if is_under_way else None,
    )
    return executed, [late, *events]


def time_out(action: Action, command: commands.TimeOut, now: datetime) -> Stepped:
    # The lease goes on for as long as the tool does.
    return _lose(action, TIMED_OUT, action.lease_until, now)


def reap(action: Action, command: commands.Sweep, now: datetime) -> Stepped:
    if action.lease_until is None or action.lease_until > now:
        return action, []
    if action.state is State.UNKNOWN:
        return replace(action, lease_until=None), []
    lapsed = "Its agent claimed it, and has not said what came of it."
    stopped = "The gateway stopped while the tool was running."
    return _lose(action, lapsed if action.terms.by_agent else stopped, None, now)


def forget(action: Action, command: commands.Sweep, now: datetime) -> Stepped:
    if action.lease_until and action.lease_until <= now:  # its tool was still running
        return replace(action, lease_until=None), []
    if action.forget_at is None or action.forget_at > now:
        return action, []
    return replace(action, result=None, evidence=None, forget_at=None), []


def lost(action: Action, error: str) -> commands.Outcome:
    """The outcome of an attempt that gave no answer. A read has no effect to be in doubt of."""
    if action.is_read:
        return commands.Outcome(State.FAILED, Code.EXECUTION_REFUSED, error=error)
    return commands.Outcome(State.UNKNOWN, Code.RESULT_UNKNOWN, error=error)


def _lose(action: Action, error: str, lease_until: datetime | None, now: datetime) -> Stepped:
    outcome = lost(action, error)
    if action.is_read:
        return end(action, outcome.state, outcome.code, now, error=error)
    return end(
        action,
        outcome.state,
        outcome.code,
        now,
        error=error,
        lease_until=lease_until,
        unanswered=True,
        stragglers=(*action.stragglers, Straggler(action.attempt, action.node, now)),
        doubt=begin_doubt(action, now),
    )
