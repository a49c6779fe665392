"""Values as lines of plain text. Nothing is rounded or cut."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from draftgate.diffs import Diff, diff_changes
from draftgate.display import has_lines, visible
from draftgate.languages import gettext as _

Tone = Literal["same", "removed", "added", "heading", "alarm"]

_SIGNS = {"same": " ", "removed": "-", "added": "+"}
_LINE = re.compile("^.*", re.MULTILINE)


class Line(NamedTuple):
    text: str
    """Already safe to show as plain text."""
    gutter: str = ""
    wrapped_gutter: str = ""
    """What starts its further rows, so that their text cannot pose as a line of its own."""
    tone: Tone = "same"

    def __str__(self) -> str:
        return self.gutter + self.text


class Section(NamedTuple):
    label: str
    lines: list[Line]


Fields = Mapping[str, Iterable[str | Line | None]]
"""Each label's lines. A string is not yet safe to show."""
Take = Callable[[Iterator[Line]], list[Line]]
"""Collects a label's lines. Those that it does not ask for are never made."""


def sections(fields: Fields, take: Take = list) -> Iterator[Section]:
    """A label that has no lines is left out."""
    for label, given in fields.items():
        safe = (Line(visible(one)) if isinstance(one, str) else one for one in given if one)
        if lines := take(safe):
            yield Section(label, lines)


def edit_lines(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str | Line]:
    """Each value, before and after. One that is left out is not null."""
    added, removed = _("added"), _("removed")
    for name in sorted(before.keys() | after.keys()):
        if name not in before:
            yield from value_lines(f"{spelled_name(name)} {added}", after[name])
        elif name not in after:
            yield from value_lines(f"{spelled_name(name)} {removed}", before[name])
        else:
            yield from change_lines([{"field": name, "before": before[name], "after": after[name]}])


def change_lines(changes: Sequence[Mapping[str, Any]], are_drafted: bool = False) -> Iterator[Line]:
    """In a draft's changes, what was null before is new."""
    for change, diff in zip(changes, diff_changes(changes), strict=True):
        name = spelled_name(change["field"])
        if diff:
            yield Line(f"{visible(name)}: -{diff.removed:,} +{diff.added:,}", "", "… ", "heading")
            yield from _diff(diff)
        else:
            is_new = are_drafted and change["before"] is None
            both = {"before": _("before"), "after": _("after")}
            for side, word in ({"after": _("new")} if is_new else both).items():
                for line in value_lines(f"{name} {word}", change[side]):
                    yield Line(visible(line), "", "… ")


def _diff(diff: Diff) -> Iterator[Line]:
    """Content stands only to the right of the bar. Brackets mark it even without colour."""
    digits = max((len(str(row.number)) for row in diff.rows if row.number), default=0)
    indent = " " * digits
    for note in diff.notes:
        yield Line(note, "  ", "  ")
    for kind, number, pieces in diff.rows:
        text = "".join(f"⟦{text}⟧" if mark == "marked" else text for mark, text in pieces)
        if kind == "remark":
            yield Line(text, f"  {indent} ⋯ ", f"  {indent} ⋯ ")
            continue
        sign = _SIGNS[kind]
        gutter = f"{sign} {number:>{digits}} │ "
        for line in _split(text):
            yield Line(line, gutter, f"  {indent} ┆ ", kind)
            gutter = f"{sign} {indent} │ "


def member_lines(
    members: Mapping[str, Any] | None, repeated: Mapping[str, str] | None = None
) -> Iterator[str]:
    for name, value in (members or {}).items():
        if repeated and isinstance(value, str) and value in repeated:
            words = _("the new text of %(field)s, as under Changes")
            yield f"{spelled_name(name)}: {words % {'field': spelled_name(repeated[value])}}"
        else:
            yield from value_lines(spelled_name(name), value)


def spelled_name(name: str) -> str:
    return name if name.isidentifier() else as_json(name)


def value_lines(name: str, value: Any) -> Iterator[str]:
    """As JSON, so that "5000" is not 5000, except that a text of several lines is quoted."""
    if not has_lines(value):
        yield f"{name}: {as_json(value)}"
    elif isinstance(value, str):
        yield from quoted_lines(name, value)
    else:
        yield f"{name}:"
        if isinstance(value, dict):
            yield from (f"  {line}" for line in member_lines(value))
        else:
            for index, item in enumerate(value):
                yield from (f"  {line}" for line in value_lines(f"[{index}]", item))


def quoted_lines(name: str, text: str) -> Iterator[str]:
    yield f"{name}:"
    yield from (f"  > {line}" for line in _split(text))


def _split(text: str) -> Iterator[str]:
    """At each newline, one line at a time."""
    return (line[0] for line in _LINE.finditer(text))


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
