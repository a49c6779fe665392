"""Statements on the hot path: written in SQLAlchemy Core, compiled once, and run on the driver.

Executing through Core costs more than SQLite takes to do the work. These skip its conversion of
values too, so columns hold only text, bytes and integers.
"""

from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import ClauseElement, ColumnElement, Connection, Select, Text, bindparam
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Row = tuple[Any, ...]
Values = dict[str, Any]

TENANT = bindparam("of_tenant", type_=Text)


class Statement:
    def __init__(self, clause: ClauseElement) -> None:
        self._clause = clause
        self._sql: dict[tuple[str, int], str] = {}

    def run(self, connection: Connection, values: Values | list[Values]) -> list[Row]:
        """Run it once, or once for each of a list. An insert or update sets the columns given."""
        dialect, is_many = connection.dialect, isinstance(values, list)
        names = values[0] if isinstance(values, list) else values
        variant = (dialect.name, len(names))
        if variant not in self._sql:
            self._sql[variant] = str(self._clause.compile(dialect=dialect, column_keys=list(names)))
        driver: Any = connection.connection.driver_connection
        try:
            cursor = driver.cursor()
            (cursor.executemany if is_many else cursor.execute)(self._sql[variant], values)
            return cursor.fetchall() if isinstance(self._clause, Select) else []
        except dialect.loaded_dbapi.Error as error:
            # What Core would have done: drop a dead connection, and raise its own kind of error.
            if is_dead := dialect.is_disconnect(error, driver, None):
                connection.invalidate(error)
                connection.engine.dispose()  # its neighbours in the pool are dead too
            raise DBAPIError.instance(
                None, None, error, dialect.loaded_dbapi.Error, connection_invalidated=is_dead
            ) from None

    def for_keys(self, connection: Connection, tenant: str, keys: Collection[str]) -> list[Row]:
        """Run a statement that uses `TENANT` and `in_keys`."""
        values = {"of_tenant": tenant, "keys": msgspec.json.encode(keys).decode()}
        return self.run(connection, values) if keys else []


class _InKeys(FunctionElement[Any]):
    """The keys travel as one JSON array, so the SQL is the same however many there are."""

    inherit_cache = True


def in_keys(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return _InKeys(column, bindparam("keys", type_=Text))


@compiles(_InKeys)
def _write_in_keys(element: _InKeys, compiler: SQLCompiler, **options: Any) -> str:
    column, keys = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({keys}))"
    return f"{column} = ANY (ARRAY(SELECT json_array_elements_text({keys}::json)))"
