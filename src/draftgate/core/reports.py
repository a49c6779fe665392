"""The steps for what workers and the sweeper report of an action."""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from draftgate.core import authority, commands
from draftgate.core.action import ERROR_HOLDS, Action, Event, Straggler
from draftgate.core.recheck import drift, objection
from draftgate.core.steps import IDLE, Stepped, begin_doubt, doubted, end, intend
from draftgate.states import HAS_RUN, Code, State

TIMED_OUT = "The tool did not answer in time."
_CONTRADICTED = "The tool returned after the action was resolved as not having happened."
_LONGEST_BACK_OFF = 60  # seconds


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
        action = doubted(action, now + ERROR_HOLDS)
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
        action = doubted(action, now + ERROR_HOLDS)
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
