"""The sockets that a gateway serves on.

By default, links and commands say `localhost`, which is both 127.0.0.1 and ::1. Whatever
listened on the one that the gateway left free would be sent people's tokens, so it takes both.
"""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from draftgate.config import Server
from draftgate.errors import ConfigError

_OTHER_LOOPBACK = {
    **dict.fromkeys(("127.0.0.1", "localhost", "0.0.0.0"), "::1"),
    **dict.fromkeys(("::1", "::"), "127.0.0.1"),
}


@contextmanager
def listening(settings: Server, host: str, port: int) -> Iterator[list[socket.socket]]:
    """All on one port. Port 0 takes a free one."""
    says_localhost = urlsplit(settings.url).hostname == "localhost"
    try:
        listeners = _listen(host, _OTHER_LOOPBACK.get(host) if says_localhost else None, port)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --port."
        ) from None
    try:
        yield listeners
    finally:
        for listener in listeners:
            listener.close()


def free_port(settings: Server, host: str, wanted: list[int]) -> int:
    """The first of these that nothing listens on, or else 0, for any."""
    for port in wanted:
        with suppress(ConfigError), listening(settings, host, port):
            return port
    return 0


def _listen(host: str, other: str | None, port: int) -> list[socket.socket]:
    first = _socket(host, port)
    try:
        return [first, _socket(other, first.getsockname()[1])] if other else [first]
    except OSError as error:
        if error.errno != errno.EADDRINUSE:  # this machine has no such address, for anyone
            return [first]
        with first:  # held meanwhile, so that the next free port is another
            if port:
                raise
            return _listen(host, other, 0)


def _socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=2048)
