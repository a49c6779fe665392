"""Keeping each tenant's tally up to date, in memory, when somebody asks for its figures."""

import asyncio
import time
from collections import defaultdict
from datetime import timedelta
from functools import partial

from draftgate.audit.insight import Counting, Insight, Period, insight
from draftgate.audit.tally import DAY, KEPT, TYPES, Tally
from draftgate.store import Store, entries, reports, schema
from draftgate.store.batch import Batch


class Tallies:
    def __init__(self) -> None:
        self._tallies: dict[str, Tally] = {}
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def figures(
        self,
        store: Store,
        tenant: str,
        period: Period,
        tool: str | None,
        rule: str | None,
        seconds: float,
    ) -> Insight | Counting:
        """It counts a few events at a time, so other requests go on in between."""
        deadline = time.monotonic() + seconds
        async with self._turns[tenant]:
            now = store.clock()
            tally, end = await store.search(tenant, self._find)
            self._tallies[tenant] = tally
            tally.forget_old(schema.to_column(now))
            after = tally.after
            while after < end:
                following = partial(reports.of_types, types=TYPES, after=after, end=end)
                found, after = await store.search(tenant, following)
                tally.add(found, schema.to_column(now))
                if found and after < end and time.monotonic() > deadline:
                    return Counting((after - tally.start) / (end - tally.start))
            return await asyncio.to_thread(insight, tally, period, now, tool, rule)

    def _find(self, batch: Batch) -> tuple[Tally, int]:
        """And the number of the latest event."""
        tally = self._tallies.get(batch.tenant)
        if tally is None or not _still_stands(batch, tally):
            start = reports.last_before(batch, batch.now - timedelta(days=KEPT[DAY]))
            tally = Tally(batch.key, start)
        return tally, entries.last_seq(batch.connection, batch.tenant)


def _still_stands(batch: Batch, tally: Tally) -> bool:
    """After a restore or a failover, the log may have gone on differently."""
    found = entries.between(batch.connection, batch.tenant, tally.after - 1, tally.after)
    return found == [tally.last]
