"""Where two sequences differ, in bounded time.

An agent writes one side, and difflib takes minutes over a file of repeated lines. Here the search
has a budget. Whatever it leaves unmatched counts as replaced, which is coarser but still true.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

Items = Sequence[str]


class Edit(NamedTuple):
    """`old[old_start:old_end]` becomes `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int

    def moved(self, old_by: int, new_by: int) -> "Edit":
        return Edit(self[0] + old_by, self[1] + old_by, self[2] + new_by, self[3] + new_by)

    def through(self, last: "Edit") -> "Edit":
        return Edit(self.old_start, last.old_end, self.new_start, last.new_end)


@dataclass(slots=True)
class Budget:
    """Counted in steps, not seconds, so that everyone is shown the same diff."""

    steps: int

    @classmethod
    def for_texts(cls, *texts: str) -> "Budget":
        return cls(1_000 + sum(map(len, texts)) // 8)


def align(old: Items, new: Items, budget: Budget) -> list[Edit]:
    """The edits that turn `old` into `new`, in order."""
    whole = trimmed(old, new)
    # The first search may spend only half, for it finds nothing if there are many edits.
    if (edits := _search(old, new, whole, budget, keep=budget.steps // 2)) is not None:
        return edits
    edits = []
    for gap in _between_landmarks(old, new, whole):
        found = _search(old, new, gap, budget, keep=budget.steps // 2)
        edits += [gap] if found is None else found
    return edits


def trimmed(old: Items, new: Items, within: Edit | None = None) -> Edit:
    """The smallest single edit, by dropping what both sides start and end with."""
    old_start, old_end, new_start, new_end = within or (0, len(old), 0, len(new))
    old, new = old[old_start:old_end], new[new_start:new_end]
    head = _run(old, new, 0, 0)
    tail = _run(old[head:][::-1], new[head:][::-1], 0, 0)
    return Edit(old_start + head, old_end - tail, new_start + head, new_end - tail)


def _run(old: Items, new: Items, x: int, y: int) -> int:
    """How many items match from here. Comparing slices keeps the loop out of Python."""
    most, length, stride = min(len(old) - x, len(new) - y), 0, 1
    while length < most and old[x + length] == new[y + length]:
        end = min(length + stride, most)
        if old[x + length : x + end] == new[y + length : y + end]:
            length, stride = end, min(stride * 2, 4096)
        else:
            stride //= 2
    return length


def _search(old: Items, new: Items, within: Edit, budget: Budget, keep: int) -> list[Edit] | None:
    """The fewest edits, by Myers's algorithm, or None if the budget falls to `keep` first."""
    old, new = old[within.old_start : within.old_end], new[within.new_start : within.new_end]
    if not (shared := set(old).intersection(new)):
        return [within] if old or new else []
    # Each item that the other side lacks takes a round, and each round a step more than the last.
    lacking = len(old) + len(new) - sum(map(shared.__contains__, chain(old, new)))
    if lacking * (lacking + 1) // 2 >= budget.steps - keep:
        return None
    # For each number of removals and additions, how far into `old` each diagonal has come.
    rounds: list[dict[int, int]] = [{1: 0}]
    while budget.steps > keep:
        last, reached, depth = rounds[-1], dict[int, int](), len(rounds) - 1
        for diagonal in range(-depth, depth + 1, 2):
            x = max(last.get(diagonal + 1, -1), last.get(diagonal - 1, -2) + 1)
            run = _run(old, new, x, x - diagonal)
            reached[diagonal] = x = x + run
            budget.steps -= 1 + run.bit_length() + run // 64
            if x >= len(old) and x - diagonal >= len(new):
                edits = _retraced(rounds, diagonal)
                return [edit.moved(within.old_start, within.new_start) for edit in edits]
        rounds.append(reached)
    return None


def _retraced(rounds: list[dict[int, int]], diagonal: int) -> list[Edit]:
    edits: list[Edit] = []
    for last in reversed(rounds[1:]):
        adds = last.get(diagonal + 1, -1) > last.get(diagonal - 1, -1)
        diagonal += 1 if adds else -1
        x, y = last[diagonal], last[diagonal] - diagonal
        step = Edit(x, x, y, y + 1) if adds else Edit(x, x + 1, y, y)
        touches = edits and edits[-1].old_start == step.old_end
        edits.append(step.through(edits.pop()) if touches else step)
    return edits[::-1]


def _between_landmarks(old: Items, new: Items, within: Edit) -> Iterator[Edit]:
    """Split at items that occur once on each side, as patience diff does."""
    x, y = within.old_start, within.new_start
    in_old, in_new = _unique(old, x, within.old_end), _unique(new, y, within.new_end)
    pairs = [(at, in_new[item]) for item, at in in_old.items() if item in in_new]
    for next_x, next_y in [*_longest_rising(pairs), (within.old_end, within.new_end)]:
        if x < next_x or y < next_y:
            yield trimmed(old, new, Edit(x, next_x, y, next_y))
        x, y = next_x + 1, next_y + 1


def _unique(items: Items, start: int, end: int) -> dict[str, int]:
    part = items[start:end]
    counts = Counter(part)
    return {item: at for at, item in enumerate(part, start) if counts[item] == 1}


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that are in the same order on both sides."""
    lowest_ends: list[int] = []
    ranks = []
    for _, y in pairs:
        rank = bisect_left(lowest_ends, y)
        lowest_ends[rank : rank + 1] = [y]
        ranks.append(rank)
    chosen: list[tuple[int, int]] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(lowest_ends) - len(chosen) - 1:
            chosen.append(pair)
    return chosen[::-1]
