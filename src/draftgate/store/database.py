"""Connections and transactions: all that differs between SQLite and PostgreSQL.

Writers to one tenant take turns, so a job sees every earlier commit and races with nothing. On
SQLite the turn is a file lock, and on PostgreSQL an advisory lock that ends with the transaction.
"""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import (
    ArgumentError,
    DBAPIError,
    InterfaceError,
    InternalError,
    OperationalError,
)
from sqlalchemy.exc import TimeoutError as PoolTimeout

from draftgate import private
from draftgate.config import Config
from draftgate.errors import ConfigError, Unavailable
from draftgate.store.turns import FileTurn

T = TypeVar("T")
log = logging.getLogger(__name__)

_PATIENCE = 30  # seconds to wait for a turn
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


class Database:
    def __init__(self, config: Config) -> None:
        url = _parse(config.database_url)
        self.name = url.render_as_string(hide_password=True).partition("?")[0]
        self._file_turn: FileTurn | None = None
        if config.key_file.parent == config.state_folder or url.get_backend_name() == "sqlite":
            private.make_folder(config.state_folder)
        if url.get_backend_name() == "sqlite":
            self._engine = self._open_sqlite(url)
        else:
            self._engine = _open_postgresql(url)

    def run(self, work: Callable[[Connection], T], turn: Iterable[str] | None = None) -> T:
        """Do some work: in a transaction if it names tenants to take the turn of, else without."""
        try:
            try:
                return self._run(work, turn)
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                return self._run(work, turn)  # the pool held a connection from before a restart
        except (
            CommitInDoubt,
            InterfaceError,
            InternalError,
            OperationalError,
            PoolTimeout,
            TimeoutError,
        ) as error:
            log.warning("The database is unavailable: %s", cause_of(error))
            raise Unavailable(
                "The database cannot be reached. Sending the same request again is safe."
            ) from error

    def close(self) -> None:
        with self._file_turn or nullcontext():  # the last connection to close writes a checkpoint
            self._engine.dispose()
        if self._file_turn:
            self._file_turn.close()

    def _run(self, work: Callable[[Connection], T], turn: Iterable[str] | None) -> T:
        if turn is None:
            with self._engine.connect() as connection:
                return work(connection)
        with self._transaction(turn) as connection:
            return work(connection)

    @contextmanager
    def _transaction(self, tenants: Iterable[str]) -> Iterator[Connection]:
        with self._file_turn or nullcontext(), self._engine.connect() as connection:
            connection.exec_driver_sql(self._begin(tenants))
            yield connection
            try:
                connection.commit()
            except DBAPIError as error:
                raise CommitInDoubt(cause_of(error)) from error

    def _begin(self, tenants: Iterable[str]) -> str:
        if self._file_turn:
            return "BEGIN IMMEDIATE"
        # Every node locks in the same order, so none can deadlock.
        numbers = sorted({zlib.crc32(tenant.encode()) >> 1 for tenant in tenants})
        locks = "".join(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {n});" for n in numbers)
        return _BEGIN_POSTGRESQL + locks

    def _open_sqlite(self, url: URL) -> Engine:
        file = Path(url.database or "").absolute()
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
            connection.execute("PRAGMA journal_mode = WAL")  # the first use is in a turn

        @event.listens_for(engine, "connect")
        def be_durable(connection: Any, _: Any) -> None:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone stops at the cache

        return engine


def cause_of(error: BaseException) -> str:
    """The driver's first line, for later lines may quote a row."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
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


def _engine(url: URL, **connect_args: Any) -> Engine:
    return create_engine(
        url,
        # The driver starts no transaction by itself: reads need none, and `_begin` opens the rest.
        isolation_level="AUTOCOMMIT",
        paramstyle="named" if url.drivername == "sqlite" else "pyformat",
        hide_parameters=True,
        connect_args=connect_args,
    )
