"""Why an action has no result, or none for the values that its caller sent."""

from typing import Any

from draftgate import telling
from draftgate.canonical import encode
from draftgate.errors import (
    Amended,
    AnsweredWithError,
    ApprovalRequired,
    Erased,
    NotFinished,
    Problem,
)
from draftgate.states import ATTEMPTED, HAS_RUN, State
from draftgate.views import ActionView

_STILL_CHECKING = (
    "The write may or may not have happened, and the gateway is still checking. "
    "Do not repeat it: look at the action again shortly."
)
_LONGEST_VALUE = 200  # in a message. The action's `amendment` has the whole


def has_succeeded(action: ActionView) -> bool:
    """An erased one has no result, and nothing shows that it was for the same values."""
    return action.state in HAS_RUN and not (action.erred or action.erased_at)


def reason(action: ActionView) -> Problem:
    """The exception for it, which holds the action."""
    problem = _problem(action)
    if action.replaces:
        problem = type(problem)(f"{_change(action)} {problem.detail}", **problem.extra)
    problem.action = action
    return problem


def amended(action_id: str, latest: ActionView) -> Problem:
    """The exception for an action whose values were changed. It holds the last replacement."""
    fate = "has run with those values" if has_succeeded(latest) else f"is {latest.state}"
    problem = Amended(
        f"{_change(latest)} The replacement, {latest.id}, {fate}. The original will never run: "
        "do not propose it again, or make up the difference.",
        action_id=action_id,
        replaced_by=latest.id,
    )
    problem.action = latest
    return problem


def _problem(action: ActionView) -> Problem:
    if action.erased_at and action.state in ATTEMPTED:
        return Erased(telling.erased(action), action_id=action.id)
    if action.code and action.next_check_at:
        return Problem.for_code(action.code)(_STILL_CHECKING, action_id=action.id)
    if action.code:
        return Problem.for_action(action.id, action.code, _cause(action), action.replaced_by)
    if action.erred:
        return AnsweredWithError(action_id=action.id)
    if action.state is State.PENDING:
        return ApprovalRequired(action_id=action.id)
    hold_up = _hold_up(action)
    return NotFinished(hold_up and f"{hold_up} {NotFinished.advice()}", action_id=action.id)


def _cause(action: ActionView) -> str | None:
    if action.erased_at:
        return action.summary
    if action.by_hand and action.state is State.EXPIRED:
        return "A person was to do this write by hand, and has not marked it done. Ask them first."
    said = [(vote.by, vote.note) for vote in action.approvals if vote.decision == "reject"]
    said += [(note.by, note.text) for note in action.notes if note.verb == "cancel"]
    return next((f'{by} said: "{text}"' for by, text in said if text), action.error)


def _hold_up(action: ActionView) -> str | None:
    if action.by_hand:
        return "The gateway does not run this tool: a person does the write, and marks it done."
    if action.paused:
        return "Writes are paused. It runs if they are resumed before it expires."
    if action.blocked_by:
        return "It waits for another action that touches the same thing."
    if action.runs_at and not action.attempt:
        return f"It has a cooling-off period, until {action.runs_at.isoformat(timespec='seconds')}."
    return None


def _change(action: ActionView) -> str:
    amendment = action.amendment  # an agent gets no part of a denied draft
    if amendment is None or action.erased_at:
        return "A person changed the values."
    before, after = amendment.before, amendment.after
    changes = (
        f"{name} from {_value(before, name)} to {_value(after, name)}"
        for name in sorted(before.keys() | after.keys())
    )
    said = (f' {note.by} said: "{note.text}"' for note in action.notes if note.verb == "amend")
    return f"{' and '.join(amendment.by)} changed {', '.join(changes)}.{''.join(said)}"


def _value(values: dict[str, Any], name: str) -> str:
    text = encode(values[name]).decode() if name in values else "nothing"
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
