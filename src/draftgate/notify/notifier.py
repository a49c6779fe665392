"""A gateway's channels, each with a courier of its own, so that a slow one holds up no other."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from draftgate.config import Config
from draftgate.core.nodes import Node
from draftgate.notify.channels import open_channel
from draftgate.notify.courier import Courier
from draftgate.notify.preparing import Preparer, Present
from draftgate.notify.turns import Turns
from draftgate.store import Store, outbox
from draftgate.store.batch import Batch

_GRACE = 5  # seconds for a message that is on its way when the gateway stops
_TIDY_EVERY = 300  # seconds


class Notifier:
    def __init__(
        self,
        store: Store,
        config: Config,
        node: str,
        *,
        is_dead: Callable[[Node], bool],
        present: Present,
        url: Callable[[], str],
    ) -> None:
        self._store, self._poll_every = store, config.execution.sweep_every.total_seconds()
        self.channels = {name: open_channel(config, name) for name in config.channels}
        self._couriers = [
            Courier(
                store,
                Preparer(name, config.channels[name], channel, present, url),
                Turns(store, name, node, is_dead),
            )
            for name, channel in self.channels.items()
        ]
        self._rounds: set[asyncio.Task[None]] = set()

    def chores(self) -> list[tuple[float, Callable[[], Awaitable[None]]]]:
        """What to repeat, and how often. Polling gathers a burst, and costs a request nothing."""

        def rounds_of(courier: Courier) -> Callable[[], Awaitable[None]]:
            async def notifying() -> None:
                await self._round(courier)

            return notifying

        sending = [(self._poll_every, rounds_of(courier)) for courier in self._couriers]
        return [*sending, (_TIDY_EVERY, self.tidy)] if sending else []

    async def deliver(self) -> None:
        """Do now what each channel does by itself every `execution.sweep_every`."""
        await asyncio.gather(*map(self._round, self._couriers))

    async def tidy(self) -> None:
        """Drop old failures and handles, and what was owed to a channel that is gone."""

        def job(batch: Batch) -> None:
            batch.outbox.drop_old(batch.now)

        store = self._store
        for tenant in await store.query(partial(outbox.tenants_with_old, now=store.clock())):
            await store.write(tenant, job)

    async def stop(self) -> None:
        for courier in self._couriers:
            courier.is_stopping = True
        try:
            if self._rounds:
                await asyncio.wait(self._rounds, timeout=_GRACE)
        finally:
            for task in self._rounds:
                task.cancel()
            await asyncio.gather(*self._rounds, return_exceptions=True)
            for channel in self.channels.values():
                await channel.close()

    async def _round(self, courier: Courier) -> None:
        """Only `stop` cuts a round short, for that may send a message twice."""
        self._rounds.add(task := asyncio.create_task(courier.deliver()))
        task.add_done_callback(self._rounds.discard)
        await asyncio.shield(task)
