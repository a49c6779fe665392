"""Getting erased bytes out of SQLite's files.

`secure_delete` zeroes what a row frees. But when SQLite moves rows between pages, it can leave a
copy in a page's unused space, and the WAL holds old pages whole. So an erasure notes, in its own
transaction, that the files are to be rewritten. The note goes only once they have been.
"""

import secrets

from sqlalchemy import Connection, delete, insert, select

from draftgate.errors import Unavailable
from draftgate.store import schema
from draftgate.store.database import Database
from draftgate.store.transactions import cause_of

_NAME = "wipe_owed"
_settings = schema.settings.c


def owe(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        note = insert(schema.settings).prefix_with("OR REPLACE")
        connection.execute(note.values(name=_NAME, value=secrets.token_hex(8)))


def owed(connection: Connection) -> str | None:
    note: str | None = connection.scalar(select(_settings.value).where(_settings.name == _NAME))
    return note


def wipe(database: Database) -> None:
    """If that is owed. It blocks, and raises `Unavailable` if the bytes may still be there."""
    if database.file is None or (note := database.run(owed)) is None:
        return
    try:
        database.rewrite()
    except Unavailable as error:
        cause = cause_of(error.__cause__ or error)
        raise Unavailable(f"Erased bytes may still be in {database.file}: {cause}.") from None
    # An erasure since then has left another note.
    paid = delete(schema.settings).where(_settings.name == _NAME, _settings.value == note)
    database.run(lambda connection: connection.execute(paid), turn=())
