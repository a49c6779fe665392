"""Timing a step, and putting the figures of each database side by side."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

from bench import report
from bench.contestants import Setting
from bench.parts import Bench
from bench.roster import DATABASES

Figures = dict[str, str]
"""By the title of their row."""


def by_database(
    bench: Bench, title: str, measure: Callable[[Bench, Setting], Coroutine[Any, Any, Figures]]
) -> str:
    """A table with a column for each database, which `measure` is given empty."""
    columns = []
    for database in bench.databases:
        with bench.empty(database) as setting:
            columns.append(asyncio.run(measure(bench, setting)))
    titles = dict.fromkeys(row for column in columns for row in column)
    rows = ([row, *(column.get(row, "") for column in columns)] for row in titles)
    return report.table([title, *(DATABASES[one] for one in bench.databases)], rows)


@contextmanager
def timed(figures: Figures, title: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    figures[title] = duration(time.perf_counter() - began)


async def seconds_of(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def typical(works: Iterable[Awaitable[object]]) -> str:
    """The median, of one after another."""
    return duration(median([await seconds_of(work) for work in works]))


def spread(times: list[float]) -> str:
    return f"{duration(median(times))}, at most {duration(max(times))}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"
