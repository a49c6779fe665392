"""How one request reaches the gateway: by blocking, or on an event loop."""

import os
import re
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager
from copy import copy
from typing import Any, Self, TypedDict, TypeVar, Unpack

import httpcore2

from draftgate import traceparent
from draftgate.client import wire
from draftgate.client.connections import Connections, Route
from draftgate.errors import ConfigError, InvalidInput, Unauthenticated, Unavailable
from draftgate.states import ON_BEHALF_OF

T = TypeVar("T")

_CONNECT_SECONDS = 5
_UNANSWERED = (
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
)


class Options(TypedDict, total=False):
    retry_for: float
    """Seconds to keep trying a request while the gateway is unavailable. 30 by default."""
    request_timeout: float
    """Seconds to wait for one reply. The default, 150, outlasts a draft step's own limit."""
    verify: ssl.SSLContext
    """The certificates to trust, instead of the system's."""


class Channel(ABC):
    def __init__(self, url: str | None, token: str | None, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__:
            raise TypeError(f"the client has no option {min(unknown)!r}")
        # There is no default: whatever held that port would be sent the token.
        if not (url := url or os.environ.get("DRAFTGATE_URL")):
            raise ConfigError("There is no URL. Set DRAFTGATE_URL to the one that `serve` prints.")
        route = Route(url, options.get("verify"))
        token = _checked_token(os.environ.get("DRAFTGATE_TOKEN", "") if token is None else token)
        self.url = route.url
        self.retry_for = options.get("retry_for", 30)
        self.request_timeout = options.get("request_timeout", 150)
        self._person: str | None = None
        self._connections = Connections(route)
        self._headers = {
            "Host": route.host,
            "User-Agent": "draftgate",
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
        }

    def twin(self, kind: type["Channel"]) -> "Channel":
        """The same caller with the same connections, blocking or not as `kind` is."""
        twin = kind.__new__(kind)
        vars(twin).update(vars(self))
        return twin

    @contextmanager
    def apart(self) -> Iterator["Channel"]:
        """A blocking twin with connections of its own, for work that may outlast the client."""
        twin = self.twin(BlockingChannel)
        with closing(Connections(self._connections.route)) as twin._connections:
            yield twin

    def on_behalf_of(self, person: str) -> Self:
        """The name goes with each request, and never into the pool, which every person shares."""
        if not (isinstance(person, str) and person):
            raise InvalidInput.at("person", "give the name of the person whom the agent acts for")
        theirs = copy(self)
        theirs._person = person
        return theirs

    async def close(self) -> None:
        if self._person is None:  # or one person's client would cut off all the others
            await self._close()

    async def send(
        self, path: str, body: bytes | None = None, timeout: float | None = None
    ) -> wire.Reply:
        """GET, or POST a body, once. After `Unavailable` it may or may not have arrived."""
        headers = self._headers.copy()
        if self._person:
            headers[ON_BEHALF_OF] = wire.segment(self._person)
        if parent := traceparent.current():
            headers[traceparent.HEADER] = parent
        seconds = timeout or self.request_timeout
        timeouts = {"connect": _CONNECT_SECONDS, "read": seconds, "write": seconds}
        try:
            response = await self._request(
                "GET" if body is None else "POST",
                f"{self.url}/v1/{path}",
                content=body,
                headers=headers,
                extensions={"timeout": timeouts},
            )
        except _UNANSWERED as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unavailable(
                f"The gateway at {self.url} did not answer: {cause}. Check that it is running."
            ) from None
        return wire.Reply(self.url, response.status, response.headers, response.content)

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    async def _close(self) -> None:
        self._connections.close()

    @abstractmethod
    async def _request(self, method: str, url: str, **details: Any) -> httpcore2.Response: ...


class AsyncChannel(Channel):
    """It imports asyncio as it goes, which a blocking program would otherwise wait for."""

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def _close(self) -> None:
        await (await self._pool()).aclose()
        await super()._close()

    async def _request(self, method: str, url: str, **details: Any) -> httpcore2.Response:
        return await (await self._pool()).request(method, url, **details)

    async def _pool(self) -> httpcore2.AsyncConnectionPool:
        import asyncio

        return await self._connections.of(asyncio.get_running_loop())


class BlockingChannel(Channel):
    """Its coroutines block and never suspend, so they need no event loop."""

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _request(self, method: str, url: str, **details: Any) -> httpcore2.Response:
        return self._connections.blocking.request(method, url, **details)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Over a blocking channel a coroutine never suspends, so its first step is its last."""
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError(f"{work} awaited something other than its channel")


def _checked_token(text: str) -> str:
    # The HTTP library would quote an unfit header in its error.
    if not re.fullmatch(r"[!-~]+", token := text.strip()):
        raise Unauthenticated(
            f"{'That is not a token' if token else 'There is no token'}. "
            "Set DRAFTGATE_TOKEN to one from `draftgate token create`."
        )
    return token
