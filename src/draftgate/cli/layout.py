"""Labelled values in a terminal. Nothing is rounded or cut.

Only labels start at the margin, so text from outside cannot pose as another field.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import chop_cells
from rich.console import Console
from rich.style import Style

from draftgate.diffs import Diff, diff_changes
from draftgate.display import has_lines, visible

_MARGIN = 13
_BOLD, ALARM = Style(bold=True), Style(bold=True, color="yellow")
_SIGNS = {"same": " ", "removed": "-", "added": "+"}
_STYLES = {"removed": Style(color="red"), "added": Style(color="green")}


class Line(NamedTuple):
    text: str
    """Already safe to show."""
    gutter: str = ""
    wrapped_gutter: str = ""
    """What starts its further rows, so that their text cannot pose as a line of its own."""
    style: Style | None = None


Fields = Mapping[str, Iterable[str | Line | None]]
"""Each label's lines. A label that has none is left out."""


def print_fields(fields: Fields, *, digest: str | None = None, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    width = console.width - _MARGIN if console.is_terminal else None
    has_styles, has_color = console.color_system is not None, not console.no_color

    def styled(text: str, style: Style | None) -> str:
        if not (style and has_styles):
            return text
        return (style if has_color else style.without_color).render(text)

    # Written directly, for Rich's own printing takes many seconds over a large file.
    for label, lines in fields.items():
        margin = styled(label.ljust(_MARGIN), _BOLD)
        for given in filter(None, lines):
            line = Line(visible(given)) if isinstance(given, str) else given
            for row in _wrapped(line, width):
                console.file.write(f"{margin}{styled(row, line.style)}\n")
                margin = " " * _MARGIN
    if digest:  # never wrapped, for it is to be copied
        print(styled("Digest ", _BOLD) + visible(digest), file=console.file)
    console.file.flush()


def _wrapped(line: Line, width: int | None) -> list[str]:
    """Left to the terminal, a long line would wrap to the margin."""
    if width is None:
        return [line.gutter + line.text]
    first, *rest = chop_cells(line.text, max(width - len(line.wrapped_gutter), 10)) or [""]
    return [line.gutter + first, *(line.wrapped_gutter + piece for piece in rest)]


def edit_lines(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str | Line]:
    """Each value, before and after. One that is left out is not null."""
    for name in sorted(before.keys() | after.keys()):
        if name not in before:
            yield from value_lines(f"{spelled_name(name)} added", after[name])
        elif name not in after:
            yield from value_lines(f"{spelled_name(name)} removed", before[name])
        else:
            yield from change_lines([{"field": name, "before": before[name], "after": after[name]}])


def change_lines(changes: Sequence[Mapping[str, Any]]) -> Iterator[Line]:
    for change, diff in zip(changes, diff_changes(changes), strict=True):
        name = spelled_name(change["field"])
        if diff:
            yield Line(f"{visible(name)}: -{diff.removed:,} +{diff.added:,}", "", "… ", _BOLD)
            yield from _diff(diff)
        else:
            for side in ("before", "after"):
                for line in value_lines(f"{name} {side}", change[side]):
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
        sign, style = _SIGNS[kind], _STYLES.get(kind)
        gutter = f"{sign} {number:>{digits}} │ "
        for line in text.split("\n"):
            yield Line(line, gutter, f"  {indent} ┆ ", style)
            gutter = f"{sign} {indent} │ "


def member_lines(
    members: Mapping[str, Any] | None, repeated: Mapping[str, str] | None = None
) -> Iterator[str]:
    for name, value in (members or {}).items():
        if repeated and isinstance(value, str) and value in repeated:
            field = spelled_name(repeated[value])
            yield f"{spelled_name(name)}: the new text of {field}, as under Changes"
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
    yield from (f"  > {line}" for line in text.split("\n"))


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
