"""What one upstream shares besides tools: knowing which resources and prompts are its own, and
following the resources that clients have subscribed to."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from mcp import MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent

from draftgate.tools import NoAnswer
from draftgate.upstreams.connection import Connection
from draftgate.upstreams.link import Link

# method: the capability that it needs, the key of its items, and the key that names each
LISTS = {
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}


@dataclass
class _Followed:
    task: asyncio.Task[None] = field(init=False)
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    followers: int = 0


class Share:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._names: dict[str, set[str]] = {}  # by method
        self._followed: dict[str, _Followed] = {}

    def offering(self, capability: str) -> Connection | None:
        connection = self.link.connection
        return connection if connection and getattr(connection.capabilities, capability) else None

    def notice(self, event: ServerEvent) -> None:
        if not isinstance(event, ResourceUpdated):
            self._names = {}

    async def lists_prompt(self, name: str) -> bool:
        return name in await self._listed("prompts/list")

    async def lists_resource(self, uri: str) -> bool:
        return uri in await self._listed("resources/list")

    async def has_template_for(self, uri: str) -> bool:
        stems = (re.split(r"\{", one)[0] for one in await self._listed("resources/templates/list"))
        return any(map(uri.startswith, stems))

    @asynccontextmanager
    async def following(self, uri: str) -> AsyncIterator[None]:
        """Have the upstream tell of changes to a resource, through any restart."""
        if (followed := self._followed.get(uri)) is None:
            followed = self._followed[uri] = _Followed()
            followed.task = asyncio.create_task(self._follow(uri, followed.begun))
        followed.followers += 1
        try:
            if self.link.connection:
                await followed.begun.wait()
            yield
        finally:
            followed.followers -= 1
            if not followed.followers:
                self._followed.pop(uri).task.cancel()

    async def _listed(self, method: str) -> set[str]:
        capability, items, key = LISTS[method]
        names = self._names
        if method not in names and (connection := self.offering(capability)):
            with suppress(MCPError, NoAnswer):
                names[method] = {item[key] for item in await connection.list_all(method, items)}
        return names.get(method, set())

    async def _follow(self, uri: str, begun: asyncio.Event) -> None:
        while True:
            connection = await self.link.connected(patience=None)
            with suppress(MCPError, NoAnswer, SubscriptionLost, TimeoutError):
                async with _subscription(connection, uri):
                    begun.set()
                    await connection.ended.wait()
            begun.set()
            await connection.ended.wait()


@asynccontextmanager
async def _subscription(connection: Connection, uri: str) -> AsyncIterator[None]:
    if connection.is_modern:
        async with connection.client.listen(resource_subscriptions=[uri]):
            yield
        return
    await connection.request("resources/subscribe", {"uri": uri})
    try:
        yield
    finally:
        with suppress(MCPError, NoAnswer):
            await connection.request("resources/unsubscribe", {"uri": uri})
