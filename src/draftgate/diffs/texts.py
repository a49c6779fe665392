"""Two texts as rows to read. Every difference is in a row or a note; only the rest is left out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from draftgate.diffs import lines
from draftgate.diffs.alignment import Budget, Edit, align
from draftgate.diffs.lines import Piece
from draftgate.languages import N_
from draftgate.languages import gettext as _

Changes = Sequence[Mapping[str, Any]]
Kind = Literal["same", "removed", "added", "remark"]

_CONTEXT = 3  # lines on each side of an edit
_LONGEST_VALUE = 60  # characters that read well as a plain before and after
_LONGEST_REPEATED = 200  # characters
# A browser takes seconds over this many rows. Past it, an action's longest diffs come in blocks.
_MOST_ROWS = 20_000
_FEWEST_BLOCKS = 5  # edits that a diff keeps apart even when no rows are left
_IN_BLOCKS = N_("So much changes that lines come in blocks, which may include unchanged ones.")
_MIXED = N_("mixed CRLF and LF")


class Row(NamedTuple):
    kind: Kind
    number: int | None
    """A removed line's number in the old text, and any other's in the new."""
    pieces: list[Piece]
    """One line without its ending or, in a block, several with newlines between them."""


@dataclass(frozen=True, slots=True)
class Diff:
    removed: int
    added: int
    notes: list[str]
    """What holds for the whole text, in sentences. One may be the only word of a change."""
    rows: list[Row]


def diff_changes(changes: Changes) -> list[Diff | None]:
    """A diff for each change, or None for one that reads better as its two values."""
    texts = {
        index: _Comparison(change["before"], change["after"])
        for index, change in enumerate(changes)
        if _is_text(change)
    }
    diffs: list[Diff | None] = [None] * len(changes)
    room = _MOST_ROWS
    # Shortest first, so that a generated file does not cost a small edit its detail.
    for index in sorted(texts, key=lambda index: texts[index].height):
        diffs[index] = diff = texts[index].diff(room)
        room -= len(diff.rows)
    return diffs


def repeated_texts(changes: Changes) -> dict[str, str]:
    """The long texts that a diff already accounts for, each with its change's field."""
    return {
        change["after"]: change["field"]
        for change in changes
        if _is_text(change) and len(change["after"] or "") > _LONGEST_REPEATED
    }


def first_changed_line(changes: Changes | None) -> int | None:
    """Where the edit of a single text begins, which tells it from others in a list."""
    match changes:
        case [{"before": str(before), "after": str(after)}] if "\n" in before:
            pairs = zip_longest(
                *(text.replace("\r\n", "\n").split("\n") for text in (before, after))
            )
            return next((number for number, (old, new) in enumerate(pairs, 1) if old != new), None)
    return None


def _is_text(change: Mapping[str, Any]) -> bool:
    sides = [side for side in (change["before"], change["after"]) if side is not None]
    return all(isinstance(side, str) for side in sides) and any(
        len(side) > _LONGEST_VALUE or not side.isprintable() or sides == [""] for side in sides
    )


class _Comparison:
    def __init__(self, before: str | None, after: str | None) -> None:
        old, new = before or "", after or ""
        was, will_be = _endings(old), _endings(new)
        # Said once in a note, or a converted file would bury the one line that really changed.
        if (will_be or was) != _MIXED and {was, will_be} - {"LF", None}:
            old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
        self.old, self.new = _lines(old), _lines(new)
        self.edits = align(self.old, self.new, Budget.for_texts(old, new))
        self.marking = Budget.for_texts(old, new)
        self.notes = [*_notes(before, after), *_ending_notes(was, will_be, bool(self.edits))]
        self.is_multiline = bool(was or will_be)
        self.height = sum(_counts(self.edits)) + (2 * _CONTEXT + 1) * len(self.edits)

    def diff(self, room: int) -> Diff:
        edits, notes, in_blocks = self.edits, self.notes, self.height > max(room, 0)
        if in_blocks:
            edits = _joined(edits, max(room // (2 * _CONTEXT + 3), _FEWEST_BLOCKS))
            notes = [*notes, _(_IN_BLOCKS)]
        return Diff(*_counts(edits), notes, list(self._rows(edits, in_blocks)))

    def _rows(self, edits: list[Edit], in_blocks: bool) -> Iterator[Row]:
        at = 0
        for edit in edits:
            yield from self._unchanged(at, edit.new_start, edit is not edits[0], True)
            old = self.old[edit.old_start : edit.old_end]
            new = self.new[edit.new_start : edit.new_end]
            removed, added = (_block(old), _block(new)) if in_blocks else self._marked(old, new)
            yield from self._side("removed", edit.old_start, old, removed)
            yield from self._side("added", edit.new_start, new, added)
            at = edit.new_end
        if edits:
            yield from self._unchanged(at, len(self.new), True, False)

    def _side(
        self, kind: Kind, start: int, raw: list[str], shown: list[list[Piece]]
    ) -> Iterator[Row]:
        yield from (Row(kind, number, pieces) for number, pieces in enumerate(shown, start + 1))
        if raw and self.is_multiline and not raw[-1].endswith("\n"):
            yield _remark(_("No newline at the end"))

    def _unchanged(self, start: int, end: int, follows: bool, precedes: bool) -> Iterator[Row]:
        head, tail = start + _CONTEXT * follows, end - _CONTEXT * precedes
        if tail - head < 2:  # the remark would be no shorter
            head = tail = end
        yield from map(self._same, range(start, head))
        if head < tail:
            yield _remark(_("%(count)s unchanged lines") % {"count": f"{tail - head:,}"})
        yield from map(self._same, range(tail, end))

    def _same(self, index: int) -> Row:
        return Row("same", index + 1, lines.unchanged(self.new[index].removesuffix("\n")))

    def _marked(
        self, old: list[str], new: list[str]
    ) -> tuple[list[list[Piece]], list[list[Piece]]]:
        """Pair lines by their place from the top, and then from the end."""
        old, new = ([line.removesuffix("\n") for line in side] for side in (old, new))
        removed: dict[int, list[Piece]] = {}
        added: dict[int, list[Piece]] = {}
        # Characters may be left out only where it is plain which line has the same ones.
        may_skip = len(old) == len(new)
        for shift in dict.fromkeys((0, len(new) - len(old))):
            for x in range(max(0, -shift), min(len(old), len(new) - shift)):
                if x in removed or x + shift in added:
                    continue
                if pair := lines.compared(old[x], new[x + shift], self.marking, may_skip):
                    removed[x], added[x + shift] = pair
        return (
            [removed.get(x) or lines.whole(line) for x, line in enumerate(old)],
            [added.get(y) or lines.whole(line) for y, line in enumerate(new)],
        )


def _lines(text: str) -> list[str]:
    """With their endings. `splitlines` would also split at U+2028, a form feed and more."""
    *ended, last = text.split("\n")
    return [line + "\n" for line in ended] + ([last] if last else [])


def _block(run: list[str]) -> list[list[Piece]]:
    return [lines.whole("".join(run).removesuffix("\n"))] if run else []


def _joined(edits: list[Edit], most: int) -> list[Edit]:
    """At most so many edits. The longest unchanged stretches still part them."""
    if len(edits) <= most:
        return edits
    stride = -(-len(edits) // most)  # among equal stretches, so that the blocks come out even
    by_gap = sorted(
        range(1, len(edits)),
        key=lambda i: (edits[i - 1].old_end - edits[i].old_start, i % stride),
    )
    starts = [0, *sorted(by_gap[: most - 1])]
    ends = [*starts[1:], len(edits)]
    return [edits[start].through(edits[end - 1]) for start, end in zip(starts, ends, strict=True)]


def _counts(edits: Iterable[Edit]) -> tuple[int, int]:
    removed = added = 0
    for edit in edits:
        removed += edit.old_end - edit.old_start
        added += edit.new_end - edit.new_start
    return removed, added


def _remark(words: str) -> Row:
    return Row("remark", None, [Piece("plain", words)])


def _endings(text: str) -> str | None:
    if "\n" not in text:
        return None
    crlf = "\r" in text and text.count("\r\n")
    return "LF" if not crlf else "CRLF" if crlf == text.count("\n") else _MIXED


def _notes(before: str | None, after: str | None) -> Iterator[str]:
    if before is None:
        yield _("It is new.") if after else _("It is new, and empty.")
    elif after is None:
        yield _("It is deleted.") if before else _("It was empty, and is deleted.")
    elif before == after:
        yield _("Its text stays the same.")
    elif before.startswith("\ufeff") != after.startswith("\ufeff"):
        is_added = after.startswith("\ufeff")
        yield (
            _("The byte order mark is added.") if is_added else _("The byte order mark is removed.")
        )


def _ending_notes(was: str | None, will_be: str | None, has_edits: bool) -> Iterator[str]:
    if was and will_be and was != will_be:
        words = _("Line endings change from %(old)s to %(new)s.") % {
            "old": _(was),
            "new": _(will_be),
        }
        yield words if has_edits else words + _(" Nothing else changes.")
    elif has_edits and (will_be or was) == "CRLF":
        yield _("Lines end in CRLF.")
    if has_edits and (will_be or was) == _MIXED:
        yield _("A line that ends in U+000D has CRLF. The others have LF.")
