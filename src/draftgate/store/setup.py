"""Making a database ready: it is the one in use, its schema is current, and it has this key."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, column, delete, insert, inspect, select, table, text

from draftgate.errors import ConfigError, Unavailable
from draftgate.store import schema
from draftgate.store.batch import NO_TENANT
from draftgate.store.database import FAILURES, Database
from draftgate.store.key import Key, create_key, read_key
from draftgate.store.markers import Marker
from draftgate.store.statements import Statement
from draftgate.store.transactions import cause_of
from draftgate.store.wires import Row

log = logging.getLogger(__name__)

FINGERPRINT = "key_fingerprint"
# A database with one of these settings is an end of a `db copy`, and must not be served.
MOVED_TO, ARRIVING = "moved_to", "arriving"

_revision = table("alembic_version", column("version_num")).c.version_num
OUR_REVISION = Statement(select(_revision).where(_revision == schema.REVISION))
_MIGRATED = "A newer draftgate has migrated the database. Upgrade this one, and restart it."


def prepare(
    database: Database, key_file: Path, marker: Marker | None, creates: bool
) -> tuple[Key, bool]:
    """Returns the key, and whether the database is new."""

    def work(connection: Connection) -> tuple[Key, bool]:
        if (is_new := revision(connection) is None) and not creates:
            raise not_set_up(database.name)
        key = make_ready(connection, key_file)
        if marker:
            marker.enrol(connection)
        return key, is_new

    with failing_as(f"The database {database.name} cannot be opened"):
        return database.run(work, turn=[NO_TENANT])


def make_ready(connection: Connection, key_file: Path) -> Key:
    """Do this in a transaction, so that a refusal leaves the database as it was."""
    if revision(connection) != schema.REVISION:
        migrate(connection)
    require_unmoved(connection)
    if get_setting(connection, ARRIVING):
        raise ConfigError(
            "A `draftgate db copy` to this database was cut short. Run it again, from SQLite."
        )
    return _bind_key(connection, key_file)


def not_set_up(name: object) -> ConfigError:
    return ConfigError(
        f"There is no draftgate database at {name}. Check DRAFTGATE_DATABASE_URL, or set one up "
        "there with `draftgate db upgrade`."
    )


def require_unmoved(connection: Connection) -> None:
    if moved_to := get_setting(connection, MOVED_TO):
        raise ConfigError(
            f"This database has moved to {moved_to}. Set DRAFTGATE_DATABASE_URL to that one. "
            "If both were served, one approval could run twice."
        )


def require_unmigrated(ours: list[Row]) -> None:
    """Given the rows of `OUR_REVISION`. Newer records may hold limits that this would pass over."""
    if not ours:
        log.error(_MIGRATED)
        raise Unavailable(_MIGRATED)


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Tell an operator why the database failed, which a caller of the gateway is never told."""
    try:
        yield
    except Unavailable as error:
        raise ConfigError(f"{what}: {cause_of(error.__cause__ or error)}") from None
    except FAILURES as error:
        raise ConfigError(f"{what}: {cause_of(error)}") from None


def migrate(connection: Connection, to: str = "head") -> None:
    # Alembic is slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    scripts = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    try:
        command.upgrade(config, to)
    except CommandError:
        raise ConfigError(
            f"The database is at revision {revision(connection) or to}, which this draftgate does "
            "not know. Use the newer draftgate that wrote it, unless it is another program's."
        ) from None


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found


def get_setting(connection: Connection, name: str) -> str | None:
    query = select(schema.settings.c.value).where(schema.settings.c.name == name)
    value: str | None = connection.scalar(query)
    return value


def put_setting(connection: Connection, name: str, value: str | None) -> None:
    connection.execute(delete(schema.settings).where(schema.settings.c.name == name))
    if value is not None:
        connection.execute(insert(schema.settings).values(name=name, value=value))


def matching_key(fingerprint: str | None, key_file: Path, owner: str = "The database") -> Key:
    key = read_key(key_file) if key_file.exists() else None
    if key is None or fingerprint not in (None, key.fingerprint):
        raise ConfigError(
            f"{owner} belongs to {'another key than' if key else 'a key that is not at'} "
            f"{key_file}. Point DRAFTGATE_KEY_FILE at the key that it was created with."
        )
    return key


def _bind_key(connection: Connection, key_file: Path) -> Key:
    recorded = get_setting(connection, FINGERPRINT)
    if recorded is None and not key_file.exists():
        create_key(key_file)
    key = matching_key(recorded, key_file)
    if recorded is None:
        put_setting(connection, FINGERPRINT, key.fingerprint)
    return key
