"""A whole action, laid out for the person who decides.

What will run comes last, where no length of other text can push it away from the question.
"""

from collections.abc import Iterator

from draftgate.canonical import same
from draftgate.cli.layout import print_fields
from draftgate.display import moment
from draftgate.sheet import after_last, drift_of, shown_as_changes
from draftgate.sheet.essentials import essentials, link, needs, rationale, warnings
from draftgate.sheet.lines import Fields, as_json, change_lines, member_lines, value_lines
from draftgate.sheet.story import result_lines
from draftgate.states import State
from draftgate.views import ActionView


def print_action(action: ActionView, *, stderr: bool = False) -> None:
    print_fields(_fields(action), digest=action.digest, stderr=stderr)


def standing(action: ActionView) -> str:
    remarks: list[str] = [action.code] if action.code else []
    if action.outdated:
        remarks.append(f"out of date: {action.outdated}")
    if action.erred:
        remarks.append("the tool answered with an error")
    if action.next_check_at:
        remarks.append("the gateway is still checking")
    elif action.state is State.UNKNOWN:
        remarks.append("a person must resolve it")
    if action.erased_at:
        remarks.append(f"erased {moment(action.erased_at)}")
    if action.paused:
        remarks.append("writes are paused")
    if action.state is State.APPROVED and action.by_hand:
        remarks.append("a person must do it by hand")
    if action.state is State.APPROVED and action.runs_at:
        remarks.append(f"not before {moment(action.runs_at)}")
    return f"{action.state} ({'; '.join(remarks)})" if remarks else action.state


def _fields(action: ActionView) -> Fields:
    repeated, drift = shown_as_changes(action), drift_of(action)
    is_as_sent = bool(action.input) and same(action.input, action.params)
    input = ["the same as the parameters"] if is_as_sent else member_lines(action.input, repeated)
    # No agent had a part in an undo: its input is the gateway's record of the original call.
    given = "Original" if action.undoes else "Input"
    return {
        "Action": [action.id],
        "Inbox": [action.url],
        "State": [standing(action), "The rejection was lifted." if action.reopened else None],
        "Next check": [moment(action.next_check_at) if action.next_check_at else None],
        "Error": [action.error, action.diagnosis],
        "Attempt": [str(action.attempt) if action.attempt else None],
        "Blocked by": [action.blocked_by],
        "Replaced by": link(action, action.replaced_by),
        "Replaces": link(action, action.replaces),
        "Tenant": [action.tenant],
        "Run": [action.run_id],
        "Call": [action.call_id],
        "Proposed": [moment(action.created_at)],
        "Expires": [moment(action.expires_at)],
        "Execution": [f"{action.execute}, {action.maximum_uses} use, key {action.idempotency_key}"],
        "Policy": [action.policy_version],
        "Rules": action.rules,
        "Over budget": action.over_budget,
        "Needs": _requirements(action),
        "Grant": [action.grant_id and f"{action.grant_id}, made by {action.granted_by}"],
        "Break-glass": _break_glass(action),
        "Votes": (
            f"{vote.by}: {vote.decision}, {moment(vote.at)}"
            + (f": {vote.note}" if vote.note else "")
            for vote in action.approvals
        ),
        "Notes": (
            f"{note.by}: {note.verb}, {moment(note.at)}" + (f": {note.text}" if note.text else "")
            for note in action.notes
        ),
        **rationale(action),
        given: input,
        "Facts": member_lines(action.facts),
        "Must hold": member_lines(after_last(action.observed)),
        "Changed": drift.changed,
        "Now instead": change_lines(drift.values),
        **essentials(action),
        "Result": result_lines(action),
        "Evidence": [None if action.evidence is None else as_json(action.evidence)],
        "Warning": warnings(action),
    }


def _requirements(action: ActionView) -> Iterator[str]:
    for need in action.required:
        yield needs(need)
        terms = {
            "an approver may lower": need.may_lower,
            "an approver may edit": need.may_edit,
            "changed too much to count": need.authors,
            "roles that may break the glass": need.break_glass,
        }
        yield from (f"  {term}: {', '.join(names)}" for term, names in terms.items() if names)


def _break_glass(action: ActionView) -> Iterator[str]:
    if glass := action.break_glass:
        yield f"{glass.by} skipped the approvers, {moment(glass.at)}"
        yield from value_lines("reason", glass.reason)
        due = f"open, due {moment(glass.review_by)}"
        yield f"review: {f'closed by {glass.closed_by}' if glass.closed_by else due}"
