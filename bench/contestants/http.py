"""A real `draftgate serve`, called with tokens over loopback. The load shares its cores."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from bench import site, target
from bench.contestants import Cycle, Setting
from draftgate import Gateway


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

    with site.served(site.configure(setting, tools="bench.served_tools")) as url:
        pool = aiohttp.TCPConnector(limit=setting.callers)
        async with aiohttp.ClientSession(url, connector=pool, raise_for_status=True) as session:
            yield cycle
    target.writes += json.loads((setting.folder / site.WRITES_FILE).read_text())
