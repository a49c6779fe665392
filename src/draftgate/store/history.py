"""Reading a database that a gateway may be using: nothing is created, migrated or locked."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select

from draftgate.config import Config
from draftgate.core.action import Action
from draftgate.errors import ConfigError
from draftgate.store import schema, searches
from draftgate.store.batch import Batch
from draftgate.store.clock import time_of
from draftgate.store.database import Database, sqlite_file
from draftgate.store.key import Key
from draftgate.store.setup import (
    FINGERPRINT,
    failing_as,
    get_setting,
    matching_key,
    require_unmoved,
    revision,
)

PROPOSED = "previewed"  # the first event of every action

_EVENTS_AT_ONCE = 2000
_BYTES_AT_ONCE = 2 * 1024 * 1024  # of actions, though always one

_actions, _events = schema.actions.c, schema.events.c


class Happening(NamedTuple):
    type: str
    at: datetime
    action_id: str
    action: Action | None
    """As it is now. Only with its first event."""


class History:
    def __init__(self, database: Database, key: Key) -> None:
        self._database, self.key, self.name = database, key, database.name

    @contextmanager
    def batch(self, tenant: str, now: datetime | None = None) -> Iterator[Batch]:
        """One moment's rows. Keep it brief: a reader stops the database from tidying up."""
        with _reading(self._database), self._database.snapshot() as connection:
            yield Batch(connection, self.key, tenant, now or time_of(connection))

    def tenants(self) -> list[str]:
        with _reading(self._database):
            return self._database.run(searches.tenants)

    def happenings(self, tenant: str, types: Collection[str]) -> Iterator[Happening]:
        """Proposals and events of these types, in the order of their commits, up to the call."""
        with self.batch(tenant) as batch:
            newest = select(func.max(_events.seq)).where(_events.tenant == tenant)
            last = batch.connection.scalar(newest) or 0
        after = 0
        while after < last:
            with self.batch(tenant) as batch:
                page, after = _page(batch, types, after, min(last, after + _EVENTS_AT_ONCE))
            yield from page


def _page(batch: Batch, types: Collection[str], after: int, to: int) -> tuple[list[Happening], int]:
    """Those after one event and up to another or, if their actions are large, to an earlier one."""
    size = select(schema.ACTION_SIZE).where(
        _actions.tenant == _events.tenant, _actions.id == _events.action_id
    )
    query = (
        select(_events.seq, _events.type, _events.at, _events.action_id, size.scalar_subquery())
        .where(_events.tenant == batch.tenant, _events.seq > after, _events.seq <= to)
        .where(_events.type.in_([PROPOSED, *types]))
        .order_by(_events.seq)
    )
    rows, room = [], _BYTES_AT_ONCE
    for seq, type, at, action_id, length in batch.connection.execute(query).all():
        rows.append((type, schema.from_column(at), action_id))
        if type == PROPOSED:
            batch.actions.expect([action_id])
            if (room := room - (length or 0)) < 0:
                to = seq
                break
    return [
        Happening(type, at, action_id, batch.actions.get(action_id) if type == PROPOSED else None)
        for type, at, action_id in rows
    ], to


@contextmanager
def open_history(config: Config) -> Iterator[History | None]:
    """None if no gateway has made the database yet."""
    if (file := sqlite_file(config)) and not file.exists():
        yield None
        return
    with closing(Database(config)) as database:
        key = _key_of(database, config)
        yield History(database, key) if key else None


def _key_of(database: Database, config: Config) -> Key | None:
    with _reading(database), database.snapshot() as connection:
        if (found := revision(connection)) is None:
            return None
        if found != schema.REVISION:
            raise ConfigError(
                f"The database is at revision {found}, and this draftgate reads "
                f"{schema.REVISION}. Use the draftgate that serves it."
            )
        require_unmoved(connection)
        return matching_key(get_setting(connection, FINGERPRINT), config.key_file)


def _reading(database: Database) -> AbstractContextManager[None]:
    return failing_as(f"The database {database.name} cannot be read")
