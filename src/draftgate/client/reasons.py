"""Why an action has no result."""

from draftgate.errors import AnsweredWithError, ApprovalRequired, NotFinished, Problem
from draftgate.states import State
from draftgate.views import ActionView

_STILL_CHECKING = (
    "The write may or may not have happened, and the gateway is still checking. "
    "Do not repeat it: look at the action again shortly."
)


def reason(action: ActionView) -> Problem:
    """The exception for it, which holds the action."""
    if action.code and action.next_check_at:
        problem = Problem.for_code(action.code)(_STILL_CHECKING, action_id=action.id)
    elif action.code:
        said = [(vote.by, vote.note) for vote in action.approvals if vote.decision == "reject"]
        said += [(note.by, note.text) for note in action.notes if note.verb == "cancel"]
        notes = (f'{by} said: "{text}"' for by, text in said if text)
        problem = Problem.for_action(action.id, action.code, next(notes, action.error))
    elif action.erred:
        problem = AnsweredWithError(action_id=action.id)
    else:
        kind = ApprovalRequired if action.state is State.PENDING else NotFinished
        problem = kind(action_id=action.id)
    problem.action = action
    return problem
