"""The database: one schema and one code path for SQLite and PostgreSQL."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar, Unpack

from sqlalchemy import Connection

from draftgate.config import Config
from draftgate.errors import Unavailable
from draftgate.store import wiping
from draftgate.store.batch import NO_TENANT, Batch, Hints
from draftgate.store.clock import DatabaseClock
from draftgate.store.database import Database, sqlite_file
from draftgate.store.lane import Lane
from draftgate.store.markers import Marker
from draftgate.store.setup import (
    OUR_REVISION,
    get_setting,
    not_set_up,
    prepare,
    put_setting,
    require_unmigrated,
)

T = TypeVar("T")
Clock = Callable[[], datetime]

# Where the last server to start could be reached, for the command line to find it.
URL_SETTING = "url"


def system_clock() -> datetime:
    return datetime.now(UTC)


class Store:
    """Runs jobs: functions of a `Batch`, which may be run again and so touch nothing else."""

    def __init__(
        self, config: Config, clock: Clock = system_clock, *, creates: bool = True
    ) -> None:
        """Open the database, creating or migrating it if need be. This blocks.

        On PostgreSQL, the database's clock takes the place of `system_clock`.
        """
        if not creates and (file := sqlite_file(config)) and not file.exists():
            raise not_set_up(file)
        self._database = database = Database(config)
        self.name = database.name
        marker = None if database.file else Marker()
        try:
            self.key, self.is_new = prepare(database, config.key_file, marker, creates)
            self._shared_clock = shared = None if database.file else DatabaseClock(database)
        except BaseException:
            database.close()
            raise
        self.clock: Clock = shared if shared and clock is system_clock else clock
        self.writer = Lane(database, self.key, self.clock, writes=True, marker=marker)
        self._reader = Lane(database, self.key, self.clock, writes=False)
        self._wipes: set[asyncio.Task[None]] = set()
        self._last_id_time, self._id_lock = 0, threading.Lock()

    def new_id_time(self) -> int:
        """Nanoseconds of real time, whatever clock was given, and more than at the last call."""
        now = self._shared_clock.nanoseconds() if self._shared_clock else time.time_ns()
        with self._id_lock:
            self._last_id_time = max(now, self._last_id_time + 1)
            return self._last_id_time

    async def write(self, tenant: str, job: Callable[[Batch], T], **hints: Unpack[Hints]) -> T:
        """Run a job in a transaction, and return once that is durable.

        A job that raises a `Problem` still has its changes committed, for a refusal leaves events.
        """
        return await self.writer.submit(tenant, job, hints)

    def write_soon(self, tenant: str, job: Callable[[Batch], None], **hints: Unpack[Hints]) -> None:
        """Put a job that may be lost in line, ahead of every later one."""
        with suppress(Unavailable):
            self.writer.submit(tenant, job, hints).cancel()  # a lane runs it all the same

    async def read(self, tenant: str, job: Callable[[Batch], T], **hints: Unpack[Hints]) -> T:
        """Run a job that looks rows up by key, on what is committed."""
        return await self._reader.submit(tenant, job, hints)

    async def query(self, query: Callable[[Connection], T]) -> T:
        """Run a search on a thread of its own, so that a slow one delays nothing else."""
        return await asyncio.to_thread(self._database.run, query)

    async def search(self, tenant: str, job: Callable[[Batch], T]) -> T:
        def run(connection: Connection) -> T:
            # Or the node would pass for ready, and repeat notices that it cannot mark as sent.
            require_unmigrated(OUR_REVISION.run(connection, {}))
            batch = Batch(connection, self.key, tenant, self.clock())
            try:
                return job(batch)
            finally:
                batch.release()

        return await self.query(run)

    async def setting(self, name: str) -> str | None:
        return await self.query(lambda connection: get_setting(connection, name))

    async def set(self, name: str, value: str) -> None:
        await self.write(NO_TENANT, lambda batch: put_setting(batch.connection, name, value))

    async def wipe(self) -> None:
        """Get what has been erased out of SQLite's files."""
        self._wipes.add(wipe := asyncio.create_task(asyncio.to_thread(wiping.wipe, self._database)))
        wipe.add_done_callback(self._wipes.discard)
        await asyncio.shield(wipe)

    async def close(self) -> None:
        await asyncio.gather(*self._wipes, return_exceptions=True)  # a thread cannot be cancelled
        await self.writer.close()
        await self._reader.close()
        if self._shared_clock:
            await asyncio.to_thread(self._shared_clock.close)
        await asyncio.to_thread(self._database.close)
