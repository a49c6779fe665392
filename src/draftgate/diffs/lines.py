"""One line of a diff: which of its characters changed, written so that each can be seen."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

from draftgate.diffs.alignment import Budget, Edit, align, trimmed
from draftgate.display import spell, visible
from draftgate.languages import gettext as _

_TAB, _SPACE = "⇥", "␣"
# The signs of a diff are spelled out in its content, and so are spaces that pass for U+0020.
_RESERVED = f"{_TAB}{_SPACE}⟨⟦⟧\u00a0\u1680\u202f\u3000"
_TRAILING_SPACES = re.compile(r"(?<![ \t])[ \t]++$", re.MULTILINE)
_WORDS = re.compile(r"\w+|.", re.DOTALL)

_LONGEST_UNCHANGED = 500  # characters; a paragraph stays whole
_KEPT = 60  # characters at each end of a longer stretch
_STEPS_PER_MARK = 10  # which bounds how many marks a page has to draw


class Piece(NamedTuple):
    kind: Literal["plain", "marked", "skipped"]
    text: str
    """Safe to show. A skipped piece says how many unchanged characters it stands for."""


def whole(line: str) -> list[Piece]:
    return [Piece("plain", _spelled(line, is_last=True))]


def unchanged(line: str) -> list[Piece]:
    return list(_pieces(line, [], may_skip=True))


def compared(
    old: str, new: str, budget: Budget, may_skip: bool
) -> tuple[list[Piece], list[Piece]] | None:
    """Both lines with their differences marked, or None if they have too little in common."""
    edits = _edits(old, new, budget)
    kept = len(old) - sum(edit.old_end - edit.old_start for edit in edits)
    if old.strip() != new.strip() and kept * 2 < min(len(old), len(new)):
        return None
    return (
        list(_pieces(old, [edit[:2] for edit in edits], may_skip)),
        list(_pieces(new, [edit[2:] for edit in edits], may_skip)),
    )


def _edits(old: str, new: str, budget: Budget) -> list[Edit]:
    span = trimmed(old, new)
    if budget.steps <= 0:
        return [span]
    # By words, for letters that two different words happen to share are only noise.
    old_words = _words(old[span.old_start : span.old_end])
    new_words = _words(new[span.new_start : span.new_end])
    edits = align(old_words, new_words, budget)
    budget.steps -= _STEPS_PER_MARK * len(edits)
    if len(edits) < 2 or budget.steps <= 0:
        return [span]
    old_at = list(accumulate(map(len, old_words), initial=span.old_start))
    new_at = list(accumulate(map(len, new_words), initial=span.new_start))
    return [
        trimmed(old, new, Edit(old_at[a], old_at[b], new_at[c], new_at[d])) for a, b, c, d in edits
    ]


def _words(text: str) -> list[str]:
    return [word[0] for word in _WORDS.finditer(text)]  # `findall` would keep other threads waiting


def _pieces(line: str, marks: list[tuple[int, int]], may_skip: bool) -> Iterator[Piece]:
    at, last = 0, len(line.rstrip(" \t"))
    for start, end in [*marks, (len(line), len(line))]:
        if may_skip and start - at > _LONGEST_UNCHANGED:
            yield Piece("plain", _spelled(line[at : at + _KEPT], is_last=False))
            count = f"{start - at - 2 * _KEPT:,}"
            yield Piece("skipped", _("⟨%(count)s unchanged characters⟩") % {"count": count})
            at = start - _KEPT
        if at < start:
            yield Piece("plain", _spelled(line[at:start], is_last=start >= last))
        if marked := line[start:end]:
            yield Piece("marked", _spelled(marked, is_last=end >= last or marked.isspace()))
        at = end


def _spelled(text: str, is_last: bool) -> str:
    # An accent at the start would attach itself to whatever is drawn before it.
    accent = text[:1] if text and unicodedata.category(text[0]) in ("Mn", "Me") else ""
    text = "".join(map(spell, accent)) + visible(
        text[len(accent) :], multiline=True, also=_RESERVED
    )
    if is_last and (" \n" in text or " \t" in text or text.endswith(" ")):  # spares a slow search
        text = _TRAILING_SPACES.sub(lambda spaces: spaces[0].replace(" ", _SPACE), text)
    return text.replace("\t", _TAB)
