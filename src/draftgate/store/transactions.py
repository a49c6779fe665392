"""Beginning and ending a transaction. Its writer has the turn of the tenants that it names."""

import zlib
from collections.abc import Collection

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from draftgate.store.markers import Marker
from draftgate.store.statements import send
from draftgate.store.wires import settle, wire_of

PATIENCE = 30  # seconds to wait for a turn
_LOCK_SPACE = 0x64726674  # keeps our advisory locks apart from other programs'

# A node that freezes in its turn is cut off, well before the others give up waiting.
_SET_LIMITS = """
    SELECT set_config('lock_timeout', $1, true),
        set_config('idle_in_transaction_session_timeout', $2, true),
        CASE WHEN current_setting('synchronous_commit') = 'off'
            THEN set_config('synchronous_commit', 'on', true) END
"""
_TAKE_TURN = f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, $1) IS NULL"
_TENANTS = -1  # no tenant's turn is negative


class CommitInDoubt(Exception):
    """The connection failed during a commit, which may have happened all the same."""


class Transaction:
    """On PostgreSQL, its beginning travels with its first read, and its writes with its commit."""

    def __init__(
        self, connection: Connection, turn: Collection[str], marker: Marker | None
    ) -> None:
        self._connection, self._turn, self._marker = connection, turn, marker

    def __enter__(self) -> None:
        try:
            self._begin()
        except BaseException:  # it may have begun all the same, and a seat's connection is kept
            self._roll_back()
            raise

    def _begin(self) -> None:
        connection = self._connection
        if connection.dialect.name == "sqlite":
            send(connection, "BEGIN IMMEDIATE")
            return
        send(connection, "BEGIN ISOLATION LEVEL READ COMMITTED")
        send(connection, _SET_LIMITS, (f"{PATIENCE}s", f"{PATIENCE // 2}s"))
        # Every node locks in the same order, so none can deadlock.
        for number in sorted({zlib.crc32(tenant.encode()) >> 1 for tenant in self._turn}):
            send(connection, _TAKE_TURN, (number,))
        if self._marker:
            self._marker.advance(connection)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        connection = self._connection
        if failure:
            self._roll_back()
            return
        try:
            send(connection, "COMMIT")
            settle(connection)
        except DBAPIError as error:
            if not connection.invalidated and wire_of(connection).has_refused():
                self._roll_back()
                raise
            connection.invalidate()  # or its next user might see what was never committed
            raise CommitInDoubt(cause_of(error)) from error
        except BaseException:
            connection.invalidate()
            raise

    def _roll_back(self) -> None:
        connection = self._connection
        if not connection.invalidated:
            try:
                wire_of(connection).roll_back()
            except connection.dialect.loaded_dbapi.Error:
                connection.invalidate()


def hold_tenants(connection: Connection) -> None:
    """Wait for any tenant that is being added, and let no other be until this transaction ends.

    It is taken after every turn, so it cannot deadlock. On SQLite, one turn serves all tenants.
    """
    if connection.dialect.name != "sqlite":
        send(connection, _TAKE_TURN, (_TENANTS,))


def cause_of(error: BaseException) -> str:
    """The driver's first line, for later lines may quote a row."""
    return str(getattr(error, "orig", error)).partition("\n")[0]
