"""What a model is told over MCP, beyond `telling`: here it has a tool to wait with."""

import json

from draftgate.core.policy import REPEAT_RULE
from draftgate.names import CANCEL, PREVIEW, WAIT
from draftgate.states import State
from draftgate.telling import reference, status, when
from draftgate.views import ActionView

INSTRUCTIONS = (
    "These tools are behind draftgate, an approval gateway. Call them as usual. A call that needs "
    f"a person's approval may answer PENDING: give the user its link, then call {WAIT} until it "
    "is decided. You cannot approve anything yourself. Never get around a pending or rejected "
    f"call by other means. {PREVIEW} shows what a call would do, and {CANCEL} withdraws one."
)
_REPEAT = (
    " It is a likely duplicate: an identical call recently had an unknown outcome or answered "
    "with an error, and may have had its effect."
)


def in_progress(action: ActionView) -> str:
    wait = how_to_wait(action)
    then = (
        "a person does it by hand"
        if action.by_hand
        else "it runs once, by itself, even if you have stopped waiting"
    )
    if action.state is not State.PENDING:
        return (
            f"IN PROGRESS: {action.tool} is allowed, and has not finished.\n"
            f"Status: {status(action)}\n"
            f"{reference(action)}\n"
            f"Next: {wait} to get its result. Do not do it another way."
        )
    return (
        f"PENDING: {action.tool} is waiting for a person's approval. It has not run, and it has "
        f"not failed.{_undoing(action)}{_REPEAT if REPEAT_RULE in action.rules else ''}\n"
        f"{reference(action)}\n"
        f"Next: tell the user to open the link and decide. Then {wait}, and again for as long as "
        f"it is pending. Once approved {then}. "
        f"Do not open the link yourself, and do not do it another way. It expires at "
        f"{when(action.expires_at)}."
    )


def joined(action: ActionView) -> str:
    return (
        f"draftgate: this is the outcome of action {action.id}, which an identical call began at "
        f"{when(action.created_at)}. Nothing was run again for this call. Repeat it only if you "
        "want a new action."
    )


def already_done(action: ActionView) -> str:
    erred = " It answered with an error." if action.erred else ""
    return (
        f"ALREADY DONE: an identical {action.tool} call, made at {when(action.created_at)}, has "
        f"run.{erred} Nothing was run again just now, and the target may have changed since.\n"
        f"{reference(action)}\n"
        f"Next: {how_to_wait(action)} to get that result. Only if you want it done a second "
        "time, make this call again after that."
    )


def _undoing(action: ActionView) -> str:
    if action.effect == "read":
        return ""
    return f" Once it has run, {'a person can' if action.undoable else 'draftgate cannot'} undo it."


def how_to_wait(action: ActionView) -> str:
    return f"call {WAIT} with {json.dumps({'action_id': action.id})}"
