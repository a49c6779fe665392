"""The world's gateway in front of the ledger server, and real SDK clients in front of that."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from world import ADMIN, AGENT, FINANCE_1

SERVER = str(Path(__file__).with_name("ledger_server.py"))
ALLOW = '[[rules]]\nname = "free"\ntools = ["pay"]\ndecision = "allow"\n'
SMALL = ALLOW + 'when = "params.amount * 2.0 <= 200.0"\n'
BRIEF, LONG = 'mcp.hold = "50ms"\n', 'mcp.hold = "2m"\n'
PAY = {"amount": 5}
eras = pytest.mark.parametrize("mode", ["auto", "legacy"])
DOWN = '[upstreams.down]\ncommand = ["no-such-program"]\nprefix = "x_"\n'
SECRET = 'sk_live_"9f/8e+7d'


class Bank:
    def __init__(self, folder, name="bank"):
        self.name, self.folder = name, folder / name
        self.folder.mkdir()
        self.command = [sys.executable, SERVER, str(self.folder)]

    def config(self, more="trust_annotations = true"):
        return f"[upstreams.{self.name}]\ncommand = {json.dumps(self.command)}\n{more}\n"

    @property
    def ledger(self):
        file = self.folder / "ledger"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def define(self, *tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def let_go(self):
        (self.folder / "go").touch()


async def eventually(check):
    """For what another process does in its own time."""
    async with asyncio.timeout(60):
        while not (found := await check() if asyncio.iscoroutinefunction(check) else check()):
            await asyncio.sleep(0.02)
    return found


async def actions(world, **wanted):
    return (await world.gateway.actions(ADMIN, **wanted)).items


async def the_pending(world):
    async def look():
        return await actions(world, state="pending")

    [action] = await eventually(look)
    return action


@asynccontextmanager
async def mcp_client(world, mode="auto", caller=AGENT, headers=(), **options):
    token = await world.gateway.tokens.for_agent(caller.name, caller.acts_for, tenant=caller.tenant)
    headers = {"Authorization": f"Bearer {token}", **dict(headers)}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        transport = streamable_http_client(f"{world.gateway.url}/mcp", http_client=http)
        async with Client(transport, mode=mode, **options) as client:
            yield client


def said(result):
    return "\n".join(block.text for block in result.content)


def action_of(result):
    return result.meta["dev.draftgate/action"]


async def decided(world, result, approve=True, note=None):
    action = await world.gateway.get(ADMIN, action_of(result)["id"])
    if approve:
        return await world.approve(action)
    return await world.gateway.reject(FINANCE_1, action.id, note=note)


ENVELOPE = {
    types.PROTOCOL_VERSION_META_KEY: "2026-07-28",
    types.CLIENT_CAPABILITIES_META_KEY: {},
}


def request(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def modern_headers(method, name):
    return {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": name}


async def run(world, tool, input=None, **options):
    return await world.propose(tool, input or {}, wait=60, **options)


def text(action):
    return action.result["content"][0]["text"]


async def tools(world, caller=AGENT):
    return {tool.name: tool for tool in await world.gateway.tools(caller) if tool.upstream}


async def has_tool(world, name):
    async def check():
        return name in await tools(world)

    await eventually(check)
