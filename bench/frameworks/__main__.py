"""Count the writes that one approved refund causes in each framework, with draftgate and without.

The gateway is a real `draftgate serve`.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import cast

from bench import ROOT, site
from bench.frameworks import Driver, Job
from bench.frameworks.ordeals import ORDEALS, Paused
from draftgate import Client, Gateway

FRAMEWORKS = {
    "langchain": "LangChain",
    "openai_agents": "OpenAI Agents",
    "pydantic_ai": "Pydantic AI",
    "claude": "Claude Agent SDK",
}
WAYS = {"own": "its own approval", "draftgate": "draftgate"}
_NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
# Short, because the claim of an agent that was killed is waited out.
_CONFIG = """
execution.lease = "3s"
agent_tools.{tool}.timeout = "5s"
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.frameworks", description=__doc__)
    parser.add_argument("--only", choices=FRAMEWORKS, help="print its rows, and no heading")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=[*WAYS])
    parser.add_argument("--database-url", default="", help="an empty one; default: a SQLite file")
    options = parser.parse_args()
    if options.database_url and not options.only:
        parser.error("--database-url needs --only, for each framework takes a new database.")
    site.isolate()  # an ordeal adds an approver, and rejects whatever else is pending
    if options.only:
        os.environ.update(_NO_TELEMETRY, DRAFTGATE_DATABASE_URL=options.database_url)
        for row in _rows(options.only, options.ways):
            print(f"| {' | '.join(row)} |", flush=True)
        return
    print(
        f"| Framework | With | {' | '.join(ORDEALS)} |\n|{'---|' * (len(ORDEALS) + 2)}", flush=True
    )
    for name in FRAMEWORKS:  # apart, so that each process has imported only its own
        command = ["-m", "bench.frameworks", "--only", name, "--ways", *options.ways]
        subprocess.run([sys.executable, *command], cwd=ROOT, check=True)


def _rows(name: str, ways: list[str]) -> Iterator[list[str]]:
    driver = cast(Driver, import_module(f"bench.frameworks.{name}"))
    runs = count()
    with tempfile.TemporaryDirectory(prefix="draftgate-frameworks-") as temporary:
        config = Path(temporary, "draftgate.toml")
        config.write_text(_CONFIG.format(tool=driver.TOOL))
        agent_token, approver_token = asyncio.run(_enrol(config))
        with site.served(config) as url, Client(url, approver_token) as approver:

            def pause(*decisions: bool) -> Paused:
                # An unknown outcome or a rejection would answer the same refund in a later run.
                run = f"run{next(runs)}"
                own = {f"{run}-order{number}": yes for number, yes in enumerate(decisions)}
                gateway = (url, agent_token) if way == "draftgate" else None
                job = Job(Path(temporary, run), tuple(own), gateway)
                job.state.mkdir(parents=True)
                return Paused(driver, job, approver, own)

            for way in ways:
                yield [FRAMEWORKS[name], WAYS[way], *(one(pause) for one in ORDEALS.values())]


async def _enrol(config: Path) -> tuple[str, str]:
    async with Gateway(config) as gateway:
        await gateway.people.add("clerk")
        await gateway.people.add("finance-1", ["approver"])
        tokens = gateway.tokens
        return await tokens.for_agent("helpdesk", "clerk"), await tokens.for_person("finance-1")


if __name__ == "__main__":
    main()
