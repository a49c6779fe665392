"""A month of payments that a real gateway has made, for the parts that need a full database.

Each is to a customer of its own, is counted in a budget, and has draft and verify steps. A rule
allows half of them. The rest go to a person, who rejects one in ten. The first tenth share a run.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psycopg

from bench import ROOT, site
from bench.contestants import Setting
from bench.target import Miscount
from draftgate import Call, Caller, Draft, Gateway, tool

ACTIONS = 10_000
AUDITOR = Caller("auditor")
LONG_RUN = "long"
MOST_ALLOWED = 50

_AT_ONCE, _SPAN = 100, timedelta(days=29)
_CONFIG = """
tools = ["bench.history"]
limits.requests_per_hour = 100_000_000
audit.erase_after = "30d"
budgets = [{{tools = ["pay"], sum = "params.amount", per = "params.to", max = 200, window = "1d"}}]

[[rules]]
name = "small"
tools = ["pay"]
when = "params.amount <= {most}"
decision = "allow"

[[rules]]
name = "large"
tools = ["pay"]
when = "params.amount > {most}"
decision = "review"
approvers = ["finance"]
"""
# A child's peak would start from this process's, so the command reports its own.
_COMMAND = """
import atexit, pathlib, re
from draftgate.cli import main

status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


@tool(version="1", concurrency=_AT_ONCE)
async def pay(to: str, amount: int) -> dict[str, str]:
    return {"paid": to}


@pay.draft
async def draft_pay(to: str, amount: int) -> Draft:
    return Draft({"to": to, "amount": amount}, f"Pay {to}", scope=[f"customer:{to}"])


@pay.verify
async def find_payment(call: Call) -> dict[str, str]:
    return {"found": call.params["to"]}


class Ran(NamedTuple):
    output: str
    cost: str


class History(NamedTuple):
    config: Path
    ids: list[str]
    completed: int

    def run(self, *words: str) -> Ran:
        """Run a command that must succeed, for its time from start to end and its peak memory."""
        env = os.environ | {"PYTHONPATH": str(ROOT), "DRAFTGATE_CONFIG": str(self.config)}
        command, began = [sys.executable, "-c", _COMMAND, *words], time.perf_counter()
        printed = subprocess.check_output(command, cwd=self.config.parent, env=env, text=True)
        output, _, kibibytes = printed.rstrip().rpartition("\n")
        return Ran(output, f"{time.perf_counter() - began:.1f} s, {int(kibibytes) // 1024} MiB")


def config_allowing(most: int) -> str:
    return _CONFIG.format(most=most)


def amount_of(number: int) -> int:
    return number * 37 % 100 + 1


_kept: dict[tuple[bool, int], tuple[TemporaryDirectory[str], History]] = {}


async def make(setting: Setting, count: int) -> History:
    """Made once for each database. Later parts get a copy of it as it was then."""
    config, url = site.configure(setting, tools=__name__), setting.postgresql_url
    key, template = (url is None, count), f"history_{count}"
    if key in _kept:
        folder, past = _kept[key]
        shutil.copytree(folder.name, setting.folder, dirs_exist_ok=True)
        if url:
            _copy_database(url, template, url.rpartition("/")[2])
        return past._replace(config=config)
    config.write_text(config_allowing(MOST_ALLOWED))
    folder, past = _kept[key] = TemporaryDirectory(), await _fill(config, count)
    shutil.copytree(setting.folder, folder.name, dirs_exist_ok=True)
    if url:
        _copy_database(url, url.rpartition("/")[2], template)
    return past


def _copy_database(url: str, source: str, copy: str) -> None:
    with psycopg.connect(url, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {copy}")
        connection.execute(f"CREATE DATABASE {copy} TEMPLATE {source}")


async def _fill(config: Path, count: int) -> History:
    now, ends = datetime.now(UTC) - _SPAN, list[tuple[str, str]]()

    async def one(number: int) -> tuple[str, str]:
        input = {"to": f"C-{number}", "amount": amount_of(number)}
        run_id = LONG_RUN if number <= count // 10 else f"run-{number}"
        action = await gateway.propose(site.AGENT, "pay", input, run_id=run_id)
        if action.state == "pending" and amount_of(number) % 10 == 0:
            await gateway.reject(site.APPROVER, action.id)
            return action.id, "rejected"
        if action.state == "pending":
            await gateway.approve(site.APPROVER, action.id, digest=action.digest)
        return action.id, (await gateway.get(site.AGENT, action.id, wait=site.WAIT)).state

    async with Gateway(config, clock=lambda: now) as gateway:
        await site.enrol(gateway)
        await gateway.people.add(AUDITOR.name, ["auditor"])
        for first in range(0, count, _AT_ONCE):
            numbers = range(first, min(count, first + _AT_ONCE))
            ends += await asyncio.gather(*map(one, numbers))
            now += _SPAN * len(numbers) / count
        await gateway.seal()
    if others := {state for _, state in ends} - {"completed", "rejected"}:
        raise Miscount(f"Some payments were left {' or '.join(others)}.")
    completed = sum(state == "completed" for _, state in ends)
    return History(config, [action_id for action_id, _ in ends], completed)
