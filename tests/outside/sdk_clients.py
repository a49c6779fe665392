"""The official SDKs' clients behind one face: `tools`, and `call` with a result as plain JSON."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

MODERN = "2026-07-28"


@dataclass
class Agent:
    tools: list[dict]
    send: Any

    async def call(self, tool, **arguments):
        return await self.send(tool, arguments)


def over_http(proxy):
    headers = {"Authorization": f"Bearer {proxy.tokens['agent']}"}
    return {"url": f"{proxy.url}/mcp", "headers": headers}


def over_stdio(proxy):
    env = {"DRAFTGATE_CONFIG": str(proxy.config), "DRAFTGATE_TOKEN": proxy.tokens["agent"]}
    return {"stdio": {"command": "draftgate", "args": ["mcp"], "env": env}}


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


@asynccontextmanager
async def python_client(mode, *, stdio=None, url=None, headers=None):
    async with AsyncExitStack() as stack:
        if stdio:
            server = StdioServerParameters(**stdio)
        else:
            http = httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False)
            server = streamable_http_client(url, http_client=await stack.enter_async_context(http))
        yield await stack.enter_async_context(Client(server, mode=mode))


@asynccontextmanager
async def python(outside, way, *, mode):
    async def send(tool, arguments):
        return plain(await client.call_tool(tool, arguments))

    async with python_client(mode, **way) as client:
        assert (client.protocol_version == MODERN) == (mode == "auto")
        yield Agent(plain(await client.list_tools())["tools"], send)


@asynccontextmanager
async def typescript(outside, way, *, major, mode=None):
    async def receive():
        answer = json.loads(await process.stdout.readline())
        assert "raised" not in answer
        return answer

    async def send(tool, arguments):
        process.stdin.write(json.dumps({"name": tool, "arguments": arguments}).encode() + b"\n")
        return await receive()

    settings = {"project": str(outside.node_project), "major": major, "mode": mode, **way}
    process = await asyncio.create_subprocess_exec(
        outside.node,
        Path(__file__).with_name("sdk_client.cjs"),
        json.dumps(settings),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=2**24,
    )
    try:
        opening = await receive()
        assert (opening.get("revision") == MODERN) == (mode == "auto")
        yield Agent(opening["tools"], send)
    finally:
        process.stdin.close()
        await process.communicate()


CLIENTS = {
    "python-modern": partial(python, mode="auto"),
    "python-handshake": partial(python, mode="legacy"),
    "typescript-1": partial(typescript, major=1),
    "typescript-2-modern": partial(typescript, major=2, mode="auto"),
    "typescript-2-handshake": partial(typescript, major=2),
}
WAYS = {"http": over_http, "stdio": over_stdio}
