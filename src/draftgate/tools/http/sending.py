"""Sending a request once, and reading a bounded answer.

This uses a transport and not a client, for a client is what follows redirects, keeps cookies and
takes proxies from the environment. A transport moves a request to another connection only before
any of it has been written.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx2
import jiter

from draftgate.canonical import JsonObject, encode
from draftgate.errors import ConfigError
from draftgate.hushing import hushed
from draftgate.tools import NoAnswer

_CONNECTING = 10  # seconds
_LONGEST_QUOTE = 1500
_LIMITS = httpx2.Limits(
    max_connections=None,  # no write waits after its last check
    max_keepalive_connections=100,
    # A write that crosses with the server's closing of an idle connection is unknown. Common
    # servers wait two seconds or more.
    keepalive_expiry=1,
)


class NotSent(NoAnswer):
    """No part of the request left the gateway."""


@dataclass(frozen=True, slots=True, repr=False)
class Answer:
    """As it came, for comparing. Only what has been `hidden` may be kept or shown."""

    status: int
    headers: dict[str, str]
    content: JsonObject
    """`body` if it is JSON, or else `text`, or why it was `not_kept`. Empty if there was none."""
    hide: Callable[[Any], Any]

    @property
    def hidden(self) -> "Answer":
        content = {key: self.hide(one) for key, one in self.content.items()}
        return replace(self, headers=self.hide(self.headers), content=content)

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_absent(self) -> bool:
        return self.status in (404, 410)

    @property
    def result(self) -> JsonObject:
        return {"status": self.status, **self.content}

    @property
    def named(self) -> JsonObject:
        """For templates and conditions. An error's page must not be taken for the thing itself."""
        return (
            self.result | {"headers": self.headers} if self.is_success else {"status": self.status}
        )

    @property
    def sentence(self) -> str:
        redirect = ", a redirect, which is never followed" if 300 <= self.status < 400 else ""
        return f"The API answered HTTP {self.status}{redirect}."

    @property
    def quoted(self) -> str:
        """Whole or not at all, for a sensitive value that was cut in two would not be masked."""
        body = self.content.get("body")
        said = self.content.get("text", "") if body is None else encode(body).decode()
        return (
            f"{self.sentence} It said: {said}" if 0 < len(said) <= _LONGEST_QUOTE else self.sentence
        )


class Sender:
    def __init__(self, most_bytes: int, hide: Callable[[Any], Any]) -> None:
        self._most_bytes, self._hide = most_bytes, hide
        self._transports: dict[str | None, httpx2.AsyncHTTPTransport] = {}  # by proxy

    async def send(self, request: httpx2.Request, proxy: str | None, timeout: float) -> Answer:
        """A late answer settles an unknown write, so it is awaited for twice the `timeout`."""
        # The handshake gets as long again, and a connection never made should not overrun.
        request.extensions["timeout"] = {"connect": min(_CONNECTING, timeout / 3)}
        transport = self._transport(proxy)
        try:
            with hushed():
                async with asyncio.timeout(2 * timeout):
                    response = await transport.handle_async_request(request)
                    async with aclosing(response):
                        content = await self._content(response)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise NotSent(f"The API could not be connected to ({_cause(error)}).") from None
        except httpx2.TransportError as error:
            raise NoAnswer(f"The API's answer was lost or cut off ({_cause(error)}).") from None
        except TimeoutError:
            raise NoAnswer("The API did not answer in time.") from None
        return Answer(response.status_code, dict(response.headers), content, self._hide)

    async def close(self) -> None:
        with hushed():
            while self._transports:
                await self._transports.popitem()[1].aclose()

    def _transport(self, proxy: str | None) -> httpx2.AsyncHTTPTransport:
        if proxy not in self._transports:
            self._transports[proxy] = httpx2.AsyncHTTPTransport(limits=_LIMITS, proxy=proxy)
        return self._transports[proxy]

    async def _content(self, response: httpx2.Response) -> JsonObject:
        data = bytearray()
        try:
            async with aclosing(response.aiter_bytes()) as chunks:  # unpacked 1 MiB at a time
                async for chunk in chunks:
                    data += chunk
                    if len(data) > self._most_bytes:
                        return {"not_kept": f"The body is over {self._most_bytes} bytes."}
        except httpx2.DecodingError:
            return {"not_kept": "The body could not be unpacked."}
        return _read(bytes(data)) if data else {}


def check_proxy(proxy: str) -> None:
    with suppress(httpx2.InvalidURL):
        if (url := httpx2.URL(proxy)).scheme in ("http", "https") and url.host:
            return
    raise ConfigError("proxy must be a URL that starts with http:// or https://.")


def _read(data: bytes) -> JsonObject:
    with suppress(ValueError):
        return {"body": jiter.from_json(data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)}
    with suppress(ValueError):
        if b"\0" not in data:  # as in UTF-16, in which a credential would not be found
            return {"text": data.decode()}
    return {"not_kept": "The body is neither JSON nor UTF-8 text."}


def _cause(error: Exception) -> str:
    """Never its message, which may quote the request or the answer."""
    is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
    return "its certificate is not trusted" if is_untrusted else type(error).__name__
