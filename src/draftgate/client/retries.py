"""Trying again while the gateway is unavailable."""

import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from draftgate.client.channel import Channel
from draftgate.errors import Unavailable

T = TypeVar("T")

log = logging.getLogger("draftgate.client")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_LONGEST_ASKED = 60.0  # a proxy's Retry-After of an hour must not outlast an approval


class Pacer:
    """A deadline, and pauses that double up to a bound and never outlast it."""

    def __init__(self, channel: Channel, seconds: float) -> None:
        self._channel = channel
        self._deadline = time.monotonic() + seconds
        self._pause = _FIRST_PAUSE

    @property
    def left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    async def pause(self, at_least: float = 0) -> None:
        # The jitter keeps a restarted gateway from meeting all its clients at once.
        await self._channel.sleep(min(at_least + self._pause * random.uniform(0.5, 1), self.left))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def reset(self) -> None:
        self._pause = _FIRST_PAUSE

    async def persist(
        self,
        attempt: Callable[[], Awaitable[T]],
        arrived: Callable[[], Awaitable[T | None]] | None = None,
    ) -> T:
        """Attempt until there is an answer, or the deadline passes.

        A request that is not harmless twice brings `arrived`, which looks for what an attempt
        left behind when its reply was lost. What it finds is the answer.
        """
        has_failed = in_doubt = False
        while True:
            try:
                found = await arrived() if in_doubt and arrived else None
                return await attempt() if found is None else found
            except Unavailable as problem:
                asked = min(problem.extra.get("retry_after", 0), _LONGEST_ASKED)
                # A draft step that raises twice is more likely broken than unlucky.
                if self.left <= asked or (has_failed and problem.extra.get("step") == "draft"):
                    raise
                if not has_failed:
                    log.warning("%s Trying again.", problem)
                has_failed = True
                # A superseded node has done nothing. Where two nodes take turns, a look would use
                # up the other's turn, and every attempt would come back to this one.
                in_doubt = in_doubt or not problem.extra.get("superseded")
            await self.pause(asked)
