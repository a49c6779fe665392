"""Callers who wait for an action to change. They hold no thread and no database connection.

This node's commits wake them at once. For those of other processes it follows the end of the log,
which costs the same however many are waiting.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Self

from draftgate.core.action import Action
from draftgate.states import State
from draftgate.store import Store, entries, searches
from draftgate.store.batch import NO_TENANT, Batch

POLL_EVERY = 0.05  # seconds


class Watch:
    """Enter it before reading or changing the action, so that no commit falls between the two."""

    __slots__ = ("_is_woken", "_settled", "_sleep", "_waiters", "action_id", "seen", "tenant")

    def __init__(self, waiters: "Waiters", tenant: str, action_id: str) -> None:
        self._waiters, self.tenant, self.action_id = waiters, tenant, action_id
        self.seen: str | None = None
        """The state that the waiter knows of."""
        self._settled: Action | None = None
        self._is_woken = False
        self._sleep: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        self._waiters.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._waiters.remove(self)

    def tell(self, action: Action) -> None:
        """This node has just committed a change."""
        self.seen, self._settled = action.state, None if action.in_progress else action
        if self._settled:
            self.wake()

    def wake(self) -> None:
        self._is_woken = True
        if self._sleep and not self._sleep.done():
            self._sleep.set_result(None)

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
            if not self._is_woken:
                self._sleep, alarm = loop.create_future(), loop.call_later(max(left, 0), self.wake)
                try:
                    await self._sleep
                finally:
                    alarm.cancel()
            self._is_woken = False
            action = self._settled or await read()
        return action


class Waiters:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._watches: dict[str, dict[str, list[Watch]]] = {}  # by tenant, then action
        self._unchecked: set[Watch] = set()  # which may have begun behind the last poll
        self._ends: dict[str, int] = {}
        self.clock = store.clock
        self.released = asyncio.Event()

    def watch(self, tenant: str, action_id: str) -> Watch:
        return Watch(self, tenant, action_id)

    def add(self, watch: Watch) -> None:
        self._watches.setdefault(watch.tenant, {}).setdefault(watch.action_id, []).append(watch)
        self._unchecked.add(watch)

    def remove(self, watch: Watch) -> None:
        self._unchecked.discard(watch)
        watched = self._watches[watch.tenant]
        watched[watch.action_id].remove(watch)
        if not watched[watch.action_id]:
            del watched[watch.action_id]
        if not watched:
            del self._watches[watch.tenant]

    def announce(self, batch: Batch) -> None:
        """Wake those who wait for what this node has just committed."""
        if watched := self._watches.get(batch.tenant):
            for action_id, action in batch.changed.items():
                for watch in watched.get(action_id, ()):
                    watch.tell(action)

    async def poll(self) -> None:
        """Wake those who wait for what another process has committed."""
        if not self._watches:
            return
        ends = await self._store.read(NO_TENANT, lambda batch: entries.ends(batch.connection))
        new = {watch for watch in self._unchecked if watch.seen}
        for tenant in [*self._watches]:
            ids = await self._with_news(tenant, self._ends.get(tenant, 0), ends.get(tenant, 0))
            await self._compare(tenant, {*ids, *(watch.action_id for watch in new)})
        self._unchecked -= new
        self._ends = ends

    def release(self) -> None:
        """Answer everyone with how things stand, because the gateway is stopping."""
        self.released.set()
        for watched in self._watches.values():
            for watches in watched.values():
                for watch in watches:
                    watch.wake()

    async def _with_news(self, tenant: str, start: int, end: int) -> Iterable[str]:
        """The actions that may have had an event between these two."""
        watched = self._watches.get(tenant, {})
        if not 0 <= end - start <= len(watched):  # a failover can make a log shorter
            return [*watched]
        if end == start:
            return []
        return await self._store.read(tenant, partial(searches.with_events, after=start, to=end))

    async def _compare(self, tenant: str, ids: set[str]) -> None:
        if ids := ids & self._watches.get(tenant, {}).keys():
            states = await self._store.read(tenant, partial(searches.states, ids=ids))
            watched = self._watches.get(tenant, {})
            for action_id in ids:
                for watch in watched.get(action_id, ()):
                    # That it is executing is no news: its waiter would only go on waiting.
                    if watch.seen and states.get(action_id) not in (watch.seen, State.EXECUTING):
                        watch.wake()
