"""How a writer on PostgreSQL finds out whether a commit happened, when its answer was lost.

Each writer has a row, and each of its transactions puts a new number there. The row shares the
transaction's fate on every server. A transaction id would not: a promoted standby gives out again
those that it never heard of.
"""

import secrets

from sqlalchemy import Connection

from draftgate.store.statements import send

PREFIX = "writer:"  # of their names among the settings

_TODAY = "(extract(epoch FROM now())::bigint / 86400)"
_MARK = (
    f"INSERT INTO settings VALUES ($1, {_TODAY} || $2::text) "
    "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
)


class Marker:
    """For one thread, whose transactions follow each other. The row holds "DAY NUMBER"."""

    def __init__(self) -> None:
        self._name = PREFIX + secrets.token_hex(16)
        self._number = 0

    def enrol(self, connection: Connection) -> None:
        """Make the row, and clear away those of writers that have been quiet for days."""
        connection.exec_driver_sql(
            f"DELETE FROM settings WHERE CASE WHEN starts_with(name, '{PREFIX}') "
            f"THEN split_part(value, ' ', 1)::bigint < {_TODAY} - 1 END"
        )
        self.advance(connection)

    def advance(self, connection: Connection) -> None:
        """Mark a new transaction."""
        self._number += 1
        send(connection, _MARK, (self._name, f" {self._number}"))

    def was_committed(self, connection: Connection) -> bool | None:
        """Ask in the same turns, which are free only once that transaction has ended.

        None if the row was cleared away. Asking is itself a write, whose commit waits for the
        synchronous standbys: a server that has restarted can show a commit that they lack.
        """
        value: str | None = connection.exec_driver_sql(
            f"UPDATE settings SET value = value WHERE name = '{self._name}' RETURNING value"
        ).scalar()
        return None if value is None else value.endswith(f" {self._number}")
