"""What a piece of config adds to the processor time of an embedded approval cycle.

Each variant runs in a process of its own, with the log that `draftgate serve` has. They take turns,
so that a slow moment falls on all of them. What is sent after a cycle has ended is counted too.
"""

import asyncio
import multiprocessing
import os
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from statistics import median

from bench import site, target
from bench.contestants import Setting
from bench.parts import Bench
from bench.trial import keep_busy
from draftgate import Gateway
from draftgate.monitoring import logs

_WARM_UP = 0.1  # of a turn
_TURN = 1 / 6  # of a run's seconds


def compare(
    bench: Bench, variants: Mapping[str, str], callers: list[int]
) -> dict[tuple[str, int], list[str]]:
    """A cell for each variant, by database and callers. The first variant is the baseline."""
    spawning, found = multiprocessing.get_context("spawn"), {}
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawning)) for _ in variants]
        for database in bench.databases:
            for at_once in callers:
                times = [list[float]() for _ in variants]
                for _ in range(bench.runs):
                    for pool, text, taken in zip(pools, variants.values(), times, strict=True):
                        with bench.empty(database, at_once) as setting:
                            turn = pool.submit(_turn, setting, text, bench.seconds * _TURN)
                            taken.append(turn.result())
                base, *others = map(median, times)
                beside = (f"{one:.2f} ({one / base - 1:+.0%})" for one in others)
                found[database, at_once] = [f"{base:.2f}", *beside]
    return found


def _turn(setting: Setting, text: str, seconds: float) -> float:
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
    return asyncio.run(_milliseconds(setting, text, seconds))


async def _milliseconds(setting: Setting, text: str, seconds: float) -> float:
    config = site.configure(setting, tools=site.__name__)
    config.write_text(f"{text}\n{config.read_text()}")
    target.writes.clear()

    async def work(seconds: float) -> list[str]:
        orders = await keep_busy(partial(site.cycle, gateway), setting.callers, seconds)
        await gateway.seal()
        await gateway.notifier.deliver()
        if gateway.monitor.exporting:
            await asyncio.to_thread(gateway.monitor.exporting.force_flush)
        return orders

    async with Gateway(config) as gateway:
        logs.configure(gateway.config.monitoring)
        await site.enrol(gateway)
        first, began = await work(_WARM_UP * seconds), time.process_time()
        orders, used = await work(seconds), time.process_time() - began
    target.check_each_written_once(first + orders, target.writes)
    return 1000 * used / len(orders)
