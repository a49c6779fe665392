"""Callers who wait for an action to change. They hold no thread and no database connection."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from draftgate.core.action import Action
from draftgate.store import Store, searches
from draftgate.store.batch import Batch


class Watch:
    def __init__(self) -> None:
        self.seen: str | None = None
        """The state that the waiter last saw."""
        self._settled: Action | None = None
        self._woken = asyncio.Event()

    def wake(self, settled: Action | None = None) -> None:
        self._settled = settled
        self._woken.set()

    async def next(self, seconds: float) -> Action | None:
        """The action, if it came to rest on this node in time. None means: look again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        self._woken.clear()
        settled, self._settled = self._settled, None
        return settled


class Waiters:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._watches: dict[tuple[str, str], set[Watch]] = {}
        self.released = False

    @contextmanager
    def watch(self, tenant: str, action_id: str) -> Iterator[Watch]:
        key, watch = (tenant, action_id), Watch()
        self._watches.setdefault(key, set()).add(watch)
        try:
            yield watch
        finally:
            self._watches[key].discard(watch)
            if not self._watches[key]:
                del self._watches[key]

    def announce(self, batch: Batch) -> None:
        """Wake those who wait for what this node has just committed."""
        for action in batch.changed.values():
            for watch in self._watches.get((batch.tenant, action.id), ()):
                if action.in_progress:
                    watch.seen = action.state
                else:
                    watch.wake(action)

    async def poll(self) -> None:
        """Wake those who wait for what another process has committed."""
        by_tenant = defaultdict(list)
        for tenant, action_id in self._watches:
            by_tenant[tenant].append(action_id)
        for tenant, ids in by_tenant.items():
            states = await self._store.query(partial(searches.states, tenant=tenant, ids=ids))
            for action_id in ids:
                for watch in self._watches.get((tenant, action_id), ()):
                    if watch.seen != states.get(action_id):
                        watch.wake()

    def release(self) -> None:
        """Answer everyone with how things stand, because the gateway is stopping."""
        self.released = True
        for watches in self._watches.values():
            for watch in watches:
                watch.wake()
