"""Group commit: whatever jobs are waiting share one transaction, on one thread.

A lane never waits to fill a batch. Jobs gather while the previous batch is on its way to disk.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from draftgate.errors import Problem, Unavailable
from draftgate.store.batch import Batch, Hints
from draftgate.store.database import Database
from draftgate.store.key import Key
from draftgate.store.markers import Marker

T = TypeVar("T")

_MOST_JOBS = 256


@dataclass(slots=True)
class _Job:
    tenant: str
    run: Callable[[Batch], Any]
    hints: Hints
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


@dataclass
class Lane:
    database: Database
    key: Key
    clock: Callable[[], datetime]
    writes: bool
    marker: Marker | None = None
    before_commit: Callable[[Batch], None] = lambda batch: None
    """Runs on the lane's thread, after a batch's jobs."""
    after_commit: Callable[[Batch], None] = lambda batch: None
    """Runs on the event loop, whether or not anyone still awaits the jobs."""
    on_timed: Callable[[float], None] = lambda seconds: None
    """Is told how long each batch took, with the wait for its turn."""

    _waiting: list[_Job] = field(default_factory=list)
    _draining: asyncio.Task[None] | None = None
    _closed: bool = False
    _thread: ThreadPoolExecutor = field(
        default_factory=lambda: ThreadPoolExecutor(1, "draftgate-store")
    )

    @property
    def backlog(self) -> int:
        """How many jobs wait behind the batch that is running."""
        return len(self._waiting)

    def submit(self, tenant: str, job: Callable[[Batch], T], hints: Hints) -> asyncio.Future[T]:
        if self._closed:
            raise Unavailable("The gateway is shutting down.")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Job(tenant, job, hints, future))
        if self._draining is None:
            self._draining = asyncio.create_task(self._drain())
        return future

    async def current_batch(self) -> None:
        """Wait until the batch that is running, if any, is committed and announced."""
        await asyncio.get_running_loop().run_in_executor(self._thread, lambda: None)

    async def close(self) -> None:
        self._closed = True
        if self._draining:
            await self._draining
        self._thread.shutdown()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._waiting:
                jobs, self._waiting = self._waiting[:_MOST_JOBS], self._waiting[_MOST_JOBS:]
                began = time.perf_counter()
                batches = await loop.run_in_executor(self._thread, self._isolate_faults, jobs)
                self.on_timed(time.perf_counter() - began)
                for batch in batches:
                    self.after_commit(batch)
                for job in jobs:
                    if job.future.cancelled():
                        continue
                    if job.error is not None:
                        job.future.set_exception(job.error)
                    else:
                        job.future.set_result(job.result)
        finally:
            self._draining = None

    def _isolate_faults(self, jobs: list[_Job]) -> list[Batch]:
        """Commit the jobs together. If one breaks, nothing is kept, and each half tries alone."""
        turn = {job.tenant for job in jobs} if self.writes else None
        try:
            return self.database.run(partial(self._run, jobs), turn, self.marker)
        except Exception as error:
            if len(jobs) > 1 and not isinstance(error, Unavailable):
                half = len(jobs) // 2
                return self._isolate_faults(jobs[:half]) + self._isolate_faults(jobs[half:])
            for job in jobs:
                job.error = error
            return []

    def _run(self, jobs: list[_Job], connection: Connection) -> list[Batch]:
        now = self.clock()  # read in the turn, so that waiting for it cannot outlast an expiry
        batches: dict[str, Batch] = {}
        for job in jobs:
            if job.tenant not in batches:
                batches[job.tenant] = Batch(connection, self.key, job.tenant, now)
            batches[job.tenant].expect(job.hints)
        for job in jobs:
            try:
                job.result, job.error = job.run(batches[job.tenant]), None
            except Problem as problem:
                job.error = problem
        if not self.writes:
            return []
        for batch in batches.values():
            self.before_commit(batch)
            batch.flush()
        return list(batches.values())
