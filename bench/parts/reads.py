"""Time a read and an approved write through the gateway, beside the same MCP call made directly.

Over stdio the server is the reference filesystem server, with its pack, so a write is drafted twice
and verified. Over HTTP it is a plain one. A write replaces every line of the file. Its time covers
the call, an approver's fetching and approving it over the API, and the agent's `draftgate_wait`.
"""

import asyncio
import json
import os
import secrets
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from bench import ROOT, report, site
from bench.desk import PROGRAM
from bench.parts import Bench
from bench.roster import DATABASES
from bench.target import expect
from draftgate import Config, Gateway
from draftgate.mcp.shapes import ACTION_KEY
from draftgate.names import WAIT
from support.outside import Outside
from support.postgres import free_port

SIZES = (1_000, 100_000, 1_000_000)
TRANSPORTS = ("stdio", "HTTP")
_WARM_UP = 5
_LIMITS = "limits.requests_per_hour = 100_000_000\n"
_NO_HOLD = 'mcp.hold = "1ms"\n'  # the approver learns of the action at once, without polling


class Way(NamedTuple):
    agent: Client
    approver: httpx2.AsyncClient | None = None
    """None on the direct way."""


Work = Callable[[Way, Path, str], Awaitable[float]]
"""Given a file and a new text for it, gives the seconds that its calls took."""


def measure(bench: Bench) -> str:
    heads = [f"Through draftgate, {DATABASES[one]}" for one in bench.databases]
    rows = [
        row
        for title, work, settings in (("A read", _read, ""), ("A write", _write, _NO_HOLD))
        for transport in TRANSPORTS
        for row in asyncio.run(_rows(bench, f"{title}, {transport}", transport, work, settings))
    ]
    return report.table(["In ms", "Direct", *heads], rows)


async def _rows(
    bench: Bench, title: str, transport: str, work: Work, settings: str
) -> list[list[str]]:
    rows, seconds = [], bench.runs * bench.seconds / 2
    with ExitStack() as stack:
        places = [stack.enter_context(bench.empty(one)) for one in bench.databases]
        folder, urls = places[0].folder, [one.postgresql_url or "" for one in places]
        async with _ways(transport, folder, urls, settings) as ways:
            for length in map(bench.scaled, SIZES):
                file = folder / "files" / "notes.txt"
                direct, *gated = await _time(ways, work, file, length, seconds)
                beside = (f"{one:.2f} ({one / direct:.1f}x)" for one in gated)
                rows.append([f"{title}, {length / 1000:,g} kB", f"{direct:.2f}", *beside])
    return rows


async def _time(
    ways: Sequence[Way], work: Work, file: Path, size: int, seconds: float
) -> list[float]:
    """The median for each. They take turns, so that a slow moment falls on all of them."""
    deadline, times = time.monotonic() + seconds, [list[float]() for _ in ways]
    while len(times[0]) < 2 * _WARM_UP or time.monotonic() < deadline:
        for way, taken in zip(ways, times, strict=True):
            text = (f"{secrets.token_hex(5)} is in this file.\n" * (size // 28 + 1))[:size]
            taken.append(await work(way, file, text))
    return [1000 * median(taken[_WARM_UP:]) for taken in times]


async def _read(way: Way, file: Path, text: str) -> float:
    file.write_text(text)
    began = time.perf_counter()
    result = await way.agent.call_tool("read_text_file", {"path": str(file)})
    taken = time.perf_counter() - began
    expect(getattr(result.content[0], "text", None) == text, "A read did not give the file.")
    return taken


async def _write(way: Way, file: Path, text: str) -> float:
    began = time.perf_counter()
    result = await way.agent.call_tool("write_file", {"path": str(file), "content": text})
    if way.approver:
        action_id = (result.meta or {})[ACTION_KEY]["id"]
        held = (await way.approver.get(path := f"/v1/actions/{action_id}")).json()
        site.check_held(held["state"])
        await way.approver.post(f"{path}/approve?wait={site.WAIT}", json={"digest": held["digest"]})
        result = await way.agent.call_tool(WAIT, {"action_id": action_id})
    taken = time.perf_counter() - began
    expect(not result.is_error and file.read_text() == text, "A write did not reach the file.")
    return taken


@asynccontextmanager
async def _ways(
    transport: str, folder: Path, urls: list[str], settings: str
) -> AsyncIterator[list[Way]]:
    """The direct way, and then one for each database."""
    (files := folder / "files").mkdir()
    async with AsyncExitStack() as stack:
        if transport == "stdio":
            command = Outside().filesystem(files)
            upstream = f'command = {json.dumps(command)}\npack = "filesystem"'
            ways = [Way(_stdio(command))]
        else:
            port = free_port()
            await stack.enter_async_context(
                _serving([sys.executable, "-m", "bench.file_server", str(port)], port, {})
            )
            address = f"http://127.0.0.1:{port}/mcp"
            upstream = f'url = "{address}"\ntrust_annotations = true'
            ways = [Way(await _http(stack, address, ""))]
        for url in urls:
            config = Path(tempfile.mkdtemp(dir=folder), "draftgate.toml")
            config.write_text(f"{_LIMITS}{settings}[upstreams.files]\n{upstream}\n")
            ways.append(await _gated(stack, transport, config, url))
        for way in ways:
            await stack.enter_async_context(way.agent)
        yield ways


async def _gated(stack: AsyncExitStack, transport: str, config: Path, url: str) -> Way:
    port = free_port()
    env = {"DRAFTGATE_CONFIG": str(config), "DRAFTGATE_DATABASE_URL": url}
    async with Gateway(Config.parse(_LIMITS, config, env)) as gateway:
        await gateway.people.add("boss", ["approver"])
        token = await gateway.tokens.for_agent("coder")
        approvers_token = await gateway.tokens.for_person("boss")
    await stack.enter_async_context(_serving([PROGRAM, "serve", f"--port={port}"], port, env))
    address = f"http://127.0.0.1:{port}"
    approver = await stack.enter_async_context(_bearing(approvers_token, address))
    if transport == "stdio":
        return Way(_stdio([PROGRAM, "mcp"], DRAFTGATE_URL=address, DRAFTGATE_TOKEN=token), approver)
    return Way(await _http(stack, f"{address}/mcp", token), approver)


def _bearing(token: str, url: str) -> httpx2.AsyncClient:
    headers = {"Authorization": f"Bearer {token}".strip()}
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60)


def _stdio(command: list[str], **env: str) -> Client:
    return Client(StdioServerParameters(command=command[0], args=command[1:], env=env))


async def _http(stack: AsyncExitStack, url: str, token: str) -> Client:
    http = await stack.enter_async_context(_bearing(token, url))
    return Client(streamable_http_client(url, http_client=http, max_sse_event_size=None))


@asynccontextmanager
async def _serving(command: list[str], port: int, env: dict[str, str]) -> AsyncIterator[None]:
    process = await asyncio.create_subprocess_exec(
        *command, cwd=ROOT, env=os.environ | env, stdout=asyncio.subprocess.DEVNULL
    )
    try:
        async with httpx2.AsyncClient(timeout=60) as http:
            while process.returncode is None:
                with suppress(httpx2.ConnectError):
                    await http.get(f"http://127.0.0.1:{port}/healthz")
                    break
                await asyncio.sleep(0.05)
        expect(process.returncode is None, f"{' '.join(command)} did not start.")
        yield
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
