"""Time whole processes, from their start to their end, and the server until it is ready."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import median

from bench import ROOT, desk, report
from bench.desk import Desk
from bench.parts import Bench
from bench.roster import DATABASES
from bench.target import expect
from draftgate import Client

_ROUNDS = 3  # for each of the benchmark's runs
Steps = Iterator[tuple[str, Callable[[], object]]]
"""Each has a title, and gives something true if its answer was right."""


def measure(bench: Bench) -> str:
    columns = [_servers(bench, one) | _commands(bench, one) for one in bench.databases]
    rows = ([title, *(f"{one[title]:,.0f}" for one in columns)] for title in columns[0])
    return report.table(["A process, in ms", *(DATABASES[one] for one in bench.databases)], rows)


def _servers(bench: Bench, database: str) -> dict[str, float]:
    times = defaultdict(list)
    for _ in range(bench.runs):
        with bench.empty(database) as setting:
            config = desk.configure(setting)
            for kind in ("a new", "an existing"):
                times[f"`serve`, until ready, on {kind} database"].append(_until_ready(config))
    return _medians(times)


def _until_ready(config: Path) -> float:
    command = [desk.PROGRAM, "serve", "--port=0", f"--config={config}"]
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    began = time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": path}, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            expect(any("is ready at" in line for line in server.stderr or ()), "It did not start.")
            return time.perf_counter() - began
        finally:
            server.terminate()
            server.communicate()


def _commands(bench: Bench, database: str) -> dict[str, float]:
    """They take turns, so that a slow moment falls on all of them."""
    times, names = defaultdict(list), (f"n{number}" for number in count())
    with (
        bench.empty(database) as setting,
        desk.served(desk.configure(setting)) as (at, url),
        Client(url, at.agent) as agent,
    ):
        for _ in range(bench.runs * bench.scaled(_ROUNDS)):
            for title, step in _steps(at, agent, next(names)):
                began = time.perf_counter()
                expect(step(), f"{title} gave a wrong answer.")
                times[title].append(time.perf_counter() - began)
    return _medians(times)


def _steps(at: Desk, agent: Client, name: str) -> Steps:
    def python(code: str) -> bool:
        return subprocess.call([sys.executable, "-c", code]) == 0

    yield "Python, doing nothing", lambda: python("")
    yield "`import draftgate`", lambda: python("import draftgate")
    yield "`from draftgate import Client`", lambda: python("from draftgate import Client")
    yield "`--help`", lambda: "approve" in at.run("--help")

    yield "The hook, for a free tool", lambda: not at.hook("PreToolUse", "Read", name)
    yield (
        "The hook, before an allowed call",
        lambda: at.hook("PreToolUse", "Bash", name, f"make {name}") == "allow",
    )
    yield "The hook, after it", lambda: not at.hook("PostToolUse", "Bash", name)
    expect(agent.actions(tool="Bash").items[0].result == "ok", "The hook reported no outcome.")
    yield "The hook, after its batch", lambda: not at.hook("PostToolBatch", "Bash", name)

    action = agent.propose("post", {"text": name}, run_id=name)
    yield "`list`", lambda: action.id in at.run("list")
    yield "`show`", lambda: action.digest in at.run("show", action.id)
    yield "`approve`", lambda: action.id in at.run("approve", action.id, "--digest", action.digest)
    yield "`user add`", lambda: at.run("user", "add", name) == ""
    yield "`token create`", lambda: at.run("token", "create", "--user", name).startswith("dg_")


def _medians(times: dict[str, list[float]]) -> dict[str, float]:
    return {title: 1000 * median(seconds) for title, seconds in times.items()}
