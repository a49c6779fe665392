"""What draftgate is given, embedded or served: one tool, one rule, an agent and an approver."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from bench import ROOT, target
from bench.contestants import Setting
from draftgate import Caller, Gateway, tool
from support.postgres import free_port

AGENT, APPROVER = Caller("helpdesk", acts_for="clerk"), Caller("finance-1")
WAIT = 60
WRITES_FILE = "writes.json"

_CONFIG = """
tools = ["{tools}"]

[limits]
requests_per_hour = 100_000_000  # still counted, never reached

[[rules]]
name = "refunds"
tools = ["refund"]
when = "params.amount > 1000"
decision = "review"
approvers = ["finance"]
"""


@tool(version="1")
async def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    return target.refund(order_id, amount)


def isolate() -> None:
    """Keep this process and its children away from the user's own gateway, key and proxy."""
    for name in [name for name in os.environ if name.startswith("DRAFTGATE_")]:
        del os.environ[name]
    os.environ["no_proxy"] = "*"


def configure(setting: Setting, tools: str) -> Path:
    """Point this process and its children at the trial's database, and return the config file."""
    os.environ["DRAFTGATE_DATABASE_URL"] = setting.database_url
    file = setting.folder / "draftgate.toml"
    file.write_text(_CONFIG.format(tools=tools))
    return file


async def enrol(gateway: Gateway) -> None:
    await gateway.people.add("clerk")
    await gateway.people.add(APPROVER.name, ["finance"])
    await gateway.people.add_agent(AGENT.name)


async def cycle(gateway: Gateway, order: str, tool: str = "refund") -> str:
    """Embedded. Returns the tool's result."""
    input = {"order_id": order, "amount": target.AMOUNT}
    held = await gateway.propose(AGENT, tool, input, run_id=order)
    check_held(held.state)
    done = await gateway.approve(APPROVER, held.id, digest=held.digest, wait=WAIT)
    return str(done.result)


@contextmanager
def served(config: Path) -> Iterator[str]:
    """Run `draftgate serve`, and yield its URL once it is ready."""
    port, program = free_port(), Path(sys.executable).with_name("draftgate")
    url, command = f"http://127.0.0.1:{port}", [str(program), "serve", "--port", str(port)]
    env = os.environ | {"PYTHONPATH": str(ROOT), "DRAFTGATE_CONFIG": str(config)}
    with subprocess.Popen(command, cwd=config.parent, env=env) as server:
        try:
            while not _is_ready(url):
                if server.poll() is not None:
                    raise RuntimeError(f"draftgate serve exited with status {server.returncode}.")
                time.sleep(0.05)
            yield url
        finally:
            server.terminate()


def _is_ready(url: str) -> bool:
    try:
        return httpx2.get(f"{url}/healthz").is_success
    except httpx2.TransportError:
        return False


def check_held(state: str) -> None:
    target.expect(state == "pending", f"A proposal was {state} before anyone approved it.")
