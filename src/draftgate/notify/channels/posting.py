"""Posting JSON to a URL that is itself a secret."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import httpx2

from draftgate.client.connections import UNFIT_PROXY
from draftgate.errors import ConfigError
from draftgate.notify.channel import Undelivered
from draftgate.states import LOOPBACK

_LONGEST_WAIT = timedelta(hours=6)  # a wrong header must not silence a channel for good
_CODE = re.compile(rb"[a-z]{2,20}(_[a-z]{1,20}){1,5}")  # as Slack's `channel_is_archived`


class Endpoint:
    def __init__(self, url: str, is_final: Callable[[int], bool]) -> None:
        """`is_final` says of a status whether trying again is of no use."""
        try:
            self._url = httpx2.URL(url.strip())
        except httpx2.InvalidURL:
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ConfigError("url must be a URL that starts with https:// or http://.")
        self._is_final = is_final
        try:
            # It follows no redirect. `guarded` limits the time of the whole exchange.
            self._http = httpx2.AsyncClient(timeout=None, trust_env=self._url.host not in LOOPBACK)
        except (ImportError, ValueError, httpx2.InvalidURL):
            raise ConfigError(UNFIT_PROXY) from None

    async def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        sent = {"Content-Type": "application/json", "User-Agent": "draftgate", **(headers or {})}
        try:
            async with self._http.stream("POST", self._url, content=body, headers=sent) as answer:
                said = await _start_of(answer)
        except httpx2.HTTPError as error:
            reason = f"The connection failed ({type(error).__name__})."
            raise Undelivered(reason, is_outage=True) from None
        if not answer.is_success:
            status = answer.status_code
            code = f" ({said.decode()})" if _CODE.fullmatch(said) else ""
            raise Undelivered(
                f"The answer was HTTP {status}{code}.",
                is_final=self._is_final(status),
                is_outage=status == 429 or status >= 500,
                retry_after=retry_after(answer.headers.get("Retry-After")),
            )

    async def close(self) -> None:
        await self._http.aclose()


def retry_after(header: str | None) -> timedelta | None:
    """Given in seconds, or as a date."""
    try:
        if header is None or header.strip().isdecimal():
            wait = timedelta(seconds=min(int(header or 0), _LONGEST_WAIT.total_seconds()))
        else:
            wait = parsedate_to_datetime(header) - datetime.now(UTC)
    except (ValueError, TypeError):
        return None
    return min(wait, _LONGEST_WAIT) if wait > timedelta() else None


async def _start_of(answer: httpx2.Response) -> bytes:
    """A short body is read to its end, so that the connection can be used again."""
    said = b""
    async for chunk in answer.aiter_raw():
        if len(said := said + chunk) > 4096:
            break
    return said.strip()
