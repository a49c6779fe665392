"""How tools talk to the target: one datagram each way, on loopback.

The target has one socket for all nodes, so it reads requests in the order that they were sent,
however far behind it is. A verify step can then never overtake a write that should have landed.
"""

import asyncio
import socket
import time
from collections.abc import Iterator
from itertools import count
from typing import Any, Literal

import msgspec

Verb = Literal["write", "find", "version"]
Status = Literal["ok", "refused", "broken"]

_PATIENCE = 2.5  # seconds


class Request(msgspec.Struct, array_like=True):
    number: int
    sent_at: float
    """On the monotonic clock, which all processes of a host share."""
    verb: Verb
    body: dict[str, Any]


class Reply(msgspec.Struct, array_like=True):
    number: int
    status: Status
    value: Any = None


def open_socket() -> socket.socket:
    opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    opened.bind(("127.0.0.1", 0))
    opened.setblocking(False)
    return opened


def arrivals(source: socket.socket) -> Iterator[tuple[bytes, Any]]:
    while True:
        try:
            yield source.recvfrom(2048)
        except BlockingIOError:
            return


class Link:
    """A node's end. It never sends anything twice."""

    def __init__(self) -> None:
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[Reply]] = {}

    def connect(self, port: int) -> None:
        self._socket, self._address = open_socket(), ("127.0.0.1", port)
        asyncio.get_running_loop().add_reader(self._socket, self._receive)

    async def ask(self, verb: Verb, **body: Any) -> Reply:
        request = Request(next(self._numbers), time.monotonic(), verb, body)
        self._waiting[request.number] = answer = asyncio.get_running_loop().create_future()
        try:
            self._socket.sendto(msgspec.msgpack.encode(request), self._address)
            async with asyncio.timeout(_PATIENCE):
                reply: Reply = await answer
        finally:
            del self._waiting[request.number]
        if reply.status == "broken":
            raise ConnectionResetError
        return reply

    def _receive(self) -> None:
        for data, _ in arrivals(self._socket):
            reply = msgspec.msgpack.decode(data, type=Reply)
            if (answer := self._waiting.get(reply.number)) and not answer.done():
                answer.set_result(reply)
