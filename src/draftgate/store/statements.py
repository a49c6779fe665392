"""Statements on the hot path: written in SQLAlchemy Core, compiled once, and sent on the wire.

Executing through Core costs more than SQLite takes to do the work. These skip its conversion of
values too, so columns hold only text, bytes and integers.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    ClauseElement,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Table,
    Text,
    bindparam,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from draftgate.store.wires import Row, as_core_would, settle, wire_of

Values = dict[str, Any]

TENANT = bindparam("of_tenant", type_=Text)
_KEY = bindparam("the_key", type_=Text)
_MOST_ROWS = 32  # in one statement
_POSTGRESQL_TYPES = {str: "text", int: "bigint", bytes: "bytea"}


class _Compiled(NamedTuple):
    sql: str
    names: Sequence[str]
    """Of the values, in the order of their places."""
    constants: Values


class Statement:
    def __init__(self, clause: ClauseElement) -> None:
        self._clause = clause
        self._compiled: dict[tuple[str, bool], _Compiled] = {}

    def send(self, connection: Connection, values: Values) -> list[Row]:
        """The list has its rows once the connection is settled."""
        variant = (connection.dialect.name, _KEY.key in values)
        if variant not in self._compiled:
            self._compiled[variant] = _compile(self._clause, connection.dialect, variant[1])
        sql, names, constants = self._compiled[variant]
        return send(connection, sql, (*map((constants | values).__getitem__, names),))

    def send_keys(self, connection: Connection, tenant: str, keys: Collection[str]) -> list[Row]:
        """For a statement that uses `TENANT` and `in_keys`."""
        if len(keys) == 1:
            return self.send(connection, {"of_tenant": tenant, _KEY.key: next(iter(keys))})
        values = {"of_tenant": tenant, "keys": msgspec.json.encode(keys).decode()}
        return self.send(connection, values) if keys else []

    def run(self, connection: Connection, values: Values) -> list[Row]:
        rows = self.send(connection, values)
        settle(connection)
        return rows

    def for_keys(self, connection: Connection, tenant: str, keys: Collection[str]) -> list[Row]:
        rows = self.send_keys(connection, tenant, keys)
        settle(connection)
        return rows


def send(connection: Connection, sql: str, arguments: Row = ()) -> list[Row]:
    try:
        return wire_of(connection).send(sql, arguments)
    except connection.dialect.loaded_dbapi.Error as error:
        raise as_core_would(connection, error) from None


def insert_all(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    _send_all(connection, partial(_insert, table), rows)


def update_all(
    connection: Connection, table: Table, names: tuple[str, ...], rows: Sequence[Row]
) -> None:
    """Each row has the table's key, and then a value for each of these columns."""
    _send_all(connection, partial(_update, table, names), rows)


def _send_all(connection: Connection, sql: Callable[[str, int], str], rows: Sequence[Row]) -> None:
    """In statements of 1, 2, 4 or more rows, so that there are few kinds to compile."""
    done = 0
    while left := len(rows) - done:
        count = min(_MOST_ROWS, 1 << left.bit_length() - 1)
        values = (*itertools.chain.from_iterable(rows[done : done + count]),)
        send(connection, sql(connection.dialect.name, count), values)
        done += count


@cache
def _insert(table: Table, dialect: str, count: int) -> str:
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    return f"INSERT INTO {table.name} ({names}) {_values([*table.columns], dialect, count)}"


@cache
def _update(table: Table, names: tuple[str, ...], dialect: str, count: int) -> str:
    key = table.primary_key.columns.keys()
    new = {name: f"new.column{place}" for place, name in enumerate([*key, *names], 1)}
    sets = ", ".join(f'"{name}" = {new[name]}' for name in names)
    finds = " AND ".join(f'{table.name}."{name}" = {new[name]}' for name in key)
    values = _values([table.columns[name] for name in new], dialect, count)
    return f"UPDATE {table.name} SET {sets} FROM ({values}) AS new WHERE {finds}"


def _values(columns: list[Column[Any]], dialect: str, count: int) -> str:
    numbers = itertools.count(1)

    def mark(column: Column[Any]) -> str:
        kind = _POSTGRESQL_TYPES[column.type.python_type]
        return "?" if dialect == "sqlite" else f"${next(numbers)}::{kind}"

    return "VALUES " + ", ".join(f"({', '.join(map(mark, columns))})" for _ in range(count))


def _compile(clause: ClauseElement, like: Dialect, has_one_key: bool) -> _Compiled:
    kind: Any = type(like)
    dialect = kind(paramstyle="qmark" if like.name == "sqlite" else "numeric_dollar")
    compiled: Any = clause.compile(dialect=dialect, compile_kwargs={"has_one_key": has_one_key})
    constants = {name: one.value for name, one in compiled.binds.items() if not one.required}
    return _Compiled(str(compiled), compiled.positiontup, constants)


class _InKeys(FunctionElement[Any]):
    """The keys travel as one JSON array, so the SQL is the same however many there are."""

    inherit_cache = True


def in_keys(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return _InKeys(column, bindparam("keys", type_=Text))


@compiles(_InKeys)
def _write_in_keys(element: _InKeys, compiler: SQLCompiler, **options: Any) -> str:
    of, several = element.clauses
    column = compiler.process(of, **options)
    if options.get("has_one_key"):  # which spares the database a list
        return f"{column} = {compiler.process(_KEY, **options)}"
    keys = compiler.process(several, **options)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({keys}))"
    return f"{column} = ANY (ARRAY(SELECT json_array_elements_text({keys}::json)))"
