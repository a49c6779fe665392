"""Connections and transactions: all that differs between SQLite and PostgreSQL.

Writers to one tenant take turns, so a job sees every earlier commit and races with nothing. On
SQLite the turn is a file lock, and on PostgreSQL an advisory lock that ends with the transaction.
"""

import logging
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError, ProgrammingError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from draftgate import private
from draftgate.config import Config
from draftgate.errors import ConfigError, Unavailable
from draftgate.store.markers import Marker
from draftgate.store.turns import FileTurn

T = TypeVar("T")
log = logging.getLogger(__name__)

_PATIENCE = 30  # seconds to wait for a turn
_RETRIES = 2  # on a new connection: the pool may hold some from before a restart
FIND_OUT_WITHIN = 10.0  # seconds to wait for a database that went away during a commit
READERS_LEAVE_WITHIN = 30.0  # seconds to wait for them, to empty the WAL
_GLANCE = 0.2  # seconds
BACKUP_MARK = 0x64726662  # a backup's `application_id`
_LOCK_SPACE = 0x64726674  # keeps our advisory locks apart from other programs'

# A node that freezes in its turn is cut off, well before the others give up waiting.
_BEGIN_POSTGRESQL = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '{_PATIENCE}s';
    SET LOCAL idle_in_transaction_session_timeout = '{_PATIENCE // 2}s';
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off';
"""


class CommitInDoubt(Exception):
    """The connection failed during a commit, which may have happened all the same."""


FAILURES = (CommitInDoubt, DBAPIError, PoolTimeout, TimeoutError)


class Database:
    def __init__(self, config: Config, other_url: str | None = None) -> None:
        url = _parse(other_url or config.database_url)
        self.name = url.render_as_string(hide_password=True).partition("?")[0]
        self.file = _file_of(url)
        self._file_turn: FileTurn | None = None
        if config.key_file.parent == config.state_folder or self.file:
            private.make_folder(config.state_folder)
        self._engine = self._open_sqlite(url, self.file) if self.file else _open_postgresql(url)
        self._inode = self.file and self.file.stat().st_ino

    def run(
        self,
        work: Callable[[Connection], T],
        turn: Collection[str] | None = None,
        marker: Marker | None = None,
    ) -> T:
        """Do some work: in a transaction if it names tenants to take the turn of, else without.

        The work may be done again, if it is sure that nothing of it was kept.
        """
        self._require_the_same_file()
        try:
            for _ in range(_RETRIES):
                try:
                    return self._run(work, turn, marker)
                except DBAPIError as error:
                    if not error.connection_invalidated:
                        raise
            return self._run(work, turn, marker)
        except FAILURES as error:
            if _is_the_works_fault(error):
                raise
            log.warning("The database is unavailable: %s", cause_of(error))
            raise Unavailable(
                "The database cannot be reached. Sending the same request again is safe."
            ) from error

    @contextmanager
    def transaction(
        self, turn: Collection[str], marker: Marker | None = None
    ) -> Iterator[Connection]:
        with self._file_turn or nullcontext(), self._engine.connect() as connection:
            connection.exec_driver_sql(self._begin(turn) + (marker.advance() if marker else ""))
            yield connection
            try:
                connection.commit()
            except DBAPIError as error:
                connection.invalidate()  # or its next user might see what was never committed
                raise CommitInDoubt(cause_of(error)) from error

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads of one moment. It takes no turn, so writers go on."""
        with self._engine.connect() as connection:
            mode = "" if self.file else "ISOLATION LEVEL REPEATABLE READ READ ONLY"
            connection.exec_driver_sql(f"BEGIN {mode}")
            yield connection

    def rewrite(self) -> None:
        """Build a SQLite file afresh from its rows, and empty its WAL. Writers wait for that."""
        self.run(self._vacuum)
        deadline = time.monotonic() + READERS_LEAVE_WITHIN
        while self.run(self._is_wal_in_use):
            if time.monotonic() > deadline:
                raise Unavailable("a reader, such as a backup, is still using the old pages")
            time.sleep(_GLANCE)  # out of the turn, so that writers go on

    def _is_wal_in_use(self, connection: Connection) -> bool:
        """Empty it, unless a reader is in the way."""
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_GLANCE * 1000:.0f}")
        try:
            with self._file_turn or nullcontext():
                return bool(connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar())
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_PATIENCE * 1000}")

    def _vacuum(self, connection: Connection) -> None:
        with self._file_turn or nullcontext():
            connection.exec_driver_sql("VACUUM")

    def close(self) -> None:
        with self._file_turn or nullcontext():  # the last connection to close writes a checkpoint
            self._engine.dispose()
        if self._file_turn:
            self._file_turn.close()

    def _require_the_same_file(self) -> None:
        """SQLite would go on committing to a file that has been deleted."""
        with suppress(OSError):
            if self.file is None or self.file.stat().st_ino == self._inode:
                return
        raise Unavailable("The database file was removed or replaced. Restart the gateway.")

    def _run(
        self, work: Callable[[Connection], T], turn: Collection[str] | None, marker: Marker | None
    ) -> T:
        if turn is None:
            with self._engine.connect() as connection:
                return work(connection)
        try:
            with self.transaction(turn, marker) as connection:
                result = work(connection)
        except CommitInDoubt as doubt:
            was_committed = self._find_out(turn, marker) if marker else None
            if was_committed is None:
                raise
            if not was_committed:
                raise doubt.__cause__ or doubt from None  # like any failure before the commit
        return result

    def _find_out(self, turn: Collection[str], marker: Marker) -> bool | None:
        deadline = time.monotonic() + FIND_OUT_WITHIN
        while time.monotonic() < deadline:
            with suppress(*FAILURES), self.transaction(turn) as connection:
                return marker.was_committed(connection)  # only if this commits too
            time.sleep(0.1)
        return None

    def _begin(self, tenants: Collection[str]) -> str:
        if self._file_turn:
            return "BEGIN IMMEDIATE"
        # Every node locks in the same order, so none can deadlock.
        numbers = sorted({zlib.crc32(tenant.encode()) >> 1 for tenant in tenants})
        locks = "".join(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {n});" for n in numbers)
        return _BEGIN_POSTGRESQL + locks

    def _open_sqlite(self, url: URL, file: Path) -> Engine:
        try:
            # SQLite gives its other files the permissions of this one. Touching an existing file
            # could drop the locks that this process holds on it.
            if not file.exists():
                file.touch(mode=0o600)
            self._file_turn = FileTurn(Path(f"{file}.lock"), _PATIENCE)
        except OSError as error:
            raise ConfigError(f"The database {file} cannot be made: {error.strerror}.") from None
        engine = _engine(url.set(database=str(file)), timeout=_PATIENCE)

        @event.listens_for(engine, "first_connect")
        def use_wal(connection: Any, _: Any) -> None:
            if connection.execute("PRAGMA application_id").fetchone() == (BACKUP_MARK,):
                raise ConfigError(
                    f"{file} is a backup, and what is open in it may have run since. "
                    "Use `draftgate db restore`."
                )
            connection.execute("PRAGMA journal_mode = WAL")  # a new file's first use is in a turn

        @event.listens_for(engine, "connect")
        def be_durable(connection: Any, _: Any) -> None:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone stops at the cache
            connection.execute("PRAGMA secure_delete = ON")  # see `wiping`

        return engine


def cause_of(error: BaseException) -> str:
    """The driver's first line, for later lines may quote a row."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def sqlite_file(config: Config) -> Path | None:
    return _file_of(_parse(config.database_url))


def is_postgresql(url: str) -> bool:
    with suppress(ConfigError):
        return _file_of(_parse(url)) is None
    return False


def _file_of(url: URL) -> Path | None:
    """By its real name, so that every process finds the same locks beside it."""
    return Path(url.database or "").resolve() if url.drivername == "sqlite" else None


def _is_the_works_fault(error: Exception) -> bool:
    """Whether a value was refused, so that other work would still succeed."""
    if isinstance(error, ProgrammingError):  # from the server, it means a lost table or privilege
        return getattr(error.orig, "sqlstate", None) is None
    if isinstance(error, IntegrityError):  # triggers guard a file that has moved
        return getattr(error.orig, "sqlite_errorname", None) != "SQLITE_CONSTRAINT_TRIGGER"
    return isinstance(error, DataError)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if "@" in (url.host or ""):  # the rest of a password, which would be shown as the host
        raise ConfigError("In the database's URL, write an @ in the password as %40.")
    if url.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
        return url.set(drivername="postgresql")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise ConfigError(
        "DRAFTGATE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE "
        "or sqlite:///FILE."
    )


def _open_postgresql(url: URL) -> Engine:
    patience = {"connect_timeout": 5, "tcp_user_timeout": 1000 * _PATIENCE, "keepalives_idle": 10}
    unset = {name: value for name, value in patience.items() if name not in url.query}
    try:
        # Nothing is prepared: a plan made while a table was small would go on scanning all of it.
        return _engine(url.set(drivername="postgresql+psycopg"), prepare_threshold=None, **unset)
    except ImportError:
        raise ConfigError(
            "PostgreSQL needs its driver. In draftgate's folder, run: pip install '.[postgres]'"
        ) from None
    except ArgumentError:
        raise ConfigError("In the database's URL, write each host as host=NAME:PORT.") from None


def _engine(url: URL, **connect_args: Any) -> Engine:
    return create_engine(
        url,
        # The driver starts no transaction by itself: reads need none, and `_begin` opens the rest.
        isolation_level="AUTOCOMMIT",
        paramstyle="named" if url.drivername == "sqlite" else "pyformat",
        hide_parameters=True,
        connect_args=connect_args,
    )
