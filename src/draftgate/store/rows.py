"""One tenant's rows of one table, read in bulk and written in bulk."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

import msgspec
from sqlalchemy import Connection, Table, delete, select

from draftgate.store import schema
from draftgate.store.key import Key
from draftgate.store.statements import TENANT, Statement, in_keys, insert_all, update_all
from draftgate.store.wires import Row, settle, wire_of

T = TypeVar("T")
log = logging.getLogger(__name__)


class Place(NamedTuple):
    connection: Connection
    key: Key
    tenant: str
    lookups: "list[Lookup[Any]]"
    """All of one batch's."""


class Lookup(ABC, Generic[T]):
    """Values by key. The first miss loads, in one query, every key that is expected."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self._values: dict[str, T | None] = {}
        self._expected: set[str] = set()
        place.lookups.append(self)

    def expect(self, keys: Iterable[str]) -> None:
        self._expected.update(keys)

    def get(self, key: str) -> T | None:
        if key not in self._values:
            self._expected.add(key)
            connection, _, _, lookups = self.place
            load(connection, lookups if wire_of(connection).is_far else [self])
        return self._values[key]

    def flush(self) -> None:
        """Send its changes, if it is of a kind that has any."""

    @abstractmethod
    def _ask(self, keys: list[str]) -> list[Row]: ...

    @abstractmethod
    def _decode_all(self, rows: list[Row]) -> dict[str, T]: ...


def load(connection: Connection, lookups: Iterable[Lookup[Any]]) -> None:
    """All that these expect, in one round trip."""
    asked = []
    for lookup in lookups:
        if keys := lookup._expected and [*lookup._expected.difference(lookup._values)]:
            asked.append((lookup, keys, lookup._ask(keys)))
        lookup._expected.clear()
    settle(connection)
    for lookup, keys, rows in asked:
        lookup._values.update(dict.fromkeys(keys) | lookup._decode_all(rows))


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

    def discard(self, key: str) -> None:
        """Remove a row, if there is one, without reading it."""
        self._stored.add(key)
        self.add(key, None)

    def all(self) -> dict[str, T]:
        rows = self._sql.every.run(self.place.connection, {"of_tenant": self.place.tenant})
        return self._decode_all(rows)

    def drop_old(self, now: datetime) -> None:
        """For a table that has a `drop_at`."""
        self.flush()
        columns = self._table.c
        is_old = columns.tenant == self.place.tenant, columns.drop_at <= schema.to_column(now)
        self.place.connection.execute(delete(self._table).where(*is_old))
        self._values, self._stored = {}, set()

    def flush(self) -> None:
        if not self._changed:
            return
        changed, self._changed = self._changed, {}
        connection, _, tenant, _ = self.place
        removed, added = [], []
        updated: dict[tuple[str, ...], list[Row]] = {}  # by the columns that they set
        for key, value in changed.items():
            if key not in self._stored:
                if value is not None:
                    added.append((tenant, key, *self._new(key, value).values()))
                    self._stored.add(key)
            elif value is None:
                removed.append(key)
                self._stored.remove(key)
            else:
                columns = self._encode(key, value)
                updated.setdefault((*columns,), []).append((tenant, key, *columns.values()))
        if removed:
            self._sql.delete.send_keys(connection, tenant, removed)
        for names, rows in updated.items():
            update_all(connection, self._table, names, rows)
        if added:
            insert_all(connection, self._table, added)

    def _ask(self, keys: list[str]) -> list[Row]:
        return self._sql.select.send_keys(self.place.connection, self.place.tenant, keys)

    def _decode_all(self, rows: list[Row]) -> dict[str, T]:
        decoded = {row[1]: self._decode(row) for row in rows}
        self._stored.update(decoded)
        return {key: value for key, value in decoded.items() if value is not None}

    def _new(self, key: str, value: T) -> dict[str, Any]:
        """The columns of a new row after its key, in the table's order."""
        return self._encode(key, value)

    @abstractmethod
    def _encode(self, key: str, value: T) -> dict[str, Any]:
        """The columns that an update sets."""

    @abstractmethod
    def _decode(self, row: Row) -> T | None: ...


class Pointers(Rows[str]):
    """Keys that each name an action."""

    def __init__(self, place: Place, table: Table, actions: Lookup[Any] | None = None) -> None:
        super().__init__(place, table)
        self._actions = actions  # given if whoever finds a pointer goes on to follow it
        self._named: dict[str, list[str]] = {}

    def load_naming(self, action_ids: Iterable[str]) -> None:
        """Load, in one query, every pointer to these actions."""
        if not (new := [one for one in action_ids if one not in self._named]):
            return
        self.flush()
        self._named |= {one: [] for one in new}
        for _, key, action_id in _naming(self._table).for_keys(
            self.place.connection, self.place.tenant, new
        ):
            self._named[action_id].append(key)
            if key not in self._values:
                self._values[key] = action_id
                self._stored.add(key)

    def naming(self, action_id: str) -> list[str]:
        """The keys that point to an action."""
        self.load_naming([action_id])
        return [key for key in {*self._named[action_id]} if self.get(key) == action_id]

    def put(self, key: str, value: str | None) -> None:
        if self.get(key) != value:
            self.add(key, value)

    def add(self, key: str, value: str | None) -> None:
        super().add(key, value)
        if value is not None and value in self._named:
            self._named[value].append(key)

    def _encode(self, key: str, value: str) -> dict[str, Any]:
        return {"action_id": value}

    def _decode(self, row: Row) -> str:
        action_id: str = row[-1]
        if self._actions:
            self._actions.expect([action_id])
        return action_id


class Documents(Rows[T]):
    """JSON documents under a MAC. One that fails it counts as `if_altered()`, or as absent."""

    def __init__(
        self, place: Place, table: Table, kind: type[T], if_altered: Callable[[], T] | None = None
    ) -> None:
        super().__init__(place, table)
        self._decoder, self._if_altered = _decoder(cast(Hashable, kind)), if_altered

    def _encode(self, key: str, value: T) -> dict[str, Any]:
        document = self._wrap(key, msgspec.json.encode(value))
        mac = self.place.key.mac(self._table.name, self.place.tenant, key, document)
        return {"document": document, "mac": mac}

    def _decode(self, row: Row) -> T | None:
        tenant, key, document, mac = row[:4]  # any others only help to find it
        if self.place.key.verifies(mac, self._table.name, tenant, key, document):
            value: T = self._decoder.decode(self._unwrap(key, document))
            return value
        log.error(
            "A row of %s was changed outside the gateway, and is distrusted.", self._table.name
        )
        return self._if_altered() if self._if_altered else None

    def _wrap(self, key: str, text: bytes) -> bytes:
        return text

    def _unwrap(self, key: str, document: bytes) -> bytes:
        return document


class _Statements(NamedTuple):
    every: Statement
    select: Statement
    delete: Statement


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


@cache
def _naming(table: Table) -> Statement:
    return Statement(select(table).where(table.c.tenant == TENANT, in_keys(table.c.action_id)))


@cache
def _statements(table: Table) -> _Statements:
    tenant, key = table.primary_key.columns
    mine = tenant == TENANT
    return _Statements(
        every=Statement(select(table).where(mine).order_by(key)),
        select=Statement(select(table).where(mine, in_keys(key))),
        delete=Statement(delete(table).where(mine, in_keys(key))),
    )
