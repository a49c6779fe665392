"""One tenant's rows of one table, read in bulk and written in bulk."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Connection, Executable, Row, Table, bindparam, delete, insert, select, update

from draftgate.store.key import Key

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]
log = logging.getLogger(__name__)

_MOST_KEYS = 5000  # in one statement; SQLite takes 32,766 parameters


class Place(NamedTuple):
    connection: Connection
    key: Key
    tenant: str


def where_in(
    connection: Connection, statement: Executable, tenant: str, keys: Sequence[str]
) -> list[Any]:
    """Run a statement that takes `of_tenant` and `keys`, and return its rows if it has any."""
    rows: list[Any] = []
    for start in range(0, len(keys), _MOST_KEYS):
        values = {"of_tenant": tenant, "keys": keys[start : start + _MOST_KEYS]}
        result = connection.execute(statement, values)
        rows += result.all() if result.returns_rows else ()
    return rows


class Lookup(ABC, Generic[T]):
    """Values by key. The first miss loads, in one query, every key that is expected."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self._values: dict[str, T | None] = {}
        self._expected: set[str] = set()

    def expect(self, keys: Iterable[str]) -> None:
        self._expected.update(keys)

    def get(self, key: str) -> T | None:
        if key not in self._values:
            keys = [wanted for wanted in self._expected | {key} if wanted not in self._values]
            self._expected = set()
            self._values |= dict.fromkeys(keys) | self._load(keys)
        return self._values[key]

    @abstractmethod
    def _load(self, keys: list[str]) -> dict[str, T]: ...


class Rows(Lookup[T]):
    """A lookup that can be changed. Changes stay in memory until `flush`."""

    def __init__(self, place: Place, table: Table) -> None:
        super().__init__(place)
        self._table = table
        self._sql = _statements(table)
        self._stored: set[str] = set()
        self._changed: dict[str, T | None] = {}

    def put(self, key: str, value: T | None) -> None:
        """Set a row, or with None remove it."""
        self.get(key)  # to know whether it is stored
        self.add(key, value)

    def add(self, key: str, value: T | None) -> None:
        """Set a row that was read before, or that is new. The database refuses a duplicate."""
        self._values[key] = self._changed[key] = value

    def all(self) -> dict[str, T]:
        rows = self.place.connection.execute(self._sql.every, {"of_tenant": self.place.tenant})
        return self._decode_all(rows)

    def flush(self) -> None:
        changed, self._changed = self._changed, {}
        connection, tenant = self.place.connection, self.place.tenant
        removed, updated, added = [], [], []
        for key, value in changed.items():
            if key not in self._stored:
                if value is not None:
                    added.append({"tenant": tenant, self._sql.key: key, **self._new(key, value)})
                    self._stored.add(key)
            elif value is None:
                removed.append(key)
                self._stored.remove(key)
            else:
                updated.append({"of_tenant": tenant, "of_key": key, **self._encode(key, value)})
        where_in(connection, self._sql.delete, tenant, removed)
        if updated:
            connection.execute(self._sql.update, updated)
        if added:
            connection.execute(self._sql.insert, added)

    def _load(self, keys: list[str]) -> dict[str, T]:
        connection, _, tenant = self.place
        return self._decode_all(where_in(connection, self._sql.select, tenant, keys))

    def _decode_all(self, rows: Iterable[AnyRow]) -> dict[str, T]:
        decoded = {row[1]: self._decode(row) for row in rows}
        self._stored.update(decoded)
        return {key: value for key, value in decoded.items() if value is not None}

    def _new(self, key: str, value: T) -> dict[str, Any]:
        """The columns of a new row."""
        return self._encode(key, value)

    @abstractmethod
    def _encode(self, key: str, value: T) -> dict[str, Any]:
        """The columns that an update sets."""

    @abstractmethod
    def _decode(self, row: AnyRow) -> T | None: ...


class Pointers(Rows[str]):
    """Keys that each name an action."""

    def __init__(self, place: Place, table: Table, actions: Lookup[Any] | None = None) -> None:
        super().__init__(place, table)
        self._actions = actions  # given if whoever finds a pointer goes on to follow it

    def _encode(self, key: str, value: str) -> dict[str, Any]:
        return {"action_id": value}

    def _decode(self, row: AnyRow) -> str:
        if self._actions:
            self._actions.expect([row.action_id])
        return str(row.action_id)


class Documents(Rows[T]):
    """JSON documents under a MAC. One that fails it counts as absent."""

    def __init__(self, place: Place, table: Table, codec: TypeAdapter[T]) -> None:
        super().__init__(place, table)
        self._codec = codec

    def _encode(self, key: str, value: T) -> dict[str, Any]:
        document = self._codec.dump_json(value)
        mac = self.place.key.mac(self._table.name, self.place.tenant, key, document)
        return {"document": document, "mac": mac}

    def _decode(self, row: AnyRow) -> T | None:
        tenant, key, document, mac = row
        if self.place.key.verifies(mac, self._table.name, tenant, key, document):
            return self._codec.validate_json(document)
        log.error("A row of %s was changed outside the gateway, and is ignored.", self._table.name)
        return None


class _Statements(NamedTuple):
    key: str
    every: Executable
    select: Executable
    insert: Executable
    update: Executable
    delete: Executable


@cache
def _statements(table: Table) -> _Statements:
    tenant, key = table.primary_key.columns
    mine = tenant == bindparam("of_tenant")
    listed = key.in_(bindparam("keys", expanding=True))
    return _Statements(
        key=key.name,
        every=select(table).where(mine).order_by(key),
        select=select(table).where(mine, listed),
        insert=insert(table),
        update=update(table).where(mine, key == bindparam("of_key")),
        delete=delete(table).where(mine, listed),
    )
