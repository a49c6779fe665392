"""A served gateway whose tools run in the agent's process, and people who decide on cue."""

import asyncio
from contextlib import asynccontextmanager, closing

from world import ADMIN, AGENT, FINANCE_1, RULES

from draftgate import Caller, Client

CONFIG = (
    """
[agent_tools.credit]
risk = "medium"

[agent_tools.note]

[[rules]]
name = "notes"
tools = ["note"]
decision = "allow"
"""
    + RULES
)


class Gated:
    """`credit` needs an approver, `note` needs nobody, and `refund` is the gateway's own tool."""

    def __init__(self, world, client, token):
        self.world, self.client, self.token = world, client, token
        self.gateway, self.url = world.gateway, client.url

    async def pending(self, count=1):
        """Waits until so many actions are pending, and returns them, oldest first."""
        async with asyncio.timeout(60):
            while len(found := (await self.gateway.actions(ADMIN, state="pending")).items) < count:
                await asyncio.sleep(0.02)
        return found[::-1]

    async def actions(self):
        return (await self.gateway.actions(ADMIN)).items[::-1]

    async def approve(self, action):
        return await self.world.approve(action, wait=0)

    async def reject(self, action, note=None):
        return await self.gateway.reject(FINANCE_1, action.id, note=note)

    async def amend(self, action, **changes):
        """Returns the replacement, approved."""
        new = await self.gateway.amend(
            FINANCE_1, action.id, action.input | changes, digest=action.digest
        )
        await self.gateway.people.add("approver-2", ["approver", "finance"])
        return await self.world.approve(new, by=Caller("approver-2"), wait=0)


@asynccontextmanager
async def gated(world, config=CONFIG):
    """The gateway shares the test's event loop, so blocking code goes in `asyncio.to_thread`."""
    await world.restart(config)
    token = await world.gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)
    async with world.served() as url:
        with Client(url, token, retry_for=0) as client:
            yield Gated(world, client, token)


TROUBLES = ("is down", "answers 500", "hangs")


@asynccontextmanager
async def troubled(trouble):
    """A client of a gateway in that trouble."""

    async def answer(reader, writer):
        with closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            if trouble == "answers 500":
                writer.write(b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            await reader.read()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        if trouble == "is down":
            server.close()
        with Client(url, "token", retry_for=0, request_timeout=0.2) as client:
            yield client
