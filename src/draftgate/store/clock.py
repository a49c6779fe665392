"""The time that nodes agree on: PostgreSQL's, carried forward between samples by a steady clock."""

import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy import Connection

from draftgate.errors import Unavailable
from draftgate.store import schema
from draftgate.store.database import Database

SAMPLE_EVERY = 5.0  # seconds

_MICROSECONDS = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"


def time_of(connection: Connection) -> datetime:
    """Ask once, for work that needs no `DatabaseClock`."""
    if connection.dialect.name == "sqlite":
        return datetime.now(UTC)
    return schema.from_column(connection.exec_driver_sql(_MICROSECONDS).scalar_one())


def _ticks() -> int:
    if sys.platform == "linux":  # the monotonic clock stands still while the machine sleeps
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return time.monotonic_ns()


class DatabaseClock:
    """Reading it costs no round trip, and it never goes back."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._offset = max(database.run(_bound_offset)[0] for _ in range(3))
        self._read_at = _ticks()
        self._reading = self._read_at + self._offset
        self._sampler = threading.Thread(target=self._follow, name="draftgate-clock", daemon=True)
        self._sampler.start()

    def __call__(self) -> datetime:
        return schema.from_column(self.nanoseconds() // 1000)

    def nanoseconds(self) -> int:
        with self._lock:
            ticks = _ticks()
            # When it is ahead, it runs at half speed. If it stood still, nothing would expire.
            self._reading = max(ticks + self._offset, self._reading + (ticks - self._read_at) // 2)
            self._read_at = ticks
            return self._reading

    def close(self) -> None:
        self._closed.set()
        self._sampler.join(1)  # it may be waiting for a database that is away

    def _follow(self) -> None:
        while not self._closed.wait(SAMPLE_EVERY):
            with suppress(Unavailable):
                least, most = self._database.run(_bound_offset)
                # Move only as far as the sample proves. A slow one proves little or nothing.
                self._offset = min(max(self._offset, least), most)


def _bound_offset(connection: Connection) -> tuple[int, int]:
    """The least and the most that the database's clock can be ahead of `_ticks`."""
    asked = _ticks()
    nanoseconds: int = 1000 * connection.exec_driver_sql(_MICROSECONDS).scalar_one()
    return nanoseconds - _ticks(), nanoseconds - asked
