"""Where the marks of a plot go. Places are percentages, so it stretches and its text does not."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

_BAR = 0.72  # of a step's width
_DURATIONS = (1, 10, 60, 600, 3600, 6 * 3600, 24 * 3600, 7 * 24 * 3600, 91 * 24 * 3600)


class Axis(NamedTuple):
    ticks: Sequence[float]
    scale: Callable[[float], float] = float

    def place(self, value: float) -> float:
        """From the top."""
        low, high = self.scale(self.ticks[0]), self.scale(self.ticks[-1])
        return round(100 * (high - self.scale(max(value, self.ticks[0]))) / (high - low), 2)


class Bar(NamedTuple):
    series: int
    y: float
    height: float


class Column(NamedTuple):
    x: float
    width: float
    middle: float


def counts(most: int) -> Axis:
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if 4 * step >= most)
    return Axis(range(0, max(most, 1) + step, step))


def shares(most: float) -> Axis:
    top = next(top for top in (0.1, 0.2, 0.4, 0.6, 1) if top >= most)
    return Axis((0, top / 2, top))


def durations(most: float) -> Axis:
    """Logarithmic, for one rule takes seconds and another hours. It starts at a second."""
    below = sum(tick < most for tick in _DURATIONS)
    return Axis(_DURATIONS[: max(below + 1, 3)], math.log)


def column(index: int, of: int) -> Column:
    step = 100 / of
    middle = (index + 0.5) * step
    return Column(round(middle - _BAR * step / 2, 2), round(_BAR * step, 2), round(middle, 2))


def stack(axis: Axis, values: Sequence[float]) -> Iterator[Bar]:
    """The first stands on the axis."""
    below = 0.0
    for series, value in enumerate(values):
        if value:
            top = axis.place(below + value)
            yield Bar(series, top, round(axis.place(below) - top, 2))
            below += value
