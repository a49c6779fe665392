"""One contestant on one empty database, in this process: the measuring loop that all share.

It runs in the peers' environment too, so it imports no contestant but the one that it is given.
"""

import argparse
import asyncio
import gc
import inspect
import sqlite3
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path

import uvloop

from bench import target
from bench.contestants import Cycle, Setting

WARM_UP = 0.15  # of the timed seconds


async def measure(contestant: str, setting: Setting, seconds: float) -> float:
    """Cycles a second, provided that each wrote exactly once and returned the tool's result."""
    module = import_module(f"bench.contestants.{contestant}")
    if not setting.postgresql_url:
        _make_durable_sqlite(setting.sqlite_file)
    async with module.start(setting) as cycle:
        warm_up = await keep_busy(cycle, setting.callers, seconds * WARM_UP)
        gc.freeze()  # what a contestant imports is no part of its cycle
        started = time.perf_counter()
        timed = await keep_busy(cycle, setting.callers, seconds)
        elapsed = time.perf_counter() - started
    target.check_each_written_once([*warm_up, *timed], target.writes)
    return len(timed) / elapsed


async def keep_busy(cycle: Cycle, callers: int, seconds: float) -> list[str]:
    """Each caller starts a cycle as its last one ends, until time is up. Returns the orders."""
    deadline = time.perf_counter() + seconds
    results: dict[str, object] = {}

    def orders() -> Iterator[str]:
        yield str(uuid.uuid4())
        while time.perf_counter() < deadline:
            yield str(uuid.uuid4())

    if inspect.iscoroutinefunction(cycle):

        async def caller() -> None:
            for order in orders():
                results[order] = await cycle(order)

        await asyncio.gather(*(caller() for _ in range(callers)))
    else:

        def blocking_caller() -> None:
            for order in orders():
                results[order] = cycle(order)

        with ThreadPoolExecutor(callers) as threads:
            for running in [threads.submit(blocking_caller) for _ in range(callers)]:
                running.result()

    if wrong := [result for result in results.values() if result != target.RECEIPT]:
        raise target.Miscount(f"{len(wrong)} cycles returned no receipt, but {wrong[0]!r}.")
    return list(results)


def _make_durable_sqlite(file: Path) -> None:
    """The journal mode stays with the file. Peers leave `synchronous` at its default."""
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        if connection.execute("PRAGMA synchronous").fetchone() != (2,):
            raise SystemExit("A fair run needs a SQLite that defaults to synchronous=FULL.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contestant", help="a module of bench.contestants")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--postgresql-url")
    parser.add_argument("--callers", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    options = parser.parse_args()
    setting = Setting(options.folder, options.postgresql_url, options.callers)
    print(uvloop.run(measure(options.contestant, setting, options.seconds)))


if __name__ == "__main__":
    main()
