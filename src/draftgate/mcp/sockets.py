"""The stdio protocol over a WebSocket, for `draftgate mcp` to relay.

A text frame is one line of it. A binary frame from the bridge is a receipt: the JSON of the id of a
tool call whose answer it is about to hand over.
"""

import json
import secrets
from contextlib import suppress
from typing import Any

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectSendStream
from mcp import types
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from starlette.status import WS_1008_POLICY_VIOLATION, WS_1012_SERVICE_RESTART
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from draftgate.bodies import on_behalf_of
from draftgate.errors import Problem, TooLarge, Unauthenticated
from draftgate.gateway import Gateway
from draftgate.mcp.deliveries import Deliveries
from draftgate.mcp.server import TenantServer
from draftgate.mcp.visits import Visit

_Incoming = SessionMessage | Exception


async def serve_socket(
    gateway: Gateway, server: TenantServer, socket: WebSocket, secret: str
) -> None:
    await socket.accept()
    link = _Socket(gateway, server.deliveries, socket, secret)
    hear, heard = anyio.create_memory_object_stream[_Incoming](1)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(link.listen, hear)
        tasks.start_soon(link.close_after, server, tasks.cancel_scope)
        await server.run(heard, link, server.create_initialization_options())
        tasks.cancel_scope.cancel()


class _Socket:
    """Also the SDK's outgoing stream."""

    def __init__(
        self, gateway: Gateway, deliveries: Deliveries, socket: WebSocket, secret: str
    ) -> None:
        self._deliveries = deliveries
        self._gateway, self._socket, self._secret = gateway, socket, secret
        self._session = secrets.token_hex(16)

    async def listen(self, hear: MemoryObjectSendStream[_Incoming]) -> None:
        async with hear:
            while (frame := await self._socket.receive())["type"] == "websocket.receive":
                if receipt := frame.get("bytes"):
                    with suppress(ValueError, TypeError, RecursionError):
                        self._deliveries.receipt(self._session, json.loads(receipt))
                    continue
                body = (frame.get("text") or "").encode()
                try:
                    await hear.send(await self._admit(body))
                except Unauthenticated as problem:
                    self._gateway.monitor.refused("mcp", problem.code)
                    await self._close(WS_1008_POLICY_VIOLATION, problem.detail)
                    return
                except Problem as problem:
                    self._gateway.monitor.refused("mcp", problem.code)
                    await self._refuse(body, types.INTERNAL_ERROR, problem.detail)
                except ValueError:
                    await self._refuse(body, types.PARSE_ERROR, "This is not valid JSON-RPC.")

    async def close_after(self, server: TenantServer, scope: anyio.CancelScope) -> None:
        await server.wound_down.wait()
        await self._close(WS_1012_SERVICE_RESTART, "The gateway is shutting down.")
        scope.cancel()

    async def send(self, item: SessionMessage, /) -> None:
        # pydantic takes five times as long as msgspec to write a long text.
        message = item.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
        await self._send(msgspec.json.encode(message).decode())

    async def aclose(self) -> None:
        pass

    async def __aenter__(self) -> "_Socket":
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def _is_gone(self) -> bool:
        states = (self._socket.client_state, self._socket.application_state)
        return WebSocketState.DISCONNECTED in states

    async def _admit(self, body: bytes) -> SessionMessage:
        if len(body) > (limit := self._gateway.config.limits.body_bytes):
            raise TooLarge.body(limit)
        # For each message, so that revoking the token takes effect at once.
        person = on_behalf_of(self._socket.headers)
        caller = await self._gateway.tokens.authenticate_agent(self._secret, person)
        message = types.jsonrpc_message_adapter.validate_json(body, by_name=False)
        visit = Visit(
            caller, self._socket.headers, body, self._session, self._is_gone, is_bridged=True
        )
        return SessionMessage(message, ServerMessageMetadata(request_context=visit))

    async def _refuse(self, body: bytes, code: int, message: str) -> None:
        request_id: Any = None
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            request_id = json.loads(body)["id"]  # leniently, or its sender would wait for ever
        error = {"code": code, "message": message}
        await self._send(json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}))

    async def _send(self, text: str) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # the client has gone
            await self._socket.send_text(text)

    async def _close(self, code: int, reason: str) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.close(code, reason)
