"""Where the gateway is, and how one request reaches it: by blocking, or on an event loop."""

import asyncio
import os
import re
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from copy import copy
from typing import Any, Self, TypedDict, TypeVar, Unpack

import httpx2

from draftgate import traceparent
from draftgate.client import wire
from draftgate.errors import ConfigError, InvalidInput, Unauthenticated, Unavailable
from draftgate.states import DEFAULT_PORT, LOOPBACK, ON_BEHALF_OF

T = TypeVar("T")

DEFAULT_URL = f"http://localhost:{DEFAULT_PORT}"
_CONNECT_SECONDS = 5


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
        base = _checked_url(url or os.environ.get("DRAFTGATE_URL") or DEFAULT_URL)
        token = _checked_token(os.environ.get("DRAFTGATE_TOKEN", "") if token is None else token)
        self.url = str(base).rstrip("/")
        self.retry_for = options.get("retry_for", 30)
        self._request_timeout = options.get("request_timeout", 150)
        self._person: str | None = None
        # A proxy named in the environment has no business with a token for this host.
        trust_env = base.host not in LOOPBACK
        self._settings = {
            "headers": {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            "verify": options.get("verify") or httpx2.create_ssl_context(trust_env=trust_env),
            "trust_env": trust_env,
            # Each wait holds a connection, and must never starve the request that would end it.
            "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=64),
        }
        self._open(**self._settings)

    @asynccontextmanager
    async def twin(self, kind: type["Channel"]) -> AsyncIterator["Channel"]:
        """The same caller over new connections, for another thread or event loop."""
        twin = kind.__new__(kind)
        vars(twin).update(vars(self))
        twin._open(**self._settings)
        try:
            yield twin
        finally:
            await twin._close()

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
    ) -> httpx2.Response:
        """GET, or POST a body, once. After `Unavailable` it may or may not have arrived."""
        headers = {ON_BEHALF_OF: wire.segment(self._person)} if self._person else {}
        if parent := traceparent.current():
            headers[traceparent.HEADER] = parent
        try:
            return await self._request(
                "GET" if body is None else "POST",
                f"{self.url}/v1/{path}",
                content=body,
                headers=headers,
                timeout=httpx2.Timeout(timeout or self._request_timeout, connect=_CONNECT_SECONDS),
            )
        except httpx2.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unavailable(
                f"The gateway at {self.url} did not answer: {cause}. Check that it is running."
            ) from None

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def _close(self) -> None: ...

    @abstractmethod
    def _open(self, **settings: Any) -> None: ...

    @abstractmethod
    async def _request(self, method: str, url: str, **details: Any) -> httpx2.Response: ...


class AsyncChannel(Channel):
    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _close(self) -> None:
        await self._http.aclose()

    def _open(self, **settings: Any) -> None:
        self._http = httpx2.AsyncClient(**settings)

    async def _request(self, method: str, url: str, **details: Any) -> httpx2.Response:
        return await self._http.request(method, url, **details)


class BlockingChannel(Channel):
    """Its coroutines block and never suspend, so they need no event loop."""

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _close(self) -> None:
        self._http.close()

    def _open(self, **settings: Any) -> None:
        self._http = httpx2.Client(**settings)

    async def _request(self, method: str, url: str, **details: Any) -> httpx2.Response:
        return self._http.request(method, url, **details)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Over a blocking channel a coroutine never suspends, so its first step is its last."""
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError(f"{work} awaited something other than its channel")


def _checked_url(text: str) -> httpx2.URL:
    # The message leaves the text out: it may be a token in the wrong place.
    unfit = ConfigError(f"The gateway's URL must look like {DEFAULT_URL}, with an optional path.")
    if not re.fullmatch(r"https?://[^\s/?#@]+[^\s?#@]*", text):
        raise unfit
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        raise unfit from None
    if not url.host or not 0 <= (url.port or 0) <= 65535:
        raise unfit
    return url


def _checked_token(text: str) -> str:
    # The HTTP library would quote an unfit header in its error.
    if not re.fullmatch(r"[!-~]+", token := text.strip()):
        raise Unauthenticated(
            f"{'That is not a token' if token else 'There is no token'}. "
            "Set DRAFTGATE_TOKEN to one from `draftgate token create`."
        )
    return token
