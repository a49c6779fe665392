"""A whole action, laid out for the person who decides. Nothing is rounded or cut.

Only labels start at the margin, so an agent's text cannot pose as another field. What will run
comes last, where no length of other text can push it away from the question.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import chop_cells
from rich.console import Console
from rich.style import Style

from draftgate.canonical import same
from draftgate.cli.output import moment
from draftgate.diffs import Diff, diff_changes, repeated_texts
from draftgate.display import has_lines, result_parts, visible
from draftgate.states import State
from draftgate.views import ActionView, RequirementView

_MARGIN = 13
_BOLD, _ALARM = Style(bold=True), Style(bold=True, color="yellow")
_SIGNS = {"same": " ", "removed": "-", "added": "+"}
_STYLES = {"removed": Style(color="red"), "added": Style(color="green")}


class _Line(NamedTuple):
    text: str
    """Already safe to show."""
    gutter: str = ""
    wrapped_gutter: str = ""
    """What starts its further rows, so that their text cannot pose as a line of its own."""
    style: Style | None = None


def print_action(action: ActionView, *, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    width = console.width - _MARGIN if console.is_terminal else None
    has_styles, has_color = console.color_system is not None, not console.no_color

    def styled(text: str, style: Style | None) -> str:
        if not (style and has_styles):
            return text
        return (style if has_color else style.without_color).render(text)

    # Written directly, for Rich's own printing takes many seconds over a large file.
    for label, lines in _fields(action).items():
        margin = styled(label.ljust(_MARGIN), _BOLD)
        for given in filter(None, lines):
            line = _Line(visible(given)) if isinstance(given, str) else given
            for row in _wrapped(line, width):
                console.file.write(f"{margin}{styled(row, line.style)}\n")
                margin = " " * _MARGIN
    print(styled("Digest ", _BOLD) + visible(action.digest), file=console.file, flush=True)


def _wrapped(line: _Line, width: int | None) -> list[str]:
    """Left to the terminal, a long line would wrap to the margin."""
    if width is None:
        return [line.gutter + line.text]
    first, *rest = chop_cells(line.text, max(width - len(line.wrapped_gutter), 10)) or [""]
    return [line.gutter + first, *(line.wrapped_gutter + piece for piece in rest)]


def standing(action: ActionView) -> str:
    remarks: list[str] = [action.code] if action.code else []
    if action.erred:
        remarks.append("the tool answered with an error")
    if action.next_check_at:
        remarks.append("the gateway is still checking")
    elif action.state is State.UNKNOWN:
        remarks.append("a person must resolve it")
    return f"{action.state} ({'; '.join(remarks)})" if remarks else action.state


def needs(need: RequirementView) -> str:
    others = ", not counted for another rule" if need.distinct else ""
    votes = f" ({', '.join(need.votes)})" if need.votes else ""
    return (
        f"{need.rule}: {len(need.votes)} of {need.quorum} "
        f"from {' or '.join(need.roles)}{others}{votes}"
    )


def _fields(action: ActionView) -> dict[str, Iterable[str | _Line | None]]:
    repeated = repeated_texts(action.changes or ())
    is_as_sent = bool(action.input) and same(action.input, action.params)
    input = ["the same as the parameters"] if is_as_sent else _members(action.input, repeated)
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
        "Tenant": [action.tenant],
        "Run": [action.run_id],
        "Call": [action.call_id],
        "Proposed": [moment(action.created_at)],
        "Expires": [moment(action.expires_at)],
        "Execution": [f"{action.execute}, {action.maximum_uses} use, key {action.idempotency_key}"],
        "Policy": [action.policy_version],
        "Rules": action.rules,
        "Needs": map(needs, action.required),
        "Votes": (
            f"{vote.by}: {vote.decision}, {moment(vote.at)}"
            + (f": {vote.note}" if vote.note else "")
            for vote in action.approvals
        ),
        "Notes": (
            f"{note.by}: {note.verb}, {moment(note.at)}: {note.text}" for note in action.notes
        ),
        says: _value(whose, action.rationale) if action.rationale else (),
        given: input,
        "Facts": _members(action.facts),
        "Must hold": _members(action.observed),
        "Changes": _changes(action.changes or ()),
        "Requester": [action.requester],
        "Agent": [action.agent],
        "Tool": [f"{action.tool}, version {action.tool_version}"],
        "Upstream": [action.upstream],
        "Risk": [f"{action.risk}, {action.effect}"],
        "Undo": _undo(action),
        "Undoes": _link(action, action.undoes),
        "Affected": [action.affected],
        "Worst case": [action.worst_case],
        "Never": action.never,
        "Scope": action.scope or (),
        "Sends to": action.sends_to or (),
        "Summary": [action.summary],
        "Parameters": _members(action.params, repeated),
        "Result": _result(action),
        "Evidence": [None if action.evidence is None else _json(action.evidence)],
        "Warning": _warnings(action),
    }


def _undo(action: ActionView) -> list[str]:
    if action.undo_id:
        return ["was requested as", *_link(action, action.undo_id)]
    if action.effect == "read":
        return []
    return ["can be undone once it has run" if action.undoable else "cannot be undone here"]


def _link(action: ActionView, other_id: str | None) -> list[str]:
    return [other_id, action.url.removesuffix(action.id) + other_id] if other_id else []


def _warnings(action: ActionView) -> Iterator[_Line]:
    if action.repeats:
        words = (
            "Likely duplicate. An identical action recently had an unknown outcome or answered "
            "with an error. This one could do it twice. See:"
        )
        yield _Line(words, style=_ALARM)
        yield from (_Line(visible(line)) for line in _link(action, action.repeats))
    if action.erred:
        yield _Line(visible(action.error or ""), style=_ALARM)


def _result(action: ActionView) -> Iterator[str]:
    for label, value, is_text in result_parts(action):
        if is_text:
            yield from _quoted(label.lower(), value)
        else:
            yield from _value(label.lower(), value) if action.upstream else [_json(value)]


def _changes(changes: Sequence[Mapping[str, Any]]) -> Iterator[_Line]:
    for change, diff in zip(changes, diff_changes(changes), strict=True):
        name = _key(change["field"])
        if diff:
            yield _Line(f"{visible(name)}: -{diff.removed:,} +{diff.added:,}", "", "… ", _BOLD)
            yield from _diff(diff)
        else:
            for side in ("before", "after"):
                for line in _value(f"{name} {side}", change[side]):
                    yield _Line(visible(line), "", "… ")


def _diff(diff: Diff) -> Iterator[_Line]:
    """Content stands only to the right of the bar. Brackets mark it even without colour."""
    digits = max((len(str(row.number)) for row in diff.rows if row.number), default=0)
    indent = " " * digits
    for note in diff.notes:
        yield _Line(note, "  ", "  ")
    for kind, number, pieces in diff.rows:
        text = "".join(f"⟦{text}⟧" if mark == "marked" else text for mark, text in pieces)
        if kind == "remark":
            yield _Line(text, f"  {indent} ⋯ ", f"  {indent} ⋯ ")
            continue
        sign, style = _SIGNS[kind], _STYLES.get(kind)
        gutter = f"{sign} {number:>{digits}} │ "
        for line in text.split("\n"):
            yield _Line(line, gutter, f"  {indent} ┆ ", style)
            gutter = f"{sign} {indent} │ "


def _members(
    members: Mapping[str, Any] | None, repeated: Mapping[str, str] | None = None
) -> Iterator[str]:
    for name, value in (members or {}).items():
        if repeated and isinstance(value, str) and value in repeated:
            yield f"{_key(name)}: the new text of {_key(repeated[value])}, as under Changes"
        else:
            yield from _value(_key(name), value)


def _key(name: str) -> str:
    return name if name.isidentifier() else _json(name)


def _value(name: str, value: Any) -> Iterator[str]:
    """As JSON, so that "5000" is not 5000, except that a text of several lines is quoted."""
    if not has_lines(value):
        yield f"{name}: {_json(value)}"
    elif isinstance(value, str):
        yield from _quoted(name, value)
    else:
        yield f"{name}:"
        if isinstance(value, dict):
            yield from (f"  {line}" for line in _members(value))
        else:
            for index, item in enumerate(value):
                yield from (f"  {line}" for line in _value(f"[{index}]", item))


def _quoted(name: str, text: str) -> Iterator[str]:
    yield f"{name}:"
    yield from (f"  > {line}" for line in text.split("\n"))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
