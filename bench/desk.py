"""A gateway as a developer has one: tools of its own and of its agent's, and commands to run."""

import asyncio
import compileall
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import draftgate
from bench import ROOT, site
from bench.contestants import Setting
from bench.target import expect
from draftgate import Call, Draft, Gateway, tool

PROGRAM = str(Path(sys.executable).with_name("draftgate"))

_CONFIG = """
tools = ["bench.desk"]

[limits]
requests_per_hour = 100_000_000

[agent_tools.own_post]
[agent_tools.own_note]
[agent_tools.own_search]
effect = "read"
[agent_tools.Bash]
[agent_tools.Monitor]

[[rules]]
name = "allowed"
tools = ["note", "own_note", "Bash"]
decision = "allow"
"""


@tool(version="1")
async def post(text: str) -> int:
    """A write that needs an approver."""
    return len(text)


@tool(version="1")
async def note(text: str) -> int:
    """A write that a rule allows."""
    return len(text)


@tool(version="1", effect="read")
async def search(text: str) -> int:
    """A read."""
    return len(text)


@tool(version="1")
async def publish(text: str) -> int:
    """A write that needs an approver, with both steps."""
    return len(text)


@publish.draft
async def draft_publish(text: str) -> Draft:
    return Draft(params={"text": text}, summary="Publish a text", state={"open": True})


@publish.verify
async def find_published(call: Call) -> dict[str, Any]:
    return {"length": call.result}


@dataclass(frozen=True)
class Desk:
    config: Path
    agent: str
    approver: str
    """Their tokens."""

    def run(self, *words: str, input: str | None = None, token: str | None = None) -> str:
        """A whole `draftgate` process, by default the approver's."""
        env = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
            "DRAFTGATE_CONFIG": str(self.config),
            "DRAFTGATE_TOKEN": token or self.approver,
            "XDG_STATE_HOME": str(self.config.parent),
        }
        done = subprocess.run(
            [PROGRAM, *words], input=input, env=env, text=True, capture_output=True
        )
        expect(done.returncode == 0, f"draftgate {words[0]} failed: {done.stderr}")
        return done.stdout

    def hook(self, event: str, tool: str, call_id: str, text: str = "make") -> str | None:
        """One of Claude Code's events, as `draftgate hook install` has it sent. Any verdict."""
        use = {"tool_name": tool, "tool_use_id": call_id, "tool_input": {"command": text}}
        use["tool_response"] = {"stdout": "ok", "stderr": ""}
        given = {"hook_event_name": event, "session_id": "session", "cwd": "/srv"}
        given_json = json.dumps(given | ({"tool_calls": [use]} if "Batch" in event else use))
        answer = json.loads(self.run("hook", "run", f"--config={self.config}", input=given_json))
        verdict: str | None = answer.get("hookSpecificOutput", {}).get("permissionDecision")
        return verdict


def configure(setting: Setting) -> Path:
    # As an installer leaves it. From a checkout, each start might otherwise compile it again.
    compileall.compile_dir(Path(draftgate.__file__).parent, quiet=1)
    config = site.configure(setting, tools="bench.desk")
    config.write_text(_CONFIG)
    return config


@contextmanager
def served(config: Path) -> Iterator[tuple[Desk, str]]:
    """Also yields the gateway's URL."""

    async def enrol() -> Desk:
        async with Gateway(config) as gateway:
            await site.enrol(gateway)
            await gateway.people.add("reviewer", ["approver"])
            agent = await gateway.tokens.for_agent(site.AGENT.name, site.AGENT.acts_for)
            return Desk(config, agent, await gateway.tokens.for_person("reviewer"))

    desk = asyncio.run(enrol())
    (config.parent / ".draftgate").mkdir(exist_ok=True)
    (config.parent / ".draftgate/agent.token").write_text(desk.agent)
    with site.served(config) as url:
        yield desk, url


def milliseconds(work: Callable[[], object], runs: int, seconds: float = 0) -> float:
    """The median of at least so many runs and seconds, after one run to warm up."""
    work()
    times: list[float] = []
    while len(times) < runs or sum(times) < seconds:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return 1000 * median(times)
