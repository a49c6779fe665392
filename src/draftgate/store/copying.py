"""Every row from one database to another, as it is: for backups, restores and moves alike."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

from sqlalchemy import Connection, delete, func, inspect, or_, select
from sqlalchemy.exc import DBAPIError

from draftgate.errors import ConfigError
from draftgate.store import markers, schema
from draftgate.store.setup import ARRIVING, MOVED_TO, migrate, revision
from draftgate.store.wires import Row

MOVE = "move"  # the setting by which a source knows its copy

# A gateway fills these just by starting. Any other event comes with a row in another table.
_BOOKKEEPING = (
    *(schema.settings, schema.nodes, schema.rules),
    *(schema.policies, schema.events, schema.heads, schema.tiles),
)


def copy_everything(source: Connection, target: Connection) -> None:
    """Build the source's schema in the target and fill it. Each must be in a transaction."""
    if (version := revision(source)) is None:
        raise ConfigError("The database is empty: no draftgate has used it.")
    others = {*inspect(target).get_table_names(), "alembic_version"}
    migrate(target, version)
    for table in sorted({*inspect(target).get_table_names()} - others):
        columns = [column["name"] for column in inspect(target).get_columns(table)]
        _copy_table(source, target, table, columns)
    # These describe the source itself, and not what it holds.
    name = schema.settings.c.name
    is_local = or_(name.startswith(markers.PREFIX), name.in_([MOVED_TO, ARRIVING, MOVE]))
    target.execute(delete(schema.settings).where(is_local))


def count_actions(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(schema.actions)).scalar_one()


def holds_data(connection: Connection) -> bool:
    tables = (table for table in schema.metadata.sorted_tables if table not in _BOOKKEEPING)
    return any(connection.scalar(select(table.c.tenant).limit(1)) is not None for table in tables)


def drop_everything(connection: Connection) -> None:
    schema.metadata.drop_all(connection)
    connection.exec_driver_sql("DROP TABLE alembic_version")


def _copy_table(source: Connection, target: Connection, table: str, columns: list[str]) -> None:
    """On the drivers, which pass one row at a time. A row can hold many megabytes."""
    names = ", ".join(f'"{column}"' for column in columns)
    try:
        with closing(_read(source, f"SELECT {names} FROM {table}")) as rows:
            _write(target, f"{table} ({names})", len(columns), rows)
    except (source.dialect.loaded_dbapi.Error, target.dialect.loaded_dbapi.Error) as error:
        raise DBAPIError(None, None, error) from None
    if target.dialect.name == "postgresql":
        target.exec_driver_sql(f"ANALYZE {table}")  # or its first queries are planned for no rows


def _read(source: Connection, query: str) -> Any:
    cursor: Any = source.connection.cursor()
    return cursor.execute(query) if source.dialect.name == "sqlite" else cursor.stream(query)


def _write(target: Connection, place: str, width: int, rows: Iterable[Row]) -> None:
    cursor: Any = target.connection.cursor()
    if target.dialect.name == "sqlite":
        cursor.executemany(f"INSERT INTO {place} VALUES ({', '.join('?' * width)})", rows)
        return
    with cursor.copy(f"COPY {place} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
