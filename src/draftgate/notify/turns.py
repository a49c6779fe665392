"""One node at a time sends through a channel, under a lease.

So its messages keep their order, a burst is seen whole, and a `Retry-After` binds every node.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

from draftgate.core.nodes import Node
from draftgate.errors import Unavailable
from draftgate.notify.channel import TIMEOUT
from draftgate.store import Store
from draftgate.store.batch import NO_TENANT, Batch
from draftgate.store.outbox import Turn

LEASE = timedelta(seconds=3 * TIMEOUT)
_ENOUGH = timedelta(seconds=2 * TIMEOUT)  # to send one message, and to record that
_RENEW_EVERY = TIMEOUT / 2  # seconds


class Turns:
    def __init__(self, store: Store, channel: str, node: str, is_dead: Callable[[Node], bool]):
        self._store, self._channel, self._node, self._is_dead = store, channel, node, is_dead
        self._until: datetime | None = None

    def is_open(self, batch: Batch) -> bool:
        """Whether this node has the turn, or may take it."""
        turn = batch.turns.get(self._channel)
        if turn is None or turn.node == self._node or turn.until <= batch.now:
            return True
        holder = batch.nodes.get(turn.node) if turn.node else None
        return holder is not None and (holder.stopped or self._is_dead(holder))

    async def hold(self) -> bool:
        """Take or renew the turn. It is kept between messages, which spares each two commits."""

        def job(batch: Batch) -> datetime | None:
            if not self.is_open(batch):
                return None
            batch.turns.put(self._channel, turn := Turn(self._node, batch.now + LEASE))
            return turn.until

        if self._until is None or self._until - self._store.clock() < _ENOUGH:
            self._until = await self._store.write(NO_TENANT, job)
        return self._until is not None

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Renew the turn meanwhile, for a message may take longer than a lease."""

        async def renew() -> None:
            while True:
                await asyncio.sleep(_RENEW_EVERY)
                with suppress(Unavailable):
                    await self.hold()

        renewing = asyncio.create_task(renew())
        try:
            yield
        finally:
            renewing.cancel()

    async def rest(self, length: timedelta) -> None:
        """Nobody sends for this long. Then any node may try, perhaps one with a better network."""

        def job(batch: Batch) -> None:
            if self.is_open(batch):
                batch.turns.put(self._channel, Turn(None, batch.now + length))

        self._until = None
        await self._store.write(NO_TENANT, job)
