"""Time a read through the gateway, beside the same read made directly by the same MCP client."""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from statistics import median

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from bench import ROOT, report
from bench.parts import Bench
from bench.roster import DATABASES
from support.outside import Outside
from support.postgres import free_port

SIZES = {"1 KB": 1_000, "100 KB": 100_000, "1 MB": 1_000_000}
WAYS = ("stdio", "HTTP")
_DRAFTGATE = str(Path(sys.executable).with_name("draftgate"))
_WARM_UP = 10


def measure(bench: Bench) -> str:
    heads = [f"Through draftgate, {DATABASES[one]}" for one in bench.databases]
    rows = [row for way in WAYS for row in asyncio.run(_rows(bench, way))]
    return report.table(["A read, in ms", "Direct", *heads], rows)


async def _rows(bench: Bench, way: str) -> list[list[str]]:
    rows, seconds = [], bench.runs * bench.seconds
    with ExitStack() as stack:
        settings = [stack.enter_context(bench.empty(one)) for one in bench.databases]
        folder, urls = settings[0].folder, [one.postgresql_url or "" for one in settings]
        async with _clients(way, folder, urls) as clients:
            for size, length in SIZES.items():
                direct, *gated = await _time(clients, folder / "files", length, seconds)
                beside = (f"{one:.2f} ({one / direct:.1f}x)" for one in gated)
                rows.append([f"{way}, {size}", f"{direct:.2f}", *beside])
    return rows


async def _time(clients: Sequence[Client], folder: Path, size: int, seconds: float) -> list[float]:
    """The median for each. They take turns, so that a slow moment falls on all of them."""
    file, deadline = folder / "notes.txt", time.monotonic() + seconds
    times: list[list[float]] = [[] for _ in clients]
    for turn in count():
        file.write_text(text := (f"Line {turn} of a file that changes.\n" * size)[:size])
        for client, taken in zip(clients, times, strict=True):
            began = time.perf_counter()
            result = await client.call_tool("read_text_file", {"path": str(file)})
            taken.append(time.perf_counter() - began)
            if getattr(result.content[0], "text", None) != text:
                raise SystemExit(
                    "A read gave something else than the file, so there are no figures."
                )
        if turn > 2 * _WARM_UP and time.monotonic() > deadline:
            break
    return [1000 * median(taken[_WARM_UP:]) for taken in times]


@asynccontextmanager
async def _clients(way: str, folder: Path, urls: list[str]) -> AsyncIterator[list[Client]]:
    """The direct client, and then one for each database."""
    (files := folder / "files").mkdir()
    async with AsyncExitStack() as stack:
        if way == "stdio":
            command = Outside().filesystem(files)
            upstream, clients = (
                f'command = {json.dumps(command)}\npack = "filesystem"',
                [_stdio(command)],
            )
        else:
            port = free_port()
            await stack.enter_async_context(
                _serving([sys.executable, "-m", "bench.file_server", str(port)], port, {})
            )
            address = f"http://127.0.0.1:{port}/mcp"
            upstream = f'url = "{address}"\ntrust_annotations = true'
            clients = [await _http(stack, address, "")]
        for url in urls:
            config = Path(tempfile.mkdtemp(dir=folder), "draftgate.toml")
            config.write_text(f"[upstreams.files]\n{upstream}\n")
            clients.append(await _gated(stack, way, config, url))
        yield [await stack.enter_async_context(client) for client in clients]


async def _gated(stack: AsyncExitStack, way: str, config: Path, url: str) -> Client:
    port = free_port()
    env = {"DRAFTGATE_CONFIG": str(config), "DRAFTGATE_DATABASE_URL": url}
    create = await asyncio.create_subprocess_exec(
        *(_DRAFTGATE, "token", "create", "--agent", "reader"),
        env=os.environ | env,
        stdout=asyncio.subprocess.PIPE,
    )
    token = (await create.communicate())[0].decode().strip()
    await stack.enter_async_context(_serving([_DRAFTGATE, "serve", f"--port={port}"], port, env))
    address = f"http://127.0.0.1:{port}"
    if way == "stdio":
        return _stdio([_DRAFTGATE, "mcp"], DRAFTGATE_URL=address, DRAFTGATE_TOKEN=token)
    return await _http(stack, f"{address}/mcp", token)


def _stdio(command: list[str], **env: str) -> Client:
    return Client(StdioServerParameters(command=command[0], args=command[1:], env=env))


async def _http(stack: AsyncExitStack, url: str, token: str) -> Client:
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}".strip()}, timeout=60)
    await stack.enter_async_context(http)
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
        yield
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
