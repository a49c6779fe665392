"""A whole action, laid out for the person who decides.

What will run comes last, where no length of other text can push it away from the question.
"""

from collections.abc import Iterator

from draftgate.canonical import same
from draftgate.cli.layout import (
    ALARM,
    Fields,
    Line,
    as_json,
    change_lines,
    edit_lines,
    member_lines,
    print_fields,
    quoted_lines,
    value_lines,
)
from draftgate.cli.output import moment
from draftgate.diffs import repeated_texts
from draftgate.display import result_parts, visible
from draftgate.states import State
from draftgate.views import ActionView, RequirementView

_BY_HAND = "The gateway never runs this. Once it is approved, do it and run `draftgate mark-done`."


def print_action(action: ActionView, *, stderr: bool = False) -> None:
    print_fields(_fields(action), digest=action.digest, stderr=stderr)


def standing(action: ActionView) -> str:
    remarks: list[str] = [action.code] if action.code else []
    if action.erred:
        remarks.append("the tool answered with an error")
    if action.next_check_at:
        remarks.append("the gateway is still checking")
    elif action.state is State.UNKNOWN:
        remarks.append("a person must resolve it")
    if action.paused:
        remarks.append("writes are paused")
    if action.state is State.APPROVED and action.by_hand:
        remarks.append("a person must do it by hand")
    if action.state is State.APPROVED and action.runs_at:
        remarks.append(f"not before {moment(action.runs_at)}")
    return f"{action.state} ({'; '.join(remarks)})" if remarks else action.state


def needs(need: RequirementView) -> str:
    others = ", not counted for another rule" if need.distinct else ""
    votes = f" ({', '.join(need.votes)})" if need.votes else ""
    return (
        f"{need.rule}: {len(need.votes)} of {need.quorum} "
        f"from {' or '.join(need.roles)}{others}{votes}"
    )


def _fields(action: ActionView) -> Fields:
    repeated = repeated_texts(action.changes or ())
    is_as_sent = bool(action.input) and same(action.input, action.params)
    input = ["the same as the parameters"] if is_as_sent else member_lines(action.input, repeated)
    # No agent had a part in an undo: its input is the gateway's record of the original call.
    says, given = ("Reason", "Original") if action.undoes else ("Agent says", "Input")
    whose = "note" if action.undoes else "unverified"
    return {
        "Action": [action.id],
        "Inbox": [action.url],
        "State": [standing(action), "The rejection was lifted." if action.reopened else None],
        "Next check": [moment(action.next_check_at) if action.next_check_at else None],
        "Error": [action.error, action.diagnosis],
        "Attempt": [str(action.attempt) if action.attempt else None],
        "Blocked by": [action.blocked_by],
        "Replaced by": _link(action, action.replaced_by),
        "Replaces": _link(action, action.replaces),
        "Tenant": [action.tenant],
        "Run": [action.run_id],
        "Call": [action.call_id],
        "Proposed": [moment(action.created_at)],
        "Expires": [moment(action.expires_at)],
        "Cooling-off": [f"until {moment(action.runs_at)}" if action.runs_at else None],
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
            f"{note.by}: {note.verb}, {moment(note.at)}: {note.text}" for note in action.notes
        ),
        says: value_lines(whose, action.rationale) if action.rationale else (),
        given: input,
        "Facts": member_lines(action.facts),
        "Must hold": member_lines(action.observed),
        "Changes": change_lines(action.changes or ()),
        "Amended": _amendment(action),
        "Requester": [action.requester],
        "Agent": [action.agent],
        "Tool": [f"{action.tool}, version {action.tool_version}"],
        "Upstream": [action.upstream],
        "Risk": [f"{action.risk}, {action.effect}"],
        "By hand": [_BY_HAND if action.by_hand else None],
        "Undo": _undo(action),
        "Undoes": _link(action, action.undoes),
        "Affected": [action.affected],
        "Worst case": [action.worst_case],
        "Never": action.never,
        "Scope": action.scope or (),
        "Sends to": action.sends_to or (),
        "Summary": [action.summary],
        "Parameters": member_lines(action.params, repeated),
        "Masked": action.masked,
        "Result": _result(action),
        "Evidence": [None if action.evidence is None else as_json(action.evidence)],
        "Warning": _warnings(action),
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


def _amendment(action: ActionView) -> Iterator[str | Line]:
    if amendment := action.amendment:
        yield f"by {', '.join(amendment.by)}"
        yield from edit_lines(amendment.before, amendment.after)


def _undo(action: ActionView) -> list[str]:
    if action.undo_id:
        return ["was requested as", *_link(action, action.undo_id)]
    if action.effect == "read":
        return []
    return ["can be undone once it has run" if action.undoable else "cannot be undone here"]


def _link(action: ActionView, other_id: str | None) -> list[str]:
    return [other_id, action.url.removesuffix(action.id) + other_id] if other_id else []


def _warnings(action: ActionView) -> Iterator[Line]:
    if action.repeats:
        words = (
            "Likely duplicate. An identical action recently had an unknown outcome or answered "
            "with an error. This one could do it twice. See:"
        )
        yield Line(words, style=ALARM)
        yield from (Line(visible(line)) for line in _link(action, action.repeats))
    if action.must_reveal and action.state is State.PENDING:
        words = f"A sensitive value also masks {', '.join(action.must_reveal)}."
        yield Line(visible(f"{words} To approve, reveal it in the inbox."), style=ALARM)
    if action.erred:
        yield Line(visible(action.error or ""), style=ALARM)


def _result(action: ActionView) -> Iterator[str]:
    for label, value, is_text in result_parts(action):
        if is_text:
            yield from quoted_lines(label.lower(), value)
        else:
            yield from value_lines(label.lower(), value) if action.upstream else [as_json(value)]
