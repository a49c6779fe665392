"""The HTTP client. It sends a request again, to any node, until it gets an answer."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, Self

import aiohttp
import msgspec

from torture.cluster import Cluster, Stuck

_TIMEOUT = 5  # seconds, which a long pause outlasts
_MOST_TRIES = 200


class Api:
    def __init__(self, cluster: Cluster, tokens: dict[str, str]) -> None:
        self.repeats = 0
        self.surprises: Counter[str] = Counter()
        """Answers that no fault excuses."""
        self._cluster = cluster
        self._headers = {
            name: {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            for name, token in tokens.items()
        }

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(
        self, who: str, path: str, body: dict[str, Any] | None = None, wait: float = 0
    ) -> dict[str, Any] | None:
        """A POST if there is a body. None if it was refused. Only the first try waits."""
        method, data = ("POST", msgspec.json.encode(body)) if body else ("GET", None)
        for tries in range(_MOST_TRIES):
            query = f"?wait={wait}" if wait and not tries else ""
            url = f"{await self._cluster.pick()}/v1/{path}{query}"
            try:
                async with self._session.request(
                    method, url, data=data, headers=self._headers[who]
                ) as response:
                    status, content = response.status, await response.read()
            except (aiohttp.ClientError, TimeoutError):
                status = 503
            if status < 300:
                answer: dict[str, Any] = msgspec.json.decode(content)
                return answer
            if status not in (409, 503):
                self.surprises[f"{method} was answered {status}: {content[:200].decode()}"] += 1
            if status < 500:
                return None
            self.repeats += 1
            await asyncio.sleep(min(0.02 * 2**tries, 0.5))
        raise Stuck(f"{method} {path} got no answer in {_MOST_TRIES} tries.")

    async def items(self, who: str, path: str) -> AsyncIterator[dict[str, Any]]:
        page = await self.send(who, path)
        while page:
            for item in page["items"]:
                yield item
            page = page["next"] and await self.send(who, f"{path}&cursor={page['next']}")
