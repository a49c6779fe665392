"""A backup is a SQLite file with the database's schema, marked so that nothing will serve it.

SQLite notices no damage within a value, and many rows have no MAC. So the header's `user_version`
holds a CRC-32 of the rest of the file.
"""

import os
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sqlalchemy import Connection, NullPool, create_engine

from draftgate import private
from draftgate.config import Config
from draftgate.errors import ConfigError
from draftgate.store.clock import time_of
from draftgate.store.copying import copy_everything, count_actions
from draftgate.store.database import BACKUP_MARK, Database, sqlite_file
from draftgate.store.setup import (
    MOVED_TO,
    failing_as,
    get_setting,
    not_set_up,
    put_setting,
    revision,
)

TAKEN_AT = "backup_taken_at"

_USER_VERSION, _APPLICATION_ID = 60, 68  # their places in the file


class Backup(NamedTuple):
    connection: Connection
    taken_at: datetime


def back_up(config: Config, file: Path) -> int:
    """Write the database as it is at one moment, holding up no writer. Returns how many actions.

    It needs no key and migrates nothing, so it also serves just before an upgrade.
    """
    _require_unused(file)
    if (live := sqlite_file(config)) and not live.exists():
        raise ConfigError(f"There is no database at {live}.")
    with (
        failing_as("No backup was written"),
        closing(Database(config)) as database,
        _written_whole(file) as draft,
        _connect(draft, "rw") as target,
    ):
        target.exec_driver_sql("PRAGMA journal_mode = OFF")  # a draft that fails is thrown away
        target.exec_driver_sql(f"PRAGMA application_id = {BACKUP_MARK}")
        target.exec_driver_sql("BEGIN")
        taken_at = database.run(time_of)  # first, so that it claims to know no more than it does
        with database.snapshot() as source:
            if revision(source) is None:
                raise not_set_up(database.name)
            if moved_to := get_setting(source, MOVED_TO):
                raise ConfigError(f"This database has moved to {moved_to}. Back up that one.")
            copy_everything(source, target)
        put_setting(target, TAKEN_AT, taken_at.isoformat())
        target.commit()
        return count_actions(target)


@contextmanager
def open_backup(file: Path) -> Iterator[Backup]:
    if not file.is_file():
        raise ConfigError(f"There is no file {file}.")
    _require_intact(file)  # first, for the driver can crash on a damaged schema
    with _connect(file, "ro") as connection:
        connection.exec_driver_sql("BEGIN")
        if (taken_at := get_setting(connection, TAKEN_AT)) is None:
            raise _not_a_backup(file)
        yield Backup(connection, datetime.fromisoformat(taken_at))


def _connect(file: Path, mode: str) -> Connection:
    uri = f"{file.absolute().as_uri()}?mode={mode}"
    return create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(uri, uri=True),
        poolclass=NullPool,
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
    ).connect()


@contextmanager
def _written_whole(file: Path) -> Iterator[Path]:
    """A private draft, which gets the file's name only once all of it is on the disk."""
    try:
        with tempfile.TemporaryDirectory(prefix=".draftgate-partial-", dir=file.parent) as folder:
            (draft := Path(folder, "backup")).touch(mode=0o600)
            yield draft
            _stamp(draft)
            try:
                os.link(draft, file)  # unlike a rename, this never replaces a file
            except OSError:  # not every file system has links
                _require_unused(file)
                draft.rename(file)
        private.sync_folder(file.parent)
    except OSError as error:
        raise ConfigError(f"{file} cannot be written: {error.strerror or error}.") from None


def _stamp(file: Path) -> None:
    with file.open("r+b") as stream:
        _, checksum = _checksums(stream)
        stream.seek(_USER_VERSION)
        stream.write(checksum)
        stream.flush()
        os.fsync(stream.fileno())


def _require_intact(file: Path) -> None:
    try:
        with file.open("rb") as stream:
            stream.seek(_APPLICATION_ID)
            if int.from_bytes(stream.read(4)) != BACKUP_MARK:
                raise _not_a_backup(file)
            stream.seek(0)
            stated, found = _checksums(stream)
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror or error}.") from None
    if stated != found:
        raise ConfigError(f"{file} is damaged: its checksum does not match. Use another copy.")


def _not_a_backup(file: Path) -> ConfigError:
    return ConfigError(f"{file} is not a backup. Only `draftgate db backup` writes those.")


def _checksums(stream: BinaryIO) -> tuple[bytes, bytes]:
    """The one that it states, and the one that it has."""
    found, stated = zlib.crc32(stream.read(_USER_VERSION)), stream.read(4)
    while chunk := stream.read(1 << 20):
        found = zlib.crc32(chunk, found)
    return stated, found.to_bytes(4)


def _require_unused(file: Path) -> None:
    if os.path.lexists(file):
        raise ConfigError(f"{file} already exists. Choose another name, or remove it first.")
