"""The MCP door, at /mcp. The SDK is an extra and slow to import, so it is loaded on first use."""

import asyncio
import logging
from importlib import import_module

from starlette.responses import PlainTextResponse
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from draftgate.extras import MissingExtra, needed
from draftgate.gateway import Gateway

log = logging.getLogger(__name__)

# The command names a path on this host, which is not for a caller who has shown no token.
_NO_EXTRA = "This gateway lacks the mcp extra. Its log has the `pip install` command for that."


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
                with needed("mcp"):
                    module = await asyncio.to_thread(import_module, "draftgate.mcp.door")
            except MissingExtra as error:
                log.error("/mcp is shut until a restart. %s", error)
                self._door = PlainTextResponse(_NO_EXTRA, 501)
            else:
                self._door = self._door or module.Door(self._gateway)
        await self._door(scope, receive, send)
