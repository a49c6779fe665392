"""The system that tools write to. It keeps its own ledger, and misbehaves as the seed says.

It honours the keys of idempotent tools alone: for the others, every request is another write.
"""

import asyncio
import heapq
import time
from collections import Counter
from itertools import count
from random import Random
from typing import Any, Self

import msgspec

from torture.kinds import KINDS, SETTLES_WITHIN, TIMEOUT
from torture.records import Write
from torture.wire import Reply, Request, Status, arrivals, open_socket

CALM = "calm-"  # a ref that starts so is always served properly

# In a hundred writes. One that follows another for the same ref is five times as likely to suffer.
_MISCHIEF = {
    "refuses": 1.5,
    "hangs up unwritten": 1,
    "hangs up written": 1,
    "hangs up, lands late": 1,
    "accepts, lands late": 0.5,
    "answers late": 0.3,
    "drops the request": 0.2,
    "drops the reply": 0.2,
}
_BROKEN_LOOKUPS = 0.005


class Target:
    def __init__(self, seed: int) -> None:
        self.ledger: list[Write] = []
        self.mischief: Counter[str] = Counter()
        self._seed = seed
        self._random = Random(seed)
        self._landed: set[str] = set()  # keys
        self._taken: set[str] = set()  # also those on their way
        self._requests: Counter[str] = Counter()  # by ref
        self._versions: Counter[str] = Counter()  # by account
        self._on_the_way: list[tuple[float, int, dict[str, Any]]] = []
        self._order = count()

    def __enter__(self) -> Self:
        self._socket = open_socket()
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self.catch_up)
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()

    def has_taken(self, key: str) -> bool:
        """What a person finds who looks: whether the write has landed or is sure to."""
        self.catch_up()
        return key in self._taken

    def catch_up(self) -> None:
        for data, sender in arrivals(self._socket):
            request = msgspec.msgpack.decode(data, type=Request)
            self._land(time.monotonic())
            self._serve(request, sender)
        self._land(time.monotonic())

    def _serve(self, request: Request, sender: Any) -> None:
        body = request.body

        def answer(status: Status, value: Any = None) -> None:
            if self._socket.fileno() >= 0:
                reply = Reply(request.number, status, value)
                self._socket.sendto(msgspec.msgpack.encode(reply), sender)

        if request.verb == "version":
            answer("ok", self._versions[body["account"]])
        elif request.verb == "find":
            is_broken = self._random.random() < _BROKEN_LOOKUPS and not body["ref"].startswith(CALM)
            answer("broken" if is_broken else "ok", body["key"] in self._landed)
        else:
            status, delay = self._write(request)
            if status and delay:
                self._loop.call_later(delay, answer, status)
            elif status:
                answer(status)

    def _write(self, request: Request) -> tuple[Status | None, float]:
        """Do what this request is fated to, and say how and when it is answered."""
        body = request.body
        self._requests[body["ref"]] += 1
        random = Random(f"{self._seed}/{body['ref']}/{self._requests[body['ref']]}")
        late = request.sent_at + random.uniform(0.1, 0.9) * SETTLES_WITHIN
        match self._choose(body, random):
            case "refuses":
                return "refused", 0
            case "hangs up unwritten":
                return "broken", 0
            case "drops the request":
                return None, 0
            case "hangs up written":
                self._take(body, request.sent_at)
                return "broken", 0
            case "hangs up, lands late":
                self._take(body, late)
                return "broken", 0
            case "accepts, lands late":
                self._take(body, late)
                return "ok", 0
            case "drops the reply":
                self._take(body, request.sent_at)
                return None, 0
            case "answers late":
                self._take(body, request.sent_at)
                return "ok", 1.5 * TIMEOUT
        self._take(body, request.sent_at)
        # As at Stripe, a key whose first request is still running gets an error.
        return ("ok" if body["key"] in self._landed else "broken"), 0

    def _choose(self, body: dict[str, Any], random: Random) -> str | None:
        if body["ref"].startswith(CALM):
            return None
        roll = random.uniform(0, 100 if self._requests[body["ref"]] == 1 else 20)
        for name, share in _MISCHIEF.items():
            if (roll := roll - share) < 0:
                # A tool that has returned frees its scope, so that write must have landed.
                if name == "accepts, lands late" and body["account"]:
                    return None
                self.mischief[name] += 1
                return name
        return None

    def _take(self, body: dict[str, Any], lands_at: float) -> None:
        if body["key"] in self._taken and KINDS[body["tool"]].idempotent:
            return
        self._taken.add(body["key"])
        heapq.heappush(self._on_the_way, (lands_at, next(self._order), body))
        self._land(time.monotonic())

    def _land(self, now: float) -> None:
        while self._on_the_way and self._on_the_way[0][0] <= now:
            at, _, body = heapq.heappop(self._on_the_way)
            is_stale = False
            if account := body["account"]:
                is_stale = body["version"] != self._versions[account]
                self._versions[account] += 1
            self._landed.add(body["key"])
            self.ledger.append(Write(body["ref"], body["amount"], body["key"], at, is_stale))
