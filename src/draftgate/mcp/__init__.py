"""The MCP door, at /mcp. The SDK is an extra and slow to import, so it is loaded on first use."""

import asyncio
from importlib import import_module

from starlette.responses import PlainTextResponse
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from draftgate.errors import NEEDS_MCP
from draftgate.gateway import Gateway


def routes(gateway: Gateway) -> list[BaseRoute]:
    door = _OnFirstUse(gateway)
    return [Route("/mcp", door), WebSocketRoute("/mcp", door)]


class _OnFirstUse:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._door: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._door is None:
            try:
                module = await asyncio.to_thread(import_module, "draftgate.mcp.door")
            except ImportError:
                await PlainTextResponse(NEEDS_MCP, 501)(scope, receive, send)
                return
            self._door = self._door or module.Door(self._gateway)
        await self._door(scope, receive, send)
