"""From SQLite to PostgreSQL. Wherever this is cut short, at most one of the two can be served.

1. The target commits every row, and a mark that forbids serving it.
2. The source commits that it has moved, and takes no more changes.
3. The target's mark is removed.

Running it again starts over if 2 did not happen, and otherwise does 3.
"""

import secrets
from contextlib import closing

from sqlalchemy import Connection

from draftgate.config import Config
from draftgate.errors import ConfigError
from draftgate.gateway.vacating import STOP_IT, require_no_live_node, vacate
from draftgate.store import schema
from draftgate.store.batch import NO_TENANT
from draftgate.store.copying import MOVE, copy_everything, count_actions
from draftgate.store.database import Database, is_postgresql, sqlite_file
from draftgate.store.setup import (
    ARRIVING,
    MOVED_TO,
    failing_as,
    get_setting,
    make_ready,
    put_setting,
    revision,
)
from draftgate.store.sole import sole_server


def move(config: Config, url: str) -> int:
    """Returns how many actions have moved."""
    if not is_postgresql(url):
        raise ConfigError("The URL must look like postgresql://USER:PASSWORD@HOST/DATABASE.")
    if (file := sqlite_file(config)) is None:
        raise ConfigError(
            "`db copy` starts from SQLite, and DRAFTGATE_DATABASE_URL names PostgreSQL. Unset it."
        )
    if not file.exists():
        raise ConfigError(f"There is no database at {file}.")
    with (
        failing_as("The copy is not finished, and can be run again"),
        sole_server(config, STOP_IT),
        closing(Database(config)) as source,
        closing(Database(config, url)) as target,
    ):
        with source.transaction([NO_TENANT]) as old:
            token = _begun(old, target) or _hand_over(old, target, config)
        with target.transaction([NO_TENANT]) as new:
            if get_setting(new, ARRIVING) != token:
                raise ConfigError(f"Something else has filled {target.name} in the meantime.")
            put_setting(new, ARRIVING, None)
            return count_actions(new)


def _begun(old: Connection, target: Database) -> str | None:
    """The token of a move that lacks only its last step."""
    token = revision(old) and get_setting(old, MOVE)
    waits_for = token and target.run(lambda new: revision(new) and get_setting(new, ARRIVING))
    return token if token == waits_for else None


def _hand_over(old: Connection, target: Database, config: Config) -> str:
    key, token = make_ready(old, config.key_file), secrets.token_hex(16)
    require_no_live_node(old, key)
    with target.transaction([NO_TENANT]) as new:
        vacate(new, key, ConfigError(f"{target.name} is not empty. Copy to a new database."))
        copy_everything(old, new)
        put_setting(new, ARRIVING, token)
    put_setting(old, MOVE, token)
    put_setting(old, MOVED_TO, target.name)
    _freeze(old)
    return token


def _freeze(old: Connection) -> None:
    """A process that has the file open already, such as a paused node, reads no setting again."""
    for table in schema.metadata.tables:
        for change in ("insert", "update", "delete"):
            old.exec_driver_sql(
                f"CREATE TRIGGER no_{change}_in_{table} BEFORE {change} ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'it has moved to PostgreSQL'); END"
            )
