"""The cost of erasing, retention and reconciling: python tests/measure_erasure.py 10000

A real gateway makes that many verified payments, each to a customer of its own and counted in a
budget. It uses SQLite, or the empty database at DRAFTGATE_DATABASE_URL. With `--hot-path` it
instead compares making them on SQLite with `secure_delete` on and off.
"""

import asyncio
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Pool, event

from draftgate import Call, Caller, Config, Draft, Gateway, tool
from draftgate.gateway.books import Books
from draftgate.store.database import sqlite_file

AT_ONCE, ROUNDS, LOOKS = 100, 5, 200
CONFIG = """
audit.erase_after = "30d"

[[rules]]
name = "all"
tools = ["pay"]
decision = "allow"

[[budgets]]
tools = ["pay"]
per = "params.to"
max = 9
window = "1d"
"""


@tool(version="1", concurrency=AT_ONCE)
async def pay(to: str, memo: str):
    return {"paid": to, "memo": memo}


@pay.draft
async def draft(to: str, memo: str):
    return Draft(params={"to": to, "memo": memo}, summary=f"Pay {to}", scope=[f"customer:{to}"])


@pay.verify
async def verify(call: Call):
    return {"found": call.params["to"]}


@asynccontextmanager
async def new_gateway():
    with tempfile.TemporaryDirectory() as folder:
        config = Config.parse(CONFIG, Path(folder, "draftgate.toml"))
        async with Gateway(config, tools=[pay]) as gateway:
            await gateway.people.add_agent("bot")
            yield gateway


async def fill(gateway, count):
    async def one(n):
        input = {"to": f"QQ{n}", "memo": f"QQ{n} " * (n * 7 % 20)}
        await gateway.propose(Caller("bot"), "pay", input, run_id=f"run-{n}", wait=60)

    for first in range(0, count, AT_ONCE):
        await asyncio.gather(*map(one, range(first, min(count, first + AT_ONCE))))
    await gateway.seal()


@contextmanager
def timed(what):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{what}: {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")


def markers_in(file):
    """Another process reads it, for closing it here would drop SQLite's locks."""
    return len(
        {*re.findall(rb'(?<=[" :])QQ\d{1,9}(?=[" ])', subprocess.check_output(["cat", file]))}
    )


async def measure(count):
    async with new_gateway() as gateway:
        await fill(gateway, count)
        erasure, file, looks = gateway.erasure, sqlite_file(gateway.config), []
        for _ in range(LOOKS):
            started = time.perf_counter()
            await gateway.retain()
            looks.append(time.perf_counter() - started)
        print(f"retention with nothing to do: {statistics.median(looks) * 1000:.1f} ms")

        async with gateway.inspected() as catalog:
            books = Books(gateway.store, catalog, gateway.config.limits, 8)
            with timed("reconciling"):
                since = gateway.clock() - timedelta(days=1)
                found = await books.reconcile("default", since, None, lambda checked: None)
        assert found == {"shown": count}

        with timed("finding one scope"):
            assert len((await erasure.plan("scope", ["customer:QQ1"])).erased) == 1
        with timed("planning by requester"):
            plan = await erasure.plan("requester", ["bot"])
        with timed("erasing"):
            assert len((await erasure.erase(plan)).erased) == count
        if file:
            with timed(f"wiping {file.stat().st_size / 1e6:.0f} MB"):
                await erasure.wipe()
            assert markers_in(file) == markers_in(f"{file}-wal") == 0


async def compare(count):
    mode, taken = "ON", {"ON": [], "OFF": []}

    @event.listens_for(Pool, "checkout")
    def set_mode(connection, record, _):
        if record.info.get("mode") != mode:
            record.info["mode"] = mode
            connection.execute(f"PRAGMA secure_delete = {mode}")

    for mode in [*taken] * ROUNDS:
        async with new_gateway() as gateway:
            wall, cpu = time.perf_counter(), time.process_time()
            await fill(gateway, count)
            taken[mode].append((time.perf_counter() - wall, time.process_time() - cpu))
    for name, rounds in taken.items():
        wall, cpu = (
            sorted(one * 1e6 / count for one in side) for side in zip(*rounds, strict=True)
        )
        print(
            f"secure_delete {name}: {statistics.median(wall):.0f} µs an action, "
            f"{statistics.median(cpu):.0f} µs of CPU ({cpu[0]:.0f} to {cpu[-1]:.0f})"
        )


if __name__ == "__main__":
    asyncio.run((compare if "--hot-path" in sys.argv else measure)(int(sys.argv[1])))
    print(f"load: {os.getloadavg()[0]:.1f}")
