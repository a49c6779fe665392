"""Reaching an upstream: as a process of the gateway's, or by URL."""

import json
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import JSONRPCError

from draftgate.config import UpstreamSettings
from draftgate.config.http import TURNED_AWAY
from draftgate.errors import ConfigError
from draftgate.upstreams import network

_CONNECTING = 10  # seconds
_SESSION = "mcp-session-id"
_LONGEST_LOG = 1024 * 1024


class Bounced(httpx2.RequestError):
    """An HTTP status in place of an answer, perhaps from something in front of the server."""

    def __init__(self, response: httpx2.Response) -> None:
        status, request = response.status_code, response.request
        super().__init__(f"HTTP {status}", request=request)
        self.was_turned_away = status in TURNED_AWAY  # the SDK sees to a session's 404
        # Many servers say 400 of a session that they do not know.
        self.ends_session = status == HTTPStatus.BAD_REQUEST and _SESSION in request.headers


def check(settings: UpstreamSettings) -> None:
    """Refuse what could never be sent, without quoting it."""
    if settings.url is not None and not re.fullmatch(r"https?://[^\s/]\S*", settings.url):
        raise ConfigError("url must start with http:// or https://, and hold no space.")
    for name, value in settings.headers.items():
        if not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ConfigError(f"header {name} must be one line of ASCII, with no space around it.")


@asynccontextmanager
async def by_command(
    settings: UpstreamSettings, folder: Path, log: Path, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    command, *args = settings.command or []
    env = network.inherited(os.environ, settings.env) | settings.env
    process = StdioServerParameters(command=command, args=args, env=env, cwd=folder)
    # What a server prints may hold parameters or credentials, so it stays in the private folder.
    log.parent.mkdir(exist_ok=True)
    is_full = log.exists() and log.stat().st_size > _LONGEST_LOG
    with log.open("w" if is_full else "a") as errors:
        async with stdio_client(process, errors) as (incoming, outgoing):
            yield _Watched(incoming, on_end), outgoing


@asynccontextmanager
async def by_url(settings: UpstreamSettings, on_end: Callable[[], None]) -> AsyncIterator[Any]:
    http = httpx2.AsyncClient(
        headers=settings.headers,
        timeout=httpx2.Timeout(None, connect=_CONNECTING),  # each request has a limit of its own
        # No write waits after its last check, or meets a server's closing of an idle connection.
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
        # A proxy only tunnels HTTPS. It would read a plain request, credentials and all.
        trust_env=str(settings.url).startswith("https:"),
        event_hooks={"response": [_bounce]},
    )
    # One request's network error must not take the others' answers with it.
    transport = streamable_http_client(
        str(settings.url),
        http_client=http,
        max_sse_event_size=None,
        keep_open_on_network_error=True,
    )
    async with http, transport as (incoming, outgoing):
        yield _Watched(incoming, on_end), outgoing


async def _bounce(response: httpx2.Response) -> None:
    """The SDK would report these as if the server had answered with a JSON-RPC error."""
    status, request = response.status_code, response.request
    if request.method != "POST" or response.is_success or status in (307, 308):
        return
    if _SESSION in request.headers:  # in a session, a server's own errors come with 200
        if status == HTTPStatus.NOT_FOUND:
            return
    elif response.is_client_error:
        is_probe = request.headers.get("mcp-method") == "server/discover"
        if is_probe or _answers(await response.aread(), request.content):
            return
    raise Bounced(response)


def _answers(response: bytes, request: bytes) -> bool:
    try:
        answered = JSONRPCError.model_validate_json(response).id
    except ValueError:
        return False
    return answered is not None and answered == json.loads(request).get("id")


class _Watched:
    """An incoming stream that says when it is over. The SDK tells only the next request."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    def __aiter__(self) -> Any:
        return self._stream

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._stream.aclose()
