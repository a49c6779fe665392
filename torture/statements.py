"""Failing a node's database statements, in the driver, below everything of the product's."""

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
        patch(psycopg.Connection, "commit", _failing(psycopg.Connection.commit, _fail_postgresql))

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
        failure = saboteur.order and saboteur.fate(str(arguments[0]) if arguments else "COMMIT")
        if not failure:
            return method(self, *arguments, **options)
        if failure is Failure.LOST_ANSWER:
            method(self, *arguments, **options)
        return fail(self, failure)

    return run


def _fail_sqlite(user: sqlite3.Cursor | sqlite3.Connection, failure: Failure) -> NoReturn:
    connection = user.connection if isinstance(user, sqlite3.Cursor) else user
    if isinstance(user, sqlite3.Cursor):
        user.fetchall()  # a statement that SQLite fails is reset, and keeps no snapshot
    if failure is Failure.FULL_DISK:
        connection.rollback()  # as SQLite may do by itself
        error, name = sqlite3.OperationalError("database or disk is full"), "SQLITE_FULL"
    else:
        error, name = sqlite3.OperationalError("disk I/O error"), "SQLITE_IOERR"
    error.sqlite_errorname, error.sqlite_errorcode = name, getattr(sqlite3, name)
    raise error


_execute = psycopg.Cursor.execute
_DISK_FULL = "DO $$ BEGIN RAISE 'No space left on device' USING ERRCODE = '53100'; END $$"


def _fail_postgresql(user: psycopg.Cursor[Any] | psycopg.Connection[Any], failure: Failure) -> None:
    """The errors are real: the server raises the one, and a cut connection the other."""
    connection = user.connection if isinstance(user, psycopg.Cursor) else user
    if failure is Failure.LOST_ANSWER:
        with socket.socket(fileno=os.dup(connection.fileno())) as wire, suppress(OSError):
            wire.shutdown(socket.SHUT_RDWR)
    elif user is connection:  # a COMMIT that fails ends its transaction
        connection.rollback()
    _execute(connection.cursor(), _DISK_FULL)


class _SqliteCursor(sqlite3.Cursor):
    execute = _failing(sqlite3.Cursor.execute, _fail_sqlite)
    executemany = _failing(sqlite3.Cursor.executemany, _fail_sqlite)


class _SqliteConnection(sqlite3.Connection):
    commit = _failing(sqlite3.Connection.commit, _fail_sqlite)

    def cursor(self, factory: Any = _SqliteCursor) -> Any:
        return super().cursor(factory)


saboteur = Saboteur()
