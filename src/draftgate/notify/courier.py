"""Sending what one channel owes: read, send, and then record. No transaction spans a call.

A crash between sending and recording sends that message again. What was never tried goes before
any retry, for a retry that fails may rest the whole channel.
"""

import asyncio
import logging
from collections import defaultdict
from datetime import timedelta
from functools import partial

from draftgate.core.tagging import tagged
from draftgate.errors import Unavailable
from draftgate.notify.bursts import Bursts, Queue
from draftgate.notify.channel import Message, Undelivered, guarded
from draftgate.notify.errands import Errand, Stop, back_off, settle
from draftgate.notify.preparing import Preparer, Worded
from draftgate.notify.turns import Turns
from draftgate.store import Store, outbox
from draftgate.store.batch import NO_TENANT, Batch
from draftgate.tools.faults import report

log = logging.getLogger(__name__)

_ONE_BY_ONE, _IN_A_SUMMARY = 50, 2000  # notices from a queue, before the next has its turn
_LONGEST_REST = timedelta(minutes=1)


class Courier:
    def __init__(self, store: Store, preparer: Preparer, turns: Turns) -> None:
        self._store, self._preparer, self._turns = store, preparer, turns
        self._bursts = Bursts(preparer.settings.burst)
        self._busy = asyncio.Lock()
        self._outages = 0
        self.is_stopping = False

    async def deliver(self) -> None:
        """Send all that is due, unless another node does or the channel rests."""
        async with self._busy:
            while queues := await self._store.search(NO_TENANT, self._queues):
                for queue in queues:
                    if not await self._may_go_on():
                        return
                    await self._serve(queue)

    def _queues(self, batch: Batch) -> list[Queue]:
        if not self._turns.is_open(batch):
            return []
        found = outbox.queues(batch.connection, self._preparer.name, batch.now)
        ready = [queue for queue in found if self._bursts.room(queue, batch.now) != 0]
        return [queue for queue in ready if found[queue]] or ready

    async def _may_go_on(self) -> bool:
        return not self.is_stopping and await self._turns.hold()

    async def _serve(self, queue: Queue) -> None:
        (tenant, kind), store = queue, self._store
        room = self._bursts.room(queue, store.clock())
        limit = _ONE_BY_ONE if room is None else _IN_A_SUMMARY
        errands, altered = await store.search(
            tenant, partial(self._preparer.errands, kind=kind, limit=limit)
        )
        owed, idle = (
            [one for one in errands if one.stops],
            [one for one in errands if not one.stops],
        )

        def clear(batch: Batch) -> None:
            settle(batch, idle)
            for key in altered:
                batch.outbox.discard(key)

        if idle or altered:
            await store.write(tenant, clear)
        is_burst = room is not None and len(owed) > room
        new = [one for one in owed if not one.notice.tries]
        for group in [owed] if is_burst else ([one] for one in new or owed):
            goes_on = await self._run(tenant, group)
            if any(errand.reached for errand in group):
                self._bursts.spend(queue, store.clock(), len(group))
            if not goes_on:
                return

    async def _run(self, tenant: str, errands: list[Errand]) -> bool:
        """Send each recipient one message for all of these. Returns whether to send more."""
        by_stop: dict[Stop, list[Errand]] = defaultdict(list)
        for errand in errands:
            for stop in errand.stops:
                by_stop[stop].append(errand)
        places = {stop: max(one.place_of(stop) for one in by_stop[stop]) for stop in by_stop}
        worded: Worded = []
        try:
            for stop, theirs in sorted(by_stop.items(), key=lambda item: places[item[0]]):
                if not await self._may_go_on():
                    return False
                try:
                    await self._visit(tenant, stop, theirs, worded)
                except Undelivered as failure:
                    action_id = theirs[0].notice.action_id if len(theirs) == 1 else None
                    ids = tagged(tenant=tenant, action_id=action_id)
                    log.warning("Channel %s: %s", self._preparer.name, failure, extra=ids)
                    for errand in theirs:
                        errand.failed(stop, failure)
                    if failure.is_outage:
                        await self._rest(failure)
                        return False
            return True
        finally:
            # Shielded, so that stopping does not forget whom a message has reached.
            await asyncio.shield(self._store.write(tenant, partial(settle, errands=errands)))

    async def _visit(self, tenant: str, stop: Stop, errands: list[Errand], worded: Worded) -> None:
        settings, notices = self._preparer.settings, [errand.notice for errand in errands]
        prepare = partial(
            self._preparer.message, notices=notices, person=stop.person, worded=worded
        )
        try:
            message, handle = await self._store.search(tenant, prepare), None
        except Unavailable:
            raise
        except Exception as error:
            raise Undelivered(report("Building the message", error)) from None
        if message:
            hand_over = partial(self._hand_over, stop, message)
            async with self._turns.kept():
                handle = await guarded(
                    hand_over, settings.language, self._preparer.channel.patience
                )
            self._outages = 0
        # Nothing changes after an outcome, and a summary is about no one action.
        may_change = settings.edits and message and message.action and message.kind != "outcome"
        for errand in errands:
            errand.done(stop, handle if may_change else None)

    async def _hand_over(self, stop: Stop, message: Message) -> str | None:
        channel = self._preparer.channel
        if stop.handle is None:
            return await channel.send(message)
        await channel.update(stop.handle, message)
        return None

    async def _rest(self, failure: Undelivered) -> None:
        self._outages += 1
        await self._turns.rest(failure.retry_after or back_off(self._outages, _LONGEST_REST))
