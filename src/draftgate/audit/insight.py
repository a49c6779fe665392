"""The figures of the insight page: volume, time to decide and outcomes, by time, tool and rule."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import NamedTuple, Self

from draftgate.audit.tally import DAY, HOUR, Cell, Fate, Tally
from draftgate.store import schema

# A rule is a rubber stamp if it has had this many settled requests, every one was approved, and
# nine in ten took no more seconds than this.
STAMP_SAMPLE, STAMP_SECONDS = 20, 10

SETTLED: tuple[Fate, ...] = ("approved", "rejected", "amended", "expired")


class Period(NamedTuple):
    """It ends with the current hour or day, in UTC."""

    slot: int
    slots_per_step: int
    steps: int


PERIODS = {
    "24h": Period(HOUR, 1, 24),
    "7d": Period(DAY, 1, 7),
    "30d": Period(DAY, 1, 30),
    "13w": Period(DAY, 7, 13),
}


@dataclass(slots=True)
class Figures:
    fates: Counter[Fate]
    median: float | None
    slow: float | None
    """Nine in ten decisions took no more seconds than this."""

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> Self:
        fates, times = Counter[Fate](), array("d")
        for cell in cells:
            fates.update(cell.fates)
            times += cell.seconds
        if not (seconds := sorted(times)):
            return cls(+fates, None, None)
        return cls(+fates, median(seconds), seconds[math.ceil(9 * len(seconds) / 10) - 1])

    @property
    def proposed(self) -> int:
        return self.fates.total()

    @property
    def allowed(self) -> int:
        return self.fates["allowed"] + self.fates["granted"]

    @property
    def denied(self) -> int:
        return self.fates["denied"]

    @property
    def asked(self) -> int:
        return self.proposed - self.allowed - self.denied

    @property
    def settled(self) -> int:
        """The requests that people decided or let expire: what every rate is a share of."""
        return sum(self.fates[fate] for fate in SETTLED)

    def rate(self, fate: Fate) -> float | None:
        return self.fates[fate] / self.settled if self.settled else None

    @property
    def is_rubber_stamp(self) -> bool:
        is_quick = self.slow is not None and self.slow <= STAMP_SECONDS
        return is_quick and self.fates["approved"] == self.settled >= STAMP_SAMPLE


@dataclass(slots=True)
class Insight:
    total: Figures
    steps: dict[datetime, Figures]
    """By when each begins."""
    tools: dict[str, Figures]
    rules: dict[str, Figures]
    """An action counts under each rule that decided it. In both, the busiest comes first."""
    damaged: int
    """How many events failed their check, and were left out."""


class Counting(NamedTuple):
    """There was too much to read at once. Asking again goes on from here."""

    done: float


def insight(
    tally: Tally, period: Period, now: datetime, tool: str | None, rule: str | None
) -> Insight:
    length, per_step, count = period
    first = schema.to_column(now) // length - per_step * count + 1
    steps: list[list[Cell]] = [[] for _ in range(count)]
    tools, rules = defaultdict[str, list[Cell]](list), defaultdict[str, list[Cell]](list)
    for index in range(per_step * count):
        for subject, cell in tally.slots.get((length, first + index), {}).items():
            if tool in (None, subject.tool) and rule in (None, *subject.rules):
                steps[index // per_step].append(cell)
                tools[subject.tool].append(cell)
                for name in {*subject.rules}:
                    rules[name].append(cell)
    return Insight(
        Figures.of(cell for cells in steps for cell in cells),
        {
            schema.from_column((first + index * per_step) * length): Figures.of(cells)
            for index, cells in enumerate(steps)
        },
        _ranked(tools),
        _ranked(rules),
        tally.damaged,
    )


def _ranked(groups: dict[str, list[Cell]]) -> dict[str, Figures]:
    rows = ((name, Figures.of(cells)) for name, cells in groups.items())
    return dict(sorted(rows, key=lambda row: (-row[1].asked, -row[1].proposed, row[0])))
