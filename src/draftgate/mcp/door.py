"""Who is at /mcp, and which way they came: streamable HTTP, or the stdio bridge's WebSocket."""

import asyncio
import re
from collections.abc import Awaitable, Hashable
from contextlib import suppress
from functools import partial

from mcp import types
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from draftgate.bodies import bearer_token, on_behalf_of, read_body
from draftgate.core.people import Caller
from draftgate.errors import Forbidden, Problem, Unauthenticated, Unavailable
from draftgate.gateway import Gateway
from draftgate.hushing import hushed
from draftgate.mcp.server import TenantServer
from draftgate.mcp.sockets import serve_socket
from draftgate.mcp.visits import SCOPE_KEY, Visit

_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_OF_A_PROXY = ("forwarded", "via", "x-forwarded-for", "x-forwarded-proto", "x-real-ip")
_PING = b'event: message\r\ndata: {"jsonrpc":"2.0","id":"%b","method":"ping"}\r\n\r\n'


class Door:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._rooms: dict[str, _Room] = {}  # by tenant

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        send = _with_retry_after(send)
        with hushed(), suppress(ClientDisconnect):
            try:
                answer = await self._admit(scope, receive, send)
            except Problem as problem:
                self._gateway.monitor.refused("mcp", problem.code)
                answer = _refusal(problem)(scope, receive, send)
            await answer

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        """Raise what turns the request away, or return the serving of it."""
        headers, gateway = HTTPConnection(scope).headers, self._gateway
        self._check_origin(headers.get("origin"))
        secret = bearer_token(headers)
        caller = await gateway.tokens.authenticate_agent(secret, on_behalf_of(headers))
        room = await self._room(caller.tenant)
        if scope["type"] == "websocket":
            return serve_socket(gateway, room.server, WebSocket(scope, receive, send), secret)

        body = await read_body(Request(scope, receive), gateway.config.limits.body_bytes)
        request, session = _Received(body, receive), headers.get("mcp-session-id")
        scope["user"] = _as_user(caller)
        scope[SCOPE_KEY] = visit = Visit(
            caller,
            headers,
            body,
            session,
            lambda: request.is_gone,
            connection=_connection(caller, scope, headers),
            ping=request.ping,
        )
        await room.server.deliveries.receipts.hear(visit)
        return request.serve(room.sessions.handle_request, scope, send)

    def _check_origin(self, origin: str | None) -> None:
        is_own = origin is None or f"{self._gateway.url}/".startswith(f"{origin}/")
        if not (is_own or _LOOPBACK.fullmatch(origin or "")):
            raise Forbidden("A page of another site may not use this gateway.")

    async def _room(self, tenant: str) -> "_Room":
        if self._gateway.stopping.is_set():
            raise Unavailable("The gateway is shutting down.")
        room = self._rooms.get(tenant)
        if room is None or room.kept.done():
            room = self._rooms[tenant] = _Room(self._gateway, tenant)
        await room.is_ready.wait()
        return room


class _Room:
    """A tenant's server and its sessions, kept until the gateway stops."""

    def __init__(self, gateway: Gateway, tenant: str) -> None:
        self.server = TenantServer(gateway, tenant)
        self.sessions = StreamableHTTPSessionManager(
            self.server, max_request_body_size=gateway.config.limits.body_bytes
        )
        self.is_ready = asyncio.Event()
        self.kept = asyncio.create_task(self._keep(gateway))

    async def _keep(self, gateway: Gateway) -> None:
        async with self.sessions.run():
            self.is_ready.set()
            await gateway.stopping.wait()
            await self.server.wind_down()


class _Received:
    """A request whose body has been read, for the SDK to read again."""

    def __init__(self, body: bytes, receive: Receive) -> None:
        self._unread: list[Message] = [{"type": "http.request", "body": body}]
        self._receive = receive
        self._ping = b""
        self.is_gone = False

    def ping(self, id: str) -> None:
        self._ping = _PING % id.encode()

    async def serve(self, app: ASGIApp, scope: Scope, send: Send) -> None:
        try:
            await app(scope, self._read, partial(self._write, send))
        finally:
            self.is_gone = True  # a server that is stopping ends streams that have no answer yet

    async def _read(self) -> Message:
        message = self._unread.pop() if self._unread else await self._receive()
        self.is_gone = self.is_gone or message["type"] == "http.disconnect"
        return message

    async def _write(self, send: Send, message: Message) -> None:
        """The ping comes first, for a client reads no further than the answer."""
        event = message.get("body", b"")
        if self._ping and event.startswith(b"event:") and b'"result":' in event:
            message = {**message, "body": self._ping + event}
        await send(message)


def _connection(caller: Caller, scope: Scope, headers: Headers) -> Hashable:
    """None unless it is the client's own. A proxy's outlasts a client that it failed to answer."""
    if scope["http_version"] != "1.1" or not (scope.get("client") and scope.get("server")):
        return None
    address, port = scope["server"]  # a proxy need not add a header, but its clients dial another
    hosts = [f"{one}:{port}" for one in (address, f"[{address}]", "localhost")]
    is_own = headers.get("host") in hosts and not any(name in headers for name in _OF_A_PROXY)
    return (caller.name, *scope["client"]) if is_own else None


def _with_retry_after(send: Send) -> Send:
    """Done to the response, because the SDK has a 503 of its own for too many sessions."""

    async def sending(message: Message) -> None:
        if message.get("status") == Unavailable.status:
            MutableHeaders(scope=message).setdefault("Retry-After", "1")
        await send(message)

    return sending


def _refusal(problem: Problem) -> Response:
    """Of any other body, the SDKs tell their users only that there was an error."""
    error = {
        "code": types.INVALID_REQUEST,
        "message": problem.detail,
        "data": {"code": problem.code},
    }
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(problem, Unauthenticated) else None
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, problem.status, headers)


def _as_user(caller: Caller) -> AuthenticatedUser:
    """By this the SDK keeps a session to the caller who opened it."""
    token = AccessToken(token="", client_id=caller.name, subject=caller.acts_for, scopes=[])
    return AuthenticatedUser(token)
