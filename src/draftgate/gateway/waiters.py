"""Callers who wait for an action to change. They hold no thread and no database connection."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from draftgate.core.action import Action
from draftgate.states import State
from draftgate.store import Store, searches
from draftgate.store.batch import Batch


class Watch:
    """Start it before reading or changing the action, so that no commit falls between the two."""

    def __init__(self, waiters: "Waiters") -> None:
        self.seen: str | None = None
        """The state that the waiter knows of."""
        self._waiters = waiters
        self._settled: Action | None = None
        self._woken = asyncio.Event()

    def tell(self, action: Action) -> None:
        """This node has just committed a change."""
        self.seen, self._settled = action.state, None if action.in_progress else action
        if self._settled:
            self.wake()

    def wake(self) -> None:
        self._woken.set()

    async def settle(
        self, action: Action, seconds: float, read: Callable[[], Awaitable[Action]]
    ) -> Action:
        """The action once it is no longer in progress or, when time is up, as it stands."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while action.in_progress and not self._waiters.released.is_set():
            self.seen, left = action.state, deadline - loop.time()
            if left <= 0:
                break
            if action.state is not State.EXECUTING:  # expiry goes by the clock, unannounced
                left = min(left, (action.expires_at - self._waiters.clock()).total_seconds())
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._woken.wait()
            self._woken.clear()
            action = self._settled or await read()
        return action


class Waiters:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._watches: dict[tuple[str, str], set[Watch]] = {}
        self.clock = store.clock
        self.released = asyncio.Event()

    @contextmanager
    def watch(self, tenant: str, action_id: str) -> Iterator[Watch]:
        key, watch = (tenant, action_id), Watch(self)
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
                watch.tell(action)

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
        self.released.set()
        for watches in self._watches.values():
            for watch in watches:
                watch.wake()
