"""Group commit: whatever jobs are waiting share one transaction, on one thread.

A lane never waits to fill a batch. Jobs gather while the previous batch is on its way to disk, and
the next begins only once that one has been announced.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from sqlalchemy import Connection

from draftgate.errors import Problem, Unavailable
from draftgate.store.batch import Batch, Hints
from draftgate.store.database import Database, Seat
from draftgate.store.key import Key
from draftgate.store.markers import Marker
from draftgate.store.setup import OUR_REVISION, require_unmigrated
from draftgate.store.wires import settle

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
    _is_busy: bool = False
    _closed: bool = False
    _watchers: list[asyncio.Future[None]] = field(default_factory=list)
    # An executor would take twice as long to hand a batch over and back.
    _work: SimpleQueue[list[_Job] | None] = field(default_factory=SimpleQueue)
    _thread: threading.Thread | None = None

    @property
    def backlog(self) -> int:
        """How many jobs wait behind the batch that is running."""
        return len(self._waiting)

    def submit(self, tenant: str, job: Callable[[Batch], T], hints: Hints) -> asyncio.Future[T]:
        if self._closed:
            raise Unavailable("The gateway is shutting down.")
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        self._waiting.append(_Job(tenant, job, hints, future))
        if not self._is_busy:
            self._is_busy = True
            loop.call_soon(self._hand_over)  # after the callers that are ready have joined it
        return future

    async def current_batch(self) -> None:
        """Wait until the batch that is running, if any, is committed and announced."""
        if self._is_busy:
            self._watchers.append(watcher := asyncio.get_running_loop().create_future())
            await watcher

    async def close(self) -> None:
        self._closed = True
        while self._is_busy:
            await self.current_batch()
        if self._thread:
            self._work.put(None)
            await asyncio.to_thread(self._thread.join)

    def _hand_over(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="draftgate-store", daemon=True)
            self._thread.start()
        jobs, self._waiting = self._waiting[:_MOST_JOBS], self._waiting[_MOST_JOBS:]
        self._work.put(jobs)

    def _announce(self, jobs: list[_Job], batches: list[Batch], seconds: float) -> None:
        try:
            self.on_timed(seconds)
            for batch in batches:
                self.after_commit(batch)
        finally:
            for job in jobs:
                if job.future.cancelled():
                    continue
                if job.error is not None:
                    job.future.set_exception(job.error)
                else:
                    job.future.set_result(job.result)
            while self._watchers:
                if not (watcher := self._watchers.pop()).cancelled():
                    watcher.set_result(None)
            self._is_busy = bool(self._waiting)
            if self._is_busy:
                self._hand_over()

    # On the lane's thread

    def _serve(self) -> None:
        with Seat(self.database) as seat:
            while jobs := self._work.get():
                self._serve_one(jobs, seat)
                del jobs  # or an idle lane would keep their results

    def _serve_one(self, jobs: list[_Job], seat: Seat) -> None:
        began = time.perf_counter()
        batches = self._isolate_faults(jobs, seat)
        seconds, loop = time.perf_counter() - began, jobs[0].future.get_loop()
        with suppress(RuntimeError):  # the loop has closed, and nobody is left to tell
            loop.call_soon_threadsafe(self._announce, jobs, batches, seconds)

    def _isolate_faults(self, jobs: list[_Job], seat: Seat) -> list[Batch]:
        """Commit the jobs together. If one breaks, nothing is kept, and each half tries alone."""
        turn = {job.tenant for job in jobs} if self.writes else None
        try:
            return self.database.run(partial(self._run, jobs), turn, self.marker, seat)
        except BaseException as error:  # or the thread would end, and every later job would hang
            if len(jobs) > 1 and not isinstance(error, Unavailable):
                half = len(jobs) // 2
                first, second = jobs[:half], jobs[half:]
                return self._isolate_faults(first, seat) + self._isolate_faults(second, seat)
            for job in jobs:
                job.error = _for_a_future(error)
            return []

    def _run(self, jobs: list[_Job], connection: Connection) -> list[Batch]:
        batches: dict[str, Batch] = {}
        for job in jobs:
            if job.tenant not in batches:
                batches[job.tenant] = Batch(connection, self.key, job.tenant, self.clock())
            batches[job.tenant].expect(job.hints)
        if self.writes:
            ours = OUR_REVISION.send(connection, {})
            for batch in batches.values():
                batch.prepare_to_write()
            settle(connection)
            require_unmigrated(ours)
            now = self.clock()  # again in the turn, so that waiting for it cannot outlast an expiry
            for batch in batches.values():
                batch.now = now
        for job in jobs:
            try:
                job.result, job.error = job.run(batches[job.tenant]), None
            except Problem as problem:
                job.error = problem
        for batch in batches.values():
            if self.writes:
                self.before_commit(batch)
                batch.flush()
            batch.release()
        return list(batches.values()) if self.writes else []


def _for_a_future(error: BaseException) -> Exception:
    """A future refuses `StopIteration`, and what is no `Exception` would stop whoever awaits it."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"A job raised {type(error).__name__}.")
    wrapped.__cause__ = error
    return wrapped
