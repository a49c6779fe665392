"""One connection to an upstream, and what can truthfully be said of each request on it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp.types.methods import validate_server_result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import TypeAdapter, ValidationError

from draftgate.canonical import JsonObject
from draftgate.config import UpstreamSettings
from draftgate.hushing import hushed
from draftgate.tools import NoAnswer
from draftgate.tools.line import Line
from draftgate.upstreams.transports import Bounced

log = logging.getLogger(__name__)

_AS_IT_CAME: Any = TypeAdapter(JsonObject)
_Request = types.Request[JsonObject, str]
_CAPABILITIES = "dev.draftgate/capabilities"
# The SDK uses these codes for its own troubles too, so they are no answer of the server's.
_NO_ANSWER = (types.PARSE_ERROR, types.INVALID_REQUEST, types.REQUEST_TIMEOUT)
_SDK_SAYS = ("Connection closed", "SSE stream")
_MOST_PAGES = 1000

Transport = Callable[[Callable[[], None]], AbstractAsyncContextManager[Any]]


class NotSent(NoAnswer):
    """The request provably did not reach the server."""


class Connection:
    def __init__(
        self,
        name: str,
        settings: UpstreamSettings,
        transport: Transport,
        on_event: Callable[[ServerEvent], Awaitable[None]],
        on_silence: Callable[[], None],
    ) -> None:
        self.ended = asyncio.Event()
        """Set once it is no use for new requests."""
        self._name, self._on_event, self._on_silence = name, on_event, on_silence
        self._lines: list[Line | None] = []  # one for each request in flight
        self._idle = asyncio.Event()
        self._timeout = settings.timeout.total_seconds()
        self.client = Client(
            transport(self.ended.set),
            mode="legacy" if settings.handshake else "auto",
            client_info=types.Implementation(name="draftgate", version=version("draftgate")),
            read_timeout_seconds=self._timeout,
            message_handler=self._on_message,
            elicitation_callback=self._on_question if settings.elicitation else None,
            middleware=[_declare_capabilities, self._drop_bad_tools],
            cache=None,
        )

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Closing waits for the requests in flight, whose answers may yet come."""
        async with self.client:
            yield
            while self._lines:
                self._idle.clear()
                await self._idle.wait()

    @property
    def is_modern(self) -> bool:
        return self.client.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def capabilities(self) -> types.ServerCapabilities:
        return self.client.server_capabilities

    async def request(
        self,
        method: str,
        params: JsonObject,
        line: Line | None = None,
        timeout: float | None = None,
    ) -> JsonObject:
        """The server's result. Raises `MCPError` only for the server's own error."""
        if self.is_modern and line and line.ask:
            meta = {**params.get("_meta", {}), _CAPABILITIES: line.capabilities}
            params = {**params, **line.answers, "_meta": meta}
        with self._in_flight(line):
            result: JsonObject = await self.client.session.send_request(
                _Request(method=method, params=params),
                _AS_IT_CAME,
                timeout,
                progress_callback=line.progress if line else None,  # type: ignore[arg-type]
            )
        return result

    async def list_all(self, method: str, key: str) -> list[JsonObject]:
        found: list[JsonObject] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self._page(method, cursor)
            found += page[key]
            if (cursor := page.get("nextCursor")) in (None, ""):
                return found
        raise NoAnswer(f"Upstream {self._name} has a list of over {_MOST_PAGES} pages.")

    async def _page(self, method: str, cursor: str | None) -> JsonObject:
        if method != "tools/list":
            return await self.request(method, {} if cursor is None else {"cursor": cursor})
        # From its own listing the SDK learns which arguments must also be sent as headers.
        with self._in_flight(None):
            params = types.PaginatedRequestParams(cursor=cursor)
            page = await self.client.session.list_tools(params=params)
        return page.model_dump(by_alias=True, mode="json", exclude_none=True)

    @contextmanager
    def _in_flight(self, line: Line | None) -> Iterator[None]:
        upstream = f"Upstream {self._name}"
        if self.ended.is_set():
            raise NotSent(f"{upstream} is down.")
        self._lines.append(line)
        try:
            with hushed():  # the SDK sends a request in its caller's context
                yield
        except SessionNotFoundError:
            self.ended.set()
            raise NotSent(f"{upstream} has ended its session.") from None
        except ConnectionClosedError as error:
            raise self._why_closed(error.__cause__) from None
        except RequestTimeoutError:
            self._on_silence()
            raise NoAnswer(f"{upstream} did not answer in time.") from None
        except MCPError as error:
            if error.code not in _NO_ANSWER and not error.message.startswith(_SDK_SAYS):
                raise
            raise NoAnswer(f"{upstream} gave no usable answer (error {error.code}).") from None
        except ValidationError:
            raise NoAnswer(f"{upstream} gave an answer that is not valid MCP.") from None
        finally:
            self._lines.remove(line)
            self._idle.set()

    def _why_closed(self, cause: BaseException | None) -> NoAnswer:
        upstream = f"Upstream {self._name}"
        # A GET that fails was resuming a stream, whose request the server had already taken.
        if isinstance(cause, httpx2.RequestError) and cause.request.method == "POST":
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                self.ended.set()
                return NotSent(f"{upstream} cannot be reached.")
            if isinstance(cause, Bounced):
                if cause.ends_session:
                    self.ended.set()
                return (NotSent if cause.was_turned_away else NoAnswer)(f"{upstream} gave {cause}.")
        return NoAnswer(f"The connection to upstream {self._name} was lost before it answered.")

    async def _drop_bad_tools(self, message: Any, call_next: Any) -> Any:
        """The SDK would refuse the whole list for one of them."""
        page = await call_next(message)
        if message.method != "tools/list" or not isinstance(page.get("tools"), list):
            return page
        return page | {"tools": [tool for tool in page["tools"] if self._is_valid(page, tool)]}

    def _is_valid(self, page: JsonObject, tool: Any) -> bool:
        with suppress(AttributeError, LookupError, TypeError):
            tool["inputSchema"].setdefault("type", "object")  # which it can only be
        try:
            validate_server_result(
                "tools/list", self.client.protocol_version, page | {"tools": [tool]}
            )
        except ValidationError as error:
            name = tool.get("name") if isinstance(tool, dict) else None
            field = ".".join(map(str, error.errors()[0]["loc"][2:]))
            log.warning("%.200r of upstream %s is left out: see its %s.", name, self._name, field)
            return False
        return True

    async def _on_message(self, message: Any) -> None:
        if not isinstance(message, Exception):
            params = message.params and message.params.model_dump(by_alias=True)
            if event := event_from_wire(message.method, params):
                await self._on_event(event)

    async def _on_question(self, context: Any, params: types.ElicitRequestParams) -> Any:
        """In the handshake revisions a question names no call, so it needs there to be only one."""
        match self._lines:
            case [Line(ask=ask, capabilities={"elicitation": _})] if ask:
                question = params.model_dump(by_alias=True, mode="json", exclude_none=True)
                async with asyncio.timeout(self._timeout):
                    answer = await ask({"method": "elicitation/create", "params": question})
                return types.ElicitResult.model_validate(answer)
        return types.ElicitResult(action="cancel")


async def _declare_capabilities(message: Any, call_next: Any) -> Any:
    """In the modern revision each request declares what its own caller can answer."""
    if types.CLIENT_CAPABILITIES_META_KEY in message.meta:
        declared = message.meta.get(_CAPABILITIES, {})
        message = message.with_meta(
            {types.CLIENT_CAPABILITIES_META_KEY: declared, _CAPABILITIES: None}
        )
    return await call_next(message)
