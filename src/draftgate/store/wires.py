"""How a compiled statement reaches its database, and how its rows come back."""

from typing import Any, Protocol

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

Row = tuple[Any, ...]


class Wire(Protocol):
    is_far: bool
    """Whether `settle` costs a round trip, so that it pays to send much before it."""

    def send(self, sql: str, arguments: Row) -> list[Row]:
        """The list has the statement's rows once `settle` has returned."""

    def settle(self) -> None: ...

    def roll_back(self) -> None: ...

    def has_refused(self) -> bool:
        """Whether the open transaction is known to have failed, and so was not committed."""

    def dedicate(self) -> None:
        """Make ready for the same few statements, again and again."""


class SqliteWire:
    is_far = False

    def __init__(self, driver: Any) -> None:
        self._driver = driver

    def send(self, sql: str, arguments: Row) -> list[Row]:
        rows: list[Row] = self._driver.execute(sql, arguments).fetchall()
        return rows

    def settle(self) -> None:
        pass

    def roll_back(self) -> None:
        self._driver.rollback()

    def has_refused(self) -> bool:
        return False

    def dedicate(self) -> None:
        self._driver.execute("PRAGMA cache_size = -32768")  # KiB
        self._driver.execute("PRAGMA wal_autocheckpoint = 4000")  # pages; each costs three syncs


def wire_of(connection: Connection) -> Wire:
    wire: Wire = connection.info["wire"]
    return wire


def settle(connection: Connection) -> None:
    """Wait for all that was sent."""
    try:
        wire_of(connection).settle()
    except connection.dialect.loaded_dbapi.Error as error:
        raise as_core_would(connection, error) from None


def as_core_would(connection: Connection, error: Any) -> Exception:
    """Drop the connection if it is dead, and give the error that SQLAlchemy Core would raise."""
    dialect = connection.dialect
    if is_dead := dialect.is_disconnect(error, connection.connection.dbapi_connection, None):
        connection.invalidate(error)
        connection.engine.dispose()  # its neighbours in the pool are dead too
    raised: Exception = DBAPIError.instance(
        None, None, error, dialect.loaded_dbapi.Error, connection_invalidated=is_dead
    )
    return raised
