"""Where the gateway is, and the connections to it that are kept open between requests.

They are those of httpx2's own transport, which alone starts sooner and costs a request less.
"""

import os
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

import httpcore2

from draftgate.errors import ConfigError
from draftgate.states import DEFAULT_PORT, LOOPBACK

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_USUAL_URL = f"http://localhost:{DEFAULT_PORT}"
UNFIT_PROXY = (
    "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must look like http://HOST:PORT. It may "
    "also be https or, after `pip install socksio`, socks5."
)

_IDLE_SECONDS, _MOST_IDLE = 5, 64
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")

_AsyncPool = httpcore2.AsyncConnectionPool


class Route:
    """The gateway's address, with any proxy and certificates on the way to it."""

    def __init__(self, url: str, verify: ssl.SSLContext | None) -> None:
        parts = _checked(url)
        self.url, self.host = parts.geturl().rstrip("/"), parts.netloc
        if parts.scheme == "https":  # certificates take longer to load than a request takes
            verify = verify or httpcore2.default_ssl_context()
        self.pool_settings: dict[str, Any] = {
            "ssl_context": verify,
            # A proxy named in the environment has no business with a token for this host.
            "proxy": None if parts.hostname in LOOPBACK else _proxy_for(parts),
            # Each wait holds a connection, and must never starve the request that would end it.
            "max_connections": None,
            "max_keepalive_connections": _MOST_IDLE,
            "keepalive_expiry": _IDLE_SECONDS,
        }


class Connections:
    """One pool for a process's blocking callers, and one for each event loop. None can share."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self._of_processes: dict[int, httpcore2.ConnectionPool] = {}
        self._of_loops: dict[AbstractEventLoop, tuple[_AsyncPool, AsyncIterator[_AsyncPool]]] = {}

    @property
    def blocking(self) -> httpcore2.ConnectionPool:
        """On a connection from before a fork, each process might read the other's replies."""
        pools, process = self._of_processes, os.getpid()
        return pools.get(process) or pools.setdefault(
            process, httpcore2.ConnectionPool(**self.route.pool_settings)
        )

    async def of(self, loop: "AbstractEventLoop") -> _AsyncPool:
        if found := self._of_loops.get(loop):
            return found[0]
        # Not only the closed ones, for some programs make a loop for each call and just drop it.
        for ended in [one for one in self._of_loops.copy() if not one.is_running()]:
            self._of_loops.pop(ended, None)
        keeper = _kept_open(_AsyncPool(**self.route.pool_settings))
        pool = await anext(keeper)
        self._of_loops[loop] = pool, keeper
        return pool

    def close(self) -> None:
        """Each event loop closes its own pool, at its next turn."""
        self.blocking.close()
        self._of_loops.clear()


async def _kept_open(pool: _AsyncPool) -> AsyncIterator[_AsyncPool]:
    """An event loop closes a generator when that is dropped, or else as the loop itself ends."""
    async with pool:
        yield pool


def _checked(text: str) -> SplitResult:
    # The message leaves the text out: it may be a token in the wrong place.
    unfit = ConfigError(f"The gateway's URL must look like {_USUAL_URL}, with an optional path.")
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?(/[^\s?#@]*)?", text, re.A):
        raise unfit
    try:
        parts = urlsplit(text)
        path, _ = quote(parts.path, safe="/%:!$&'()*+,;="), parts.port  # which checks its range
    except ValueError:
        raise unfit from None
    return parts._replace(netloc=parts.netloc.lower(), path=path)


def _proxy_for(gateway: SplitResult) -> httpcore2.Proxy | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    named = proxies.get(gateway.scheme) or proxies.get("all")
    if not named or proxy_bypass(gateway.netloc):
        return None
    exemptions = proxies.get("no", "").split(",")
    is_exempt = any(_covers(one.strip(), gateway.hostname or "") for one in exemptions)
    return None if is_exempt else _proxy(named.strip())


def _proxy(url: str) -> httpcore2.Proxy:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in _PROXY_SCHEMES or not parts.hostname:
            raise ValueError
        user, password = (unquote_to_bytes(one or "") for one in (parts.username, parts.password))
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        proxy = httpcore2.Proxy(address, (user, password) if user else None)
    except (ValueError, TypeError):  # whose text may quote a part of the password
        raise ConfigError(UNFIT_PROXY) from None
    if parts.scheme.startswith("socks") and not find_spec("socksio"):
        raise ConfigError(UNFIT_PROXY)  # now, for the library would fail only in a request
    return proxy


def _covers(exemption: str, host: str) -> bool:
    """Networks and wildcards, which are common in NO_PROXY and which `proxy_bypass` ignores."""
    from ipaddress import ip_address, ip_network

    with suppress(ValueError):
        return ip_address(host) in ip_network(exemption, strict=False)
    return exemption.startswith("*") and host.endswith(exemption[1:].lower())
