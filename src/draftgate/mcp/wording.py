"""What a model is told about an action, in words that say what to do next."""

import json
from datetime import UTC, datetime

from draftgate.core.policy import REPEAT_RULE
from draftgate.errors import Problem
from draftgate.names import CANCEL, PREVIEW, WAIT
from draftgate.states import Code, State
from draftgate.views import ActionView, AmendmentView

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


def status(action: ActionView) -> str:
    """One line, for a client to show while it waits."""
    if action.state is State.PENDING:
        return f"Waiting for approval at {action.url}"
    if action.by_hand:
        return f"Waiting for a person to do it by hand, at {action.url}"
    if action.paused:
        return "Waiting for an admin to resume writes"
    if action.runs_at and action.state is State.APPROVED:
        return f"Cooling off until {_when(action.runs_at)}"
    if action.blocked_by:
        return f"Waiting for action {action.blocked_by}, which touches the same thing"
    if action.next_check_at:
        return "Checking the target for its effect"
    return action.error or "Running"


def in_progress(action: ActionView) -> str:
    wait = _wait(action)
    then = (
        "a person does it by hand"
        if action.by_hand
        else "it runs once, by itself, even if you have stopped waiting"
    )
    if action.state is not State.PENDING:
        return (
            f"IN PROGRESS: {action.tool} is allowed, and has not finished.\n"
            f"Status: {status(action)}\n"
            f"{_reference(action)}\n"
            f"Next: {wait} to get its result. Do not do it another way."
        )
    return (
        f"PENDING: {action.tool} is waiting for a person's approval. It has not run, and it has "
        f"not failed.{_undoing(action)}{_REPEAT if REPEAT_RULE in action.rules else ''}\n"
        f"{_reference(action)}\n"
        f"Next: tell the user to open the link and decide. Then {wait}, and again for as long as "
        f"it is pending. Once approved {then}. "
        f"Do not open the link yourself, and do not do it another way. It expires at "
        f"{_when(action.expires_at)}."
    )


def ended(action: ActionView) -> str:
    """For an action that came to rest with no result to pass on."""
    if action.state is State.UNKNOWN and action.next_check_at:
        return (
            f"UNKNOWN: {action.tool} may or may not have had its effect. The gateway is still "
            f"checking by itself.\n{_reference(action)}\n"
            f"Next: {_wait(action)}, and again for as long as it is checking. Do not repeat the "
            "call, and do not do it another way."
        )
    if action.code is Code.APPROVAL_DENIED:
        told = (
            f"REJECTED: {_rejection(action)} Nothing ran. Do not ask again, and do not do it "
            "another way. Tell the user."
        )
    elif action.code is Code.EXECUTION_REFUSED:
        told = f"FAILED, with no effect: {action.error}"
    elif action.code:
        problem = Problem.for_action(action.id, action.code, action.error)
        told = f"{action.state.upper()}: {problem.detail}"
    elif action.effect == "read":
        told = f"NO RESULT: {action.error or 'It gave none, or that is no longer kept.'}"
    else:
        lacks = action.error or "It was found to have happened, and there is no result."
        told = f"EXECUTED: {action.tool} has run. Do not repeat it. {lacks}"
    return f"{told}\n{_reference(action)}"


def remarks(action: ActionView) -> list[str]:
    """What the outcome of an action that has run would mislead without."""
    said = []
    if action.next_check_at:
        said.append(
            f"draftgate: the target has not confirmed this yet, and the gateway is still checking. "
            f"Do not repeat it. To learn how that ends, {_wait(action)}."
        )
    if action.undo_id:
        said.append(
            f"draftgate: a person has since asked to undo this, as action {action.undo_id}, so its "
            "effect may be gone. Do not repeat it unless the user asks."
        )
    return said


def amended(action: ActionView, amendment: AmendmentView) -> str:
    has_run = action.state in (State.EXECUTED, State.COMPLETED) and not action.erred
    ran = " It has run with theirs, and did not fail." if has_run else ""
    before, after = (
        json.dumps(one, ensure_ascii=False) for one in (amendment.before, amendment.after)
    )
    notes = (note.text for note in action.notes if note.verb == "amend")
    why = "".join(f" Their note: {json.dumps(note, ensure_ascii=False)}." for note in notes)
    return (
        f"AMENDED: a person ({', '.join(amendment.by)}) changed this call from {before} to {after}."
        f"{why} Your values will never run.{ran} "
        "Tell the user. Do not call it again with either, and do not make up the difference. "
        "What follows is about their values."
    )


def joined(action: ActionView) -> str:
    return (
        f"draftgate: this is the outcome of action {action.id}, which an identical call began at "
        f"{_when(action.created_at)}. Nothing was run again for this call. Repeat it only if you "
        "want a new action."
    )


def already_done(action: ActionView) -> str:
    erred = " It answered with an error." if action.erred else ""
    return (
        f"ALREADY DONE: an identical {action.tool} call, made at {_when(action.created_at)}, has "
        f"run.{erred} Nothing was run again just now, and the target may have changed since.\n"
        f"{_reference(action)}\n"
        f"Next: {_wait(action)} if you need that result. If you want it done a second time, make "
        "this call again."
    )


def _undoing(action: ActionView) -> str:
    if action.effect == "read":
        return ""
    return f" Once it has run, {'a person can' if action.undoable else 'draftgate cannot'} undo it."


def _wait(action: ActionView) -> str:
    return f"call {WAIT} with {json.dumps({'action_id': action.id})}"


def _when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _rejection(action: ActionView) -> str:
    vote = next((vote for vote in action.approvals if vote.decision == "reject"), None)
    if vote is None:  # it was an identical action that they rejected
        return f"{action.error}"
    note = f", with the note: {json.dumps(vote.note, ensure_ascii=False)}" if vote.note else ""
    return f"{vote.by} rejected this {action.tool} call{note}."


def _reference(action: ActionView) -> str:
    return f"Action: {action.id}\nLink: {action.url}"
