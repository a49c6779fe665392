"""Time and memory of `draftgate policy replay`: python tests/measure_replay.py 10000 100000

A real gateway makes the history: 2,000 payments a day, each to a customer of its own, a tenth
of them left to expire. It uses SQLite, or the empty database at DRAFTGATE_DATABASE_URL.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from vetted import rule, write_site

from draftgate import Caller, Gateway
from draftgate.store import system_clock

AT_ONCE = 250
SETTINGS = 'limits.requests_per_hour = 1000000\nexecution.sweep_every = "1d"\n'
BUDGET = """[[budgets]]
name = "daily"
tools = ["pay"]
sum = "params.amount"
per = "params.to"
max = 200
window = "1d"
"""
# A child's peak would start from this process's, so the command reports its own.
COMMAND = """
import atexit, pathlib, re, time
from draftgate.cli import main

@atexit.register
def report():
    peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
    print(f"{time.process_time():.1f} s of CPU, {int(peak) // 1024} MiB")

main()
"""


def config(folder, most, name):
    small = rule("small", "allow", f"params.amount <= {most}")
    large = rule("large", "review", f"params.amount > {most}")
    return write_site(folder, SETTINGS, small, large, BUDGET, name=name)


async def measure(folder, counts):
    now, made = system_clock(), 0
    live, changed = config(folder, 90, "draftgate.toml"), config(folder, 80, "changed.toml")
    async with Gateway(live, clock=lambda: now) as gateway:
        await gateway.people.add_agent("bot")
        for count in counts:
            for first in range(made, count, AT_ONCE):
                inputs = (
                    {"amount": n % 100 + 1, "to": f"c{n}"} for n in range(first, first + AT_ONCE)
                )
                await asyncio.gather(
                    *(gateway.propose(Caller("bot"), "pay", one, run_id="r") for one in inputs)
                )
                await gateway.drain()
                now += timedelta(hours=3)
                await gateway.sweep()
            made, started = count, time.perf_counter()
            command = [sys.executable, "-c", COMMAND, "policy", "replay", changed]
            *lines, used = subprocess.check_output(command, cwd=folder, text=True).splitlines()
            total = next(line for line in lines if "would differ" in line)
            print(f"{total} {time.perf_counter() - started:.1f} s, {used}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch), map(int, sys.argv[1:])))
