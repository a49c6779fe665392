"""What a call costs under 500 rules over 200 tools, beside 5 rules."""

import asyncio
import time
import uuid
from contextlib import AsyncExitStack
from itertools import cycle
from statistics import median
from typing import Any, NamedTuple

from bench import report, site, target
from bench.contestants import Setting
from bench.parts import Bench
from bench.roster import DATABASES
from draftgate import Gateway, tool

_WARM_UP = 20
_LIMITS = "[limits]\nrequests_per_hour = 100_000_000\n"
_RULE = '[[rules]]\nname = "rule {}"\ntools = ["{}"]\nwhen = \'{}\'\ndecision = "{}"\n{}\n'


class _Estate(NamedTuple):
    tools: int
    rules: int
    general: int
    """How many of the rules name every tool, by a glob."""

    def __str__(self) -> str:
        return f"{self.rules} rules, {self.general} of them on `*`; tools: {self.tools}"

    def config(self) -> str:
        """Each tool has one rule that asks a person. The others are evaluated, and do not match."""
        asking = ("params.amount > 1000", "review", 'approvers = ["finance"]')
        rules = [(_name(number), *asking) for number in range(self.tools)]
        for number in range(self.general):
            rules.append(("*", f'agent == "retired-{number}" || tenant == "closed"', "deny", ""))
        for number in range(self.rules - len(rules)):
            when = f'params.amount > {10**6 + number} || params.order_id.startsWith("test-")'
            rules.append((_name(number % self.tools), when, "deny", ""))
        return _LIMITS + "".join(_RULE.format(at, *rule) for at, rule in enumerate(rules))


def measure(bench: Bench) -> str:
    tools, rules = bench.scaled(200), bench.scaled(500)
    many = (_Estate(tools, max(rules, tools + general), general) for general in (5, 20))
    estates = [_Estate(1, 5, 2), *many]
    heads = ["Cycle, ms", "Processor, ms", "Start, ms"]
    rows = [row for one in bench.databases for row in asyncio.run(_rows(bench, one, estates))]
    return report.table(["One caller, embedded", *heads], rows)


async def _rows(bench: Bench, database: str, estates: list[_Estate]) -> list[list[str]]:
    """They take turns, so that a slow moment falls on all of them."""
    async with AsyncExitStack() as stack:
        gateways, starts = [], []
        for estate in estates:
            setting, began = stack.enter_context(bench.empty(database)), time.perf_counter()
            gateways.append(gateway := await stack.enter_async_context(_gateway(setting, estate)))
            starts.append(time.perf_counter() - began)
            await site.enrol(gateway)
        names = [cycle(map(_name, range(estate.tools))) for estate in estates]
        times: list[list[tuple[float, float]]] = [[] for _ in estates]
        deadline = time.monotonic() + bench.runs * bench.seconds
        while len(times[0]) < 2 * _WARM_UP or time.monotonic() < deadline:
            for gateway, name, taken in zip(gateways, names, times, strict=True):
                taken.append(await _time_cycle(gateway, next(name)))
    medians = [[*map(median, zip(*taken[_WARM_UP:], strict=True))] for taken in times]
    return [
        [f"{DATABASES[database]}, {estate}", *map(_beside, own, medians[0]), f"{1000 * start:,.0f}"]
        for estate, own, start in zip(estates, medians, starts, strict=True)
    ]


def _gateway(setting: Setting, estate: _Estate) -> Gateway:
    (file := site.configure(setting, tools="")).write_text(estate.config())
    refund: Any = site.refund.function
    tools = [tool(refund, name=_name(number), version="1") for number in range(estate.tools)]
    return Gateway(file, tools=tools)


async def _time_cycle(gateway: Gateway, name: str) -> tuple[float, float]:
    order = str(uuid.uuid4())
    target.writes.clear()
    wall, processor = time.perf_counter(), time.process_time()
    result = await site.cycle(gateway, order, name)
    taken = time.perf_counter() - wall, time.process_time() - processor
    target.expect(result == target.RECEIPT, "A cycle gave no receipt.")
    target.check_each_written_once([order], target.writes)
    return taken


def _name(number: int) -> str:
    return f"refund_{number}"


def _beside(seconds: float, base: float) -> str:
    return f"{1000 * seconds:.2f} ({seconds / base:.2f}x)"
