"""Learning that an answer sent over HTTP has arrived, of which HTTP itself says nothing.

In the handshake revisions a ping goes out in one piece with the answer, and the client replies to
it. In the modern one the client's next request on the same connection shows that it read this one.
"""

import asyncio
import re
import secrets
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from draftgate.mcp.visits import Visit

# Seconds.
LAST_RETRY = 360  # the most patient of the common clients gives up after 300
_PONG_WITHIN = 2

_IN_ONE_PIECE = 8000  # bytes. The end of a longer answer may be lost after its ping has arrived.
_PING = "draftgate-receipt-"
_PONG = re.compile(rf'"id"\s*:\s*"({_PING}\w+)"'.encode())
_LONGEST_PONG = 1000


@dataclass(slots=True)
class _Expected:
    on_receipt: Callable[[], None]
    timer: asyncio.TimerHandle
    signs: list[Hashable] = field(default_factory=list)
    """Pings and connections, one for each time that it was sent."""


class Receipts:
    def __init__(self) -> None:
        self._expected: dict[str, _Expected] = {}  # by action
        self._actions: dict[Hashable, str] = {}  # by sign
        self._pongs: dict[str, dict[str, asyncio.Event]] = {}  # now due, by session and ping

    def __contains__(self, action_id: str) -> bool:
        return action_id in self._expected

    def await_silence(self, action_id: str, on_receipt: Callable[[], None]) -> None:
        """With no receipt, `on_receipt` is called once it is too late for a retry."""
        timer = asyncio.get_running_loop().call_later(LAST_RETRY, self._receive, action_id)
        expected = _Expected(on_receipt, timer)
        if earlier := self._expected.get(action_id):  # this answer, to a retry, may be lost too
            earlier.timer.cancel()
            expected.signs = earlier.signs
        self._expected[action_id] = expected

    def postpone(self, action_id: str) -> None:
        """Its client is still trying, even if this answer will not count."""
        if expected := self._expected.get(action_id):
            self.await_silence(action_id, expected.on_receipt)

    def expect(
        self, visit: Visit, action_id: str, size: int, on_receipt: Callable[[], None]
    ) -> None:
        self.await_silence(action_id, on_receipt)
        sign = visit.connection
        if visit.session and visit.ping and size <= _IN_ONE_PIECE:
            sign = ping = _PING + secrets.token_hex(16)
            visit.ping(ping)
            self._pongs.setdefault(visit.session, {})[ping] = asyncio.Event()
            asyncio.get_running_loop().call_later(
                _PONG_WITHIN, self._stop_waiting, visit.session, ping
            )
        if sign:
            self._expected[action_id].signs.append(sign)
            self._actions[sign] = action_id

    async def hear(self, visit: Visit) -> None:
        """Take any receipt that this request is, or that it may have overtaken."""
        if not (self._expected or self._pongs):
            return
        found = _PONG.search(visit.body) if len(visit.body) <= _LONGEST_PONG else None
        session, ping = visit.session or "", found[1].decode() if found else None
        for sign in (visit.connection, ping):
            if action_id := self._actions.get(sign):
                self._receive(action_id)
        if ping:
            self._stop_waiting(session, ping)
        elif b"tools/call" in visit.body:
            for pong in [*self._pongs.get(session, {}).values()]:
                await pong.wait()

    def forget(self, action_id: str) -> None:
        if expected := self._expected.pop(action_id, None):
            expected.timer.cancel()
            for sign in expected.signs:
                self._actions.pop(sign, None)

    def _receive(self, action_id: str) -> None:
        self._expected[action_id].on_receipt()
        self.forget(action_id)

    def _stop_waiting(self, session: str, ping: str) -> None:
        if pong := self._pongs.get(session, {}).pop(ping, None):
            pong.set()
            if not self._pongs[session]:
                del self._pongs[session]
