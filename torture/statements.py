"""Failing a node's database statements, in the driver or as they enter PostgreSQL's pipeline."""

import os
import socket
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from random import Random
from typing import Any, NoReturn

import psycopg

from draftgate.store.pipelines import Pipeline
from draftgate.store.wires import Row
from torture.steps import patch, tripwire


class Failure(StrEnum):
    FULL_DISK = "full disk"
    """The statement has no effect, and its transaction is lost."""
    LOST_ANSWER = "lost answer"
    """The statement takes effect, even a COMMIT, but the driver reports an error."""


@dataclass(frozen=True, slots=True)
class Trace:
    """Start a new list of statements. If it comes to be `until`, the last of them fails."""

    until: list[str] | None = None
    failure: Failure = Failure.FULL_DISK


@dataclass(frozen=True, slots=True)
class Spell:
    """For a while any statement may fail, the sweeper's and the heartbeat's too."""

    failure: Failure
    ends_at: float
    random: Random


_SHARE_IN_A_SPELL = 0.1


class Saboteur:
    def __init__(self) -> None:
        self.order: Trace | Spell | None = None
        self.trace: list[str] = []

    def install(self) -> None:
        connect = partial(sqlite3.connect, factory=_SqliteConnection)
        patch(sqlite3.dbapi2, "connect", connect)
        for name in ("execute", "executemany"):
            patch(psycopg.Cursor, name, _failing(getattr(psycopg.Cursor, name), _fail_postgresql))
        patch(Pipeline, "send", _send_failing)

    def fate(self, sql: str) -> Failure | None:
        order = self.order
        if isinstance(order, Spell):
            is_on = time.monotonic() < order.ends_at
            return order.failure if is_on and order.random.random() < _SHARE_IN_A_SPELL else None
        if order is None or not _is_for_a_caller():
            return None
        self.trace.append("".join(letter for letter in sql if not letter.isdigit()))
        if self.trace != order.until:
            return None
        self.order = None
        tripwire.on_sprung()
        return order.failure


def _is_for_a_caller() -> bool:
    """Searches and heartbeats come at their own times, and would shift the count."""
    is_in_a_lane = threading.current_thread().name.startswith("draftgate-store")
    return is_in_a_lane and not getattr(tripwire.thread, "is_housekeeping", False)


def _failing(method: Callable[..., Any], fail: Callable[[Any, Failure], None]) -> Any:
    def run(self: Any, *arguments: Any, **options: Any) -> Any:
        failure = saboteur.order and saboteur.fate(str(arguments[0]))
        if not failure:
            return method(self, *arguments, **options)
        if failure is Failure.LOST_ANSWER:
            method(self, *arguments, **options)
        return fail(self, failure)

    return run


def _fail_sqlite(cursor: sqlite3.Cursor, failure: Failure) -> NoReturn:
    cursor.fetchall()  # a statement that SQLite fails is reset, and keeps no snapshot
    if failure is Failure.FULL_DISK:
        cursor.connection.rollback()  # as SQLite may do by itself
        error, name = sqlite3.OperationalError("database or disk is full"), "SQLITE_FULL"
    else:
        error, name = sqlite3.OperationalError("disk I/O error"), "SQLITE_IOERR"
    error.sqlite_errorname, error.sqlite_errorcode = name, getattr(sqlite3, name)
    raise error


_execute, _send = psycopg.Cursor.execute, Pipeline.send
_DISK_FULL = "DO $$ BEGIN RAISE 'No space left on device' USING ERRCODE = '53100'; END $$"


def _fail_postgresql(cursor: psycopg.Cursor[Any], failure: Failure) -> None:
    """The errors are real: the server raises the one, and a cut connection the other."""
    if failure is Failure.LOST_ANSWER:
        _cut(cursor.connection)
    _execute(cursor.connection.cursor(), _DISK_FULL)


def _send_failing(pipeline: Pipeline, sql: str, arguments: Row) -> list[Row]:
    if not (failure := saboteur.order and saboteur.fate(sql)):
        return _send(pipeline, sql, arguments)
    if failure is Failure.LOST_ANSWER:
        _send(pipeline, sql, arguments)
        pipeline.settle()
        _cut(pipeline._driver)
    elif sql == "COMMIT":  # one that fails ends its transaction
        _send(pipeline, "ROLLBACK", ())
    return _send(pipeline, _DISK_FULL, ())


def _cut(connection: psycopg.Connection[Any]) -> None:
    with socket.socket(fileno=os.dup(connection.fileno())) as wire, suppress(OSError):
        wire.shutdown(socket.SHUT_RDWR)


class _SqliteCursor(sqlite3.Cursor):
    execute = _failing(sqlite3.Cursor.execute, _fail_sqlite)
    executemany = _failing(sqlite3.Cursor.executemany, _fail_sqlite)


class _SqliteConnection(sqlite3.Connection):
    def execute(self, *arguments: Any) -> Any:
        return self.cursor().execute(*arguments)

    def cursor(self, factory: Any = _SqliteCursor) -> Any:
        return super().cursor(factory)


saboteur = Saboteur()
