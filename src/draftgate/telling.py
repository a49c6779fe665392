"""What a model is told about an action, in words that say what to do next.

`then_wait` is how the model can wait for more, if it has a tool for that.
"""

import json
from datetime import UTC, datetime

from draftgate.errors import Problem
from draftgate.states import HAS_RUN, Code, State
from draftgate.views import ActionView, AmendmentView


def has_lost_result(action: ActionView) -> bool:
    """For one that has run: whether its empty result is not the tool's own."""
    is_explained = action.upstream or action.error or action.erased_at or action.effect == "read"
    return action.result is None and bool(is_explained or _is_resolved(action))


def status(action: ActionView) -> str:
    """One line, for a client to show while it waits."""
    if action.state is State.PENDING:
        return f"Waiting for approval at {action.url}"
    if action.by_hand:
        return f"Waiting for a person to do it by hand, at {action.url}"
    if action.paused:
        return "Waiting for an admin to resume writes"
    if action.runs_at and action.state is State.APPROVED:
        return f"Cooling off until {when(action.runs_at)}"
    if action.blocked_by:
        return f"Waiting for action {action.blocked_by}, which touches the same thing"
    if action.next_check_at:
        return "Checking the target for its effect"
    return action.error or "Running"


def ended(action: ActionView, then_wait: str | None = None) -> str:
    """For an action that came to rest with no result to pass on."""
    if action.state is State.UNKNOWN and action.next_check_at:
        first = (
            f"{then_wait}, and again for as long as it is checking"
            if then_wait
            else "tell the user"
        )
        return (
            f"UNKNOWN: {action.tool} may or may not have had its effect. The gateway is still "
            f"checking by itself.\n{reference(action)}\n"
            f"Next: {first}. Do not repeat the call, and do not do it another way."
        )
    if action.code is Code.APPROVAL_DENIED:
        told = (
            f"REJECTED: {_rejection(action)} Nothing ran. Do not ask again, and do not do it "
            "another way. Tell the user."
        )
    elif action.erased_at:
        told = f"ERASED: {erased(action)}"
    elif action.code is Code.EXECUTION_REFUSED:
        told = f"FAILED, with no effect: {action.error}"
    elif action.code:
        why = next((note.text for note in action.notes if note.verb == "cancel"), action.error)
        problem = Problem.for_action(action.id, action.code, why)
        told = f"{action.state.upper()}: {problem.detail}"
    elif action.effect == "read":
        told = f"NO RESULT: {action.error or 'It gave none, or that is no longer kept.'}"
    else:
        lacks = action.error or "It was found to have happened, and there is no result."
        told = f"EXECUTED: {action.tool} has run. Do not repeat it. {lacks}"
    return f"{told}\n{reference(action)}"


def erased(action: ActionView) -> str:
    if action.state not in HAS_RUN:
        fate = f"ended as {action.state}, with no effect, and will never run"
    else:
        fate = f"has run{', and answered with an error' * action.erred}. Do not repeat it"
    return (
        f"This {action.tool} call {fate}. Its content has since been erased, so there is no result "
        "to give, and no values to compare. Nothing ran just now."
    )


def remarks(action: ActionView, then_wait: str | None = None) -> list[str]:
    """What the outcome of an action that has run would mislead without."""
    said = []
    if action.next_check_at:
        learn = f" To learn how that ends, {then_wait}." if then_wait else ""
        said.append(
            "draftgate: the target has not confirmed this yet, and the gateway is still checking. "
            f"Do not repeat it.{learn}"
        )
    if action.undo_id:
        said.append(
            f"draftgate: a person has since asked to undo this, as action {action.undo_id}, so its "
            "effect may be gone. Do not repeat it unless the user asks."
        )
    return said


def amended(action: ActionView, amendment: AmendmentView) -> str:
    has_run = action.state in HAS_RUN and not action.erred
    ran = " It has run with theirs, and did not fail." if has_run else ""
    before, after = (
        json.dumps(one, ensure_ascii=False) for one in (amendment.before, amendment.after)
    )
    change = f"from {before} to {after}" if not action.erased_at else "to other values"
    notes = (note.text for note in action.notes if note.verb == "amend" and note.text)
    why = "".join(f" Their note: {json.dumps(note, ensure_ascii=False)}." for note in notes)
    return (
        f"AMENDED: a person ({', '.join(amendment.by)}) changed this call {change}."
        f"{why} Your values will never run.{ran} "
        "Tell the user. Do not call it again with either, and do not make up the difference. "
        "What follows is about their values."
    )


def reference(action: ActionView) -> str:
    return f"Action: {action.id}\nLink: {action.url}"


def when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _rejection(action: ActionView) -> str:
    vote = next((vote for vote in action.approvals if vote.decision == "reject"), None)
    gone = " Its content has since been erased." if action.erased_at else ""
    if vote is None:  # it was an identical action that they rejected
        return action.error or f"This {action.tool} call was rejected.{gone}"
    note = f", with the note: {json.dumps(vote.note, ensure_ascii=False)}" if vote.note else ""
    return f"{vote.by} rejected this {action.tool} call{note}.{gone}"


def _is_resolved(action: ActionView) -> bool:
    return any(note.verb == "resolve" for note in action.notes)
