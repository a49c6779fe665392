"""A real `draftgate serve`, called with tokens over loopback. The load shares its cores."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp

from bench import ROOT, site, target
from bench.contestants import Cycle, Setting
from draftgate import Gateway
from support.postgres import free_port


@asynccontextmanager
async def start(setting: Setting) -> AsyncIterator[Cycle]:
    async def post(token: str, path: str, body: dict[str, Any]) -> Any:
        headers = {"Authorization": f"Bearer {token}"}
        async with session.post(path, json=body, headers=headers) as response:
            return await response.json()

    async def cycle(order: str) -> str:
        input = {"order_id": order, "amount": target.AMOUNT}
        held = await post(agent, "/v1/actions", {"tool": "refund", "input": input, "run_id": order})
        site.check_held(held["state"])
        approve = f"/v1/actions/{held['id']}/approve?wait={site.WAIT}"
        done = await post(approver, approve, {"digest": held["digest"]})
        return str(done["result"])

    async with Gateway(site.configure(setting, tools="bench.site")) as gateway:
        await site.enrol(gateway)
        agent = await gateway.tokens.for_agent(site.AGENT.name, site.AGENT.acts_for)
        approver = await gateway.tokens.for_person(site.APPROVER.name)

    async with (
        _serve(site.configure(setting, tools="bench.served_tools")) as url,
        aiohttp.ClientSession(
            url, connector=aiohttp.TCPConnector(limit=setting.callers), raise_for_status=True
        ) as session,
    ):
        yield cycle
    target.writes += json.loads((setting.folder / site.WRITES_FILE).read_text())


@asynccontextmanager
async def _serve(config: Path) -> AsyncIterator[str]:
    port = free_port()
    server = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("draftgate"),
        *("serve", "--config", config, "--port", str(port)),
        cwd=config.parent,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    url = f"http://127.0.0.1:{port}"
    try:
        while not await _is_ready(url):
            if server.returncode is not None:
                raise RuntimeError(f"draftgate serve exited with status {server.returncode}.")
            await asyncio.sleep(0.05)
        yield url
    finally:
        if server.returncode is None:
            server.terminate()
        await server.wait()


async def _is_ready(url: str) -> bool:
    try:
        async with aiohttp.request("GET", f"{url}/healthz") as response:
            return response.ok
    except aiohttp.ClientConnectionError:
        return False
