"""An action's changes as HTML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from markupsafe import Markup

from draftgate.canonical import encode
from draftgate.diffs import Diff, Row, diff_changes
from draftgate.display import SPELLED
from draftgate.web.markup import RTL

# Browsers clip a page that is millions of pixels tall, and the buttons would stay in view.
_MOST_LINES = 500_000
_PHONE_COLUMNS = 30
_MOST_HIGHLIGHTS = 5_000
_STRETCH = 200  # lines

_SIGNS = {"same": " ", "removed": "\N{MINUS SIGN}", "added": "+"}
_MARKS = {"removed": "del", "added": "ins"}
# Where a left-to-right mark keeps the numbers that follow in order. An element around the word
# would not do, for a change may begin inside it.
_END_OF_RTL = re.compile(f"[{RTL}](?!(?:[ \u200c\u200d]|</?(?:del|ins)>)*+[{RTL}])")


class Shown(NamedTuple):
    change: Mapping[str, Any]
    diff: Diff | None
    lines: Markup | None
    """None if they are too many for a page."""


class LaidOut(NamedTuple):
    shown: list[Shown]
    is_cut: bool
    """Whether some change's lines are missing. Such a page must not approve."""


def laid_out(changes: Sequence[Mapping[str, Any]]) -> LaidOut:
    shown, room, is_cut, writer = [], _MOST_LINES, False, _Writer()
    for change, diff in zip(changes, diff_changes(changes), strict=True):
        rows = diff.rows if diff else []
        height = sum(map(_height, rows)) if diff else _height_as_values(change)
        if height > room:
            shown.append(Shown(change, diff, None))
            is_cut = True
        else:
            shown.append(Shown(change, diff, writer.lines(rows)))
            room -= height
    return LaidOut(shown, is_cut)


def _height(row: Row) -> int:
    return 1 + sum(text.count("\n") + len(text) // _PHONE_COLUMNS for _, text in row.pieces)


def _stretches(rows: list[Row]) -> Iterator[list[Row]]:
    """A browser lays each out only as it comes into view, so that a long diff opens at once."""
    start = height = 0
    for end, row in enumerate(rows, 1):
        height += _height(row)
        if height >= _STRETCH or end == len(rows):
            yield rows[start:end]
            start, height = end, 0


def _height_as_values(change: Mapping[str, Any]) -> int:
    data = encode(change)
    return data.count(rb"\n") + len(data) // _PHONE_COLUMNS


class _Writer:
    """Writes rows, and stops highlighting spelled characters once a page has enough of them."""

    def __init__(self) -> None:
        self.highlights = _MOST_HIGHLIGHTS

    def lines(self, rows: list[Row]) -> Markup:
        if not rows:
            return Markup()
        width = " wide" if any((row.number or 0) > 9_999 for row in rows) else ""
        parts = (f"<div>{''.join(map(self._row, part))}</div>" for part in _stretches(rows))
        return Markup(f'<div class="lines{width}">{"".join(parts)}</div>')

    def _row(self, row: Row) -> str:
        tags = {"marked": _MARKS.get(row.kind), "skipped": "small"}
        html = "".join(self._piece(text, tags.get(kind)) for kind, text in row.pieces)
        if row.kind == "remark":
            return f"<p>{html}</p>"
        if not html.isascii():
            html = _END_OF_RTL.sub(lambda letter: f"{letter[0]}&lrm;", html)
        gutter = f"<b>{row.number} {_SIGNS[row.kind]}</b>"
        return f'<div class="{row.kind}">{gutter}<code>{html}</code></div>'

    def _piece(self, text: str, tag: str | None) -> str:
        html = escape(text, quote=False)
        if self.highlights and "⟨" in html:
            html, count = SPELLED.subn(r"<mark>\g<0></mark>", html, self.highlights)
            self.highlights -= count
        return f"<{tag}>{html}</{tag}>" if tag else html
