"""Connections and transactions: all that differs between SQLite and PostgreSQL.

Writers to one tenant take turns, so a job sees every earlier commit and races with nothing. On
SQLite the turn is a file lock, and on PostgreSQL an advisory lock that ends with the transaction.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError, ProgrammingError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from draftgate import private
from draftgate.config import Config
from draftgate.errors import ConfigError, Unavailable
from draftgate.extras import needed
from draftgate.store.markers import Marker
from draftgate.store.transactions import PATIENCE, CommitInDoubt, Transaction, cause_of
from draftgate.store.turns import FileTurn
from draftgate.store.wires import SqliteWire, as_core_would, settle, wire_of

T = TypeVar("T")
log = logging.getLogger(__name__)

_RETRIES = 2  # on a new connection: the pool may hold some from before a restart
FIND_OUT_WITHIN = 10.0  # seconds to wait for a database that went away during a commit
READERS_LEAVE_WITHIN = 30.0  # seconds to wait for them, to empty the WAL
_GLANCE = 0.2  # seconds
BACKUP_MARK = 0x64726662  # a backup's `application_id`
FAILURES = (CommitInDoubt, DBAPIError, PoolTimeout, TimeoutError)


class Database:
    def __init__(self, config: Config, other_url: str | None = None) -> None:
        url = _parse(other_url) if other_url else _url_of(config)
        self.name = _name_of(url)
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
        seat: "Seat | None" = None,
    ) -> T:
        """Do some work: in a transaction if it names tenants to take the turn of, else without.

        The work may be done again, if it is sure that nothing of it was kept.
        """
        self._require_the_same_file()
        try:
            for _ in range(_RETRIES):
                try:
                    return self._run(work, turn, marker, seat)
                except DBAPIError as error:
                    if not error.connection_invalidated:
                        raise
            return self._run(work, turn, marker, seat)
        except FAILURES as error:
            if _is_the_works_fault(error):
                raise
            log.warning("The database is unavailable: %s", cause_of(error))
            raise Unavailable(
                "The database cannot be reached. Sending the same request again is safe."
            ) from error

    @contextmanager
    def transaction(
        self, turn: Collection[str], marker: Marker | None = None, seat: "Seat | None" = None
    ) -> Iterator[Connection]:
        with (
            self._file_turn or nullcontext(),
            seat.take() if seat else self.connect() as connection,
            Transaction(connection, turn, marker),
        ):
            yield connection

    def connect(self) -> Connection:
        return self._engine.connect()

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
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {PATIENCE * 1000}")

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
        self,
        work: Callable[[Connection], T],
        turn: Collection[str] | None,
        marker: Marker | None,
        seat: "Seat | None",
    ) -> T:
        if turn is None:
            with seat.take() if seat else self.connect() as connection:
                return work(connection)
        try:
            with self.transaction(turn, marker, seat) as connection:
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

    def _open_sqlite(self, url: URL, file: Path) -> Engine:
        if sqlite3.sqlite_version_info < (3, 33):  # which brought UPDATE FROM
            raise ConfigError(
                f"This Python has SQLite {sqlite3.sqlite_version}. Use one with 3.33 or later."
            )
        try:
            # SQLite gives its other files the permissions of this one. Touching an existing file
            # could drop the locks that this process holds on it.
            if not file.exists():
                file.touch(mode=0o600)
            self._file_turn = FileTurn(Path(f"{file}.lock"), PATIENCE)
        except OSError as error:
            raise ConfigError(f"The database {file} cannot be made: {error.strerror}.") from None
        engine = _engine(url.set(database=str(file)), timeout=PATIENCE, cached_statements=512)

        @event.listens_for(engine, "first_connect")
        def use_wal(connection: Any, _: Any) -> None:
            if connection.execute("PRAGMA application_id").fetchone() == (BACKUP_MARK,):
                raise ConfigError(
                    f"{file} is a backup, and what is open in it may have run since. "
                    "Use `draftgate db restore`."
                )
            connection.execute("PRAGMA journal_mode = WAL")  # a new file's first use is in a turn

        @event.listens_for(engine, "connect")
        def be_durable(connection: Any, record: Any) -> None:
            record.info["wire"] = SqliteWire(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone stops at the cache
            connection.execute("PRAGMA secure_delete = ON")  # see `wiping`

        return engine


class Seat:
    """A connection that one thread keeps, so that its statements stay prepared."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            if not self._database.file:
                self._connection.invalidate()  # its settings would suit no other work
            self._connection.close()
            self._connection = None

    def take(self) -> AbstractContextManager[Connection]:
        if self._connection is None or self._connection.invalidated:
            self.__exit__()
            self._connection = connection = self._database.connect()
            try:
                wire_of(connection).dedicate()
            except connection.dialect.loaded_dbapi.Error as error:
                raise as_core_would(connection, error) from None
        return nullcontext(self._connection)


def sqlite_file(config: Config) -> Path | None:
    return _file_of(_url_of(config))


def name_of(config: Config) -> str:
    return _name_of(_url_of(config))


def _name_of(url: URL) -> str:
    return url.render_as_string(hide_password=True).partition("?")[0]


def is_postgresql(url: str) -> bool:
    with suppress(ConfigError):
        return _file_of(_parse(url)) is None
    return False


def _url_of(config: Config) -> URL:
    url = _parse(config.database_url)
    if config.database.type and url.drivername != config.database.type:
        raise ConfigError(
            f"{config.path} says that the database is PostgreSQL, and DRAFTGATE_DATABASE_URL "
            f"{'names SQLite' if config.is_database_named else 'is not set'}. Set it to the URL "
            "that the other nodes have."
        )
    return url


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
    patience = {"connect_timeout": 5, "tcp_user_timeout": 1000 * PATIENCE, "keepalives_idle": 10}
    unset = {name: value for name, value in patience.items() if name not in url.query}
    with needed("postgres"):
        from draftgate.store.pipelines import Pipeline
    try:
        # Only a `Seat` prepares statements, for only there is it known to be safe.
        engine = _engine(url.set(drivername="postgresql+psycopg"), prepare_threshold=None, **unset)
    except ArgumentError:
        raise ConfigError("In the database's URL, write each host as host=NAME:PORT.") from None

    @event.listens_for(engine, "connect")
    def lay_wire(connection: Any, record: Any) -> None:
        record.info["wire"] = Pipeline(connection)

    @event.listens_for(engine, "before_cursor_execute")
    def keep_order(connection: Connection, *_: object) -> None:
        if "wire" in connection.info:  # not while SQLAlchemy first looks at the server
            settle(connection)

    return engine


def _engine(url: URL, **connect_args: Any) -> Engine:
    return create_engine(
        url,
        # The driver starts no transaction by itself, for reads need none.
        isolation_level="AUTOCOMMIT",
        pool_size=8,
        hide_parameters=True,
        connect_args=connect_args,
    )
