"""Making a database ready: its schema is current, and it belongs to this key."""

from pathlib import Path

from sqlalchemy import Connection, delete, insert, inspect, select, text
from sqlalchemy.exc import DBAPIError

from draftgate.errors import ConfigError, Unavailable
from draftgate.store import schema
from draftgate.store.database import Database, cause_of
from draftgate.store.key import Key, create_key, read_key
from draftgate.store.markers import Marker

NO_TENANT = ""


def prepare(database: Database, key_file: Path, marker: Marker | None) -> Key:
    def work(connection: Connection) -> Key:
        if _revision(connection) != schema.REVISION:
            migrate(connection)
        if marker:
            marker.enrol(connection)
        return _bind_key(connection, key_file)

    try:
        return database.run(work, turn=[NO_TENANT])
    except (Unavailable, DBAPIError) as error:
        cause = cause_of(error.__cause__ or error)
        raise ConfigError(f"The database {database.name} cannot be opened: {cause}") from None


def migrate(connection: Connection) -> None:
    # Alembic is slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    scripts = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise ConfigError(
            f"The database is at revision {_revision(connection)}, which this draftgate does not "
            "know. It belongs to a newer draftgate, or to another program."
        ) from None


def get_setting(connection: Connection, name: str) -> str | None:
    query = select(schema.settings.c.value).where(schema.settings.c.name == name)
    value: str | None = connection.scalar(query)
    return value


def put_setting(connection: Connection, name: str, value: str) -> None:
    connection.execute(delete(schema.settings).where(schema.settings.c.name == name))
    connection.execute(insert(schema.settings).values(name=name, value=value))


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _bind_key(connection: Connection, key_file: Path) -> Key:
    recorded = get_setting(connection, "key_fingerprint")
    if recorded is None and not key_file.exists():
        create_key(key_file)
    key = read_key(key_file) if key_file.exists() else None
    if key is None or recorded not in (None, key.fingerprint):
        raise ConfigError(
            f"The database belongs to {'another key than' if key else 'a key that is not at'} "
            f"{key_file}. Point DRAFTGATE_KEY_FILE at the key that it was created with."
        )
    if recorded is None:
        put_setting(connection, "key_fingerprint", key.fingerprint)
    return key
