"""What a running gateway does by itself: renew leases, beat, sweep, seal, notify, wake waiters."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from draftgate.audit.sealing import Sealer
from draftgate.config import Config
from draftgate.errors import Unavailable
from draftgate.gateway import grants
from draftgate.gateway.erasing import Erasure
from draftgate.gateway.executor import Executor
from draftgate.gateway.nodes import ThisNode
from draftgate.gateway.reconciler import Reconciler
from draftgate.gateway.sinks import Sinks
from draftgate.gateway.waiters import POLL_EVERY, Waiters
from draftgate.identity import tokens
from draftgate.notify import Notifier
from draftgate.store import Store, searches
from draftgate.store.batch import NO_TENANT, Batch
from draftgate.tools.faults import report
from draftgate.tools.waiting import see_out

_AT_ONCE = 128
_RETAIN_EVERY, _TIDY_EVERY = 60, 3600  # seconds


class Workers:
    def __init__(
        self,
        store: Store,
        node: ThisNode,
        executor: Executor,
        reconciler: Reconciler,
        waiters: Waiters,
        notifier: Notifier,
        sinks: Sinks,
        config: Config,
    ) -> None:
        self._store, self._executor, self._reconciler = store, executor, reconciler
        self._node, self._notifier, self._sinks = node, notifier, sinks
        execution = config.execution
        # Apart, so that a long sweep never makes a lease lapse.
        self._lasting = [
            _every(execution.lease.total_seconds() / 6, work)
            for work in (executor.renew_leases, node.beat)
        ]
        self.sealer = Sealer(store)
        self.erasure, self._erase_after = Erasure(store), config.audit.erase_after
        retain_every = self._erase_after.total_seconds() if self._erase_after else _RETAIN_EVERY
        self._others = [
            _every(config.audit.seal_every.total_seconds(), self.sealer.seal),
            _every(execution.sweep_every.total_seconds(), self.sweep),
            _every(POLL_EVERY, waiters.poll),
            _every(min(retain_every, _RETAIN_EVERY), self.retain),
            _every(_TIDY_EVERY, self.tidy),
            *(_every(seconds, chore) for seconds, chore in (*notifier.chores(), *sinks.chores())),
        ]
        self._grace = execution.lease.total_seconds()

    async def sweep(self) -> None:
        """Record expiries, give up on dead workers, take on what is ready, and look into doubts."""
        await self._executor.report_unsent()
        store, now, after = self._store, self._store.clock(), (-1, "")
        while due := await store.query(partial(searches.due, now=now, after=after, limit=_AT_ONCE)):
            jobs = (
                store.write(tenant, partial(self._sweep_one, action_id=key), actions=[key])
                for _, key, tenant in due
            )
            for fault in await asyncio.gather(*jobs, return_exceptions=True):
                if fault is not None and not isinstance(fault, Unavailable):
                    report("The sweeper", fault)  # one broken action must not hide the rest
            after = due[-1][:2]

    async def retain(self) -> None:
        await self.erasure.retain(self._erase_after)

    async def tidy(self) -> None:
        for tenant in await self._store.query(searches.tenants):
            for chore in (tokens.forget_spent, grants.forget_expired, Batch.drop_idle_ledgers):
                await self._store.write(tenant, chore)

    async def drain(self) -> None:
        while True:
            while checks := [*self._reconciler.checks.values()]:
                await asyncio.wait(checks)
            await self._executor.drain()
            with suppress(Unavailable):  # a slot that was freed may be on its way to the next
                await self._store.write(NO_TENANT, lambda batch: None)
            if not self._executor.is_busy:
                return

    def _sweep_one(self, batch: Batch, action_id: str) -> None:
        self._executor.sweep(batch, action_id)
        self._reconciler.sweep(batch, action_id)

    async def stop(self) -> None:
        """Cancelling this cuts the wait short, but it never returns while a tool is writing."""
        for task in self._others:
            task.cancel()
        # What is not claimed from now on stays due, for another node or the next start.
        self._executor.is_claiming = False
        try:
            await self._store.writer.current_batch()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._executor.drain(), self._grace)
        finally:
            self._executor.interrupt()
            await see_out(asyncio.create_task(self._executor.drain()))
            rest = [*self._lasting, *self._reconciler.checks.values()]
            for task in rest:
                task.cancel()
            await asyncio.wait([*rest, *self._others])
            try:
                await self._notifier.stop()  # first, for leaving hands its channels to other nodes
                with suppress(Unavailable):
                    await self._executor.report_unsent()
                    await self.sealer.seal()
                await self._sinks.stop()
            finally:
                await self._node.leave()


def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await work()
            except Unavailable:
                pass  # the store has logged it, and the next round tries again
            except Exception as error:
                report(work.__name__, error)

    return asyncio.create_task(repeat())
