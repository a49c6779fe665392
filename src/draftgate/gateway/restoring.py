"""Putting a backup in a database's place, without letting anything in it run a second time."""

from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import structs
from sqlalchemy import Connection, delete, select

from draftgate.audit.sealing import rekey
from draftgate.config import Config
from draftgate.core.commands import Distrust
from draftgate.core.pauses import Pause
from draftgate.errors import ConfigError
from draftgate.gateway import pauses
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.nodes import is_dead
from draftgate.gateway.vacating import STOP_IT, vacate
from draftgate.notify.routing import enqueue
from draftgate.states import OPEN, State
from draftgate.store import schema, searches
from draftgate.store.backups import TAKEN_AT, open_backup
from draftgate.store.batch import NO_TENANT, Batch
from draftgate.store.clock import time_of
from draftgate.store.copying import copy_everything, count_actions
from draftgate.store.database import Database
from draftgate.store.key import Key
from draftgate.store.setup import (
    FINGERPRINT,
    failing_as,
    get_setting,
    matching_key,
    migrate,
    put_setting,
)
from draftgate.store.sole import sole_server

_MAY_HAVE_RUN_SINCE = (*OPEN, State.EXECUTING, State.FAILED, State.UNKNOWN)
_AT_ONCE = 64


class Restored(NamedTuple):
    taken_at: datetime
    actions: int
    in_doubt: int
    silent_nodes: tuple[str, ...]


def restore(config: Config, file: Path, *, replace: bool = False) -> Restored:
    """All in one transaction, so no node ever sees an approval that may have been used."""
    with failing_as("The restore failed"), open_backup(file) as (backup, taken_at):
        key = matching_key(get_setting(backup, FINGERPRINT), config.key_file, "The backup")
        with (
            sole_server(config, STOP_IT),
            closing(Database(config)) as database,
            database.transaction([NO_TENANT]) as target,
        ):
            is_full = f"{database.name} is not empty. Pass --replace to discard all that it holds."
            stopped = vacate(target, key, None if replace else ConfigError(is_full))
            copy_everything(backup, target)
            migrate(target)
            put_setting(target, TAKEN_AT, None)
            target.execute(delete(schema.grants))  # any may have been used or revoked since
            silent = _silence_nodes(target, key, stopped)
            _start_new_logs(target, key)
            _pause_all(target, key)
            in_doubt = _distrust_all(target, key, Distrust(taken_at, silent), config)
            return Restored(taken_at, count_actions(target), in_doubt, silent)


def _silence_nodes(connection: Connection, key: Key, stopped: set[str]) -> tuple[str, ...]:
    """The backup's nodes served another database. Returns those that may be serving it still."""
    batch = Batch(connection, key, NO_TENANT, time_of(connection))
    silent = []
    for node in batch.nodes.all().values():
        has_stopped = node.stopped or node.id in stopped or is_dead(node)
        batch.nodes.put(
            node.id, structs.replace(node, stopped=has_stopped, live_until=node.seen_at)
        )
        if not has_stopped:
            silent.append(node.id)
    batch.flush()
    return tuple(silent)


def _start_new_logs(connection: Connection, key: Key) -> None:
    for tenant in connection.scalars(select(schema.heads.c.tenant)).all():
        batch = Batch(connection, key, tenant, time_of(connection))
        rekey(batch, is_restored=True)
        batch.flush()


def _pause_all(connection: Connection, key: Key) -> None:
    """Later writes, revocations and pauses are forgotten, so a repeated call could run again."""
    for tenant in (NO_TENANT, *searches.tenants(connection)):  # the first is for those it lacks
        batch = Batch(connection, key, tenant, time_of(connection))
        pauses.add(batch, Pause(None, None, None, "The database was restored.", batch.now))
        batch.flush()


def _distrust_all(connection: Connection, key: Key, command: Distrust, config: Config) -> int:
    """Returns how many of the actions end up `unknown`."""
    now, actions, in_doubt = time_of(connection), schema.actions.c, 0
    for tenant in connection.scalars(select(actions.tenant).distinct()).all():
        query = select(actions.id).where(
            actions.tenant == tenant, actions.state.in_(_MAY_HAVE_RUN_SINCE)
        )
        ids = connection.scalars(query.order_by(actions.id)).all()
        for start in range(0, len(ids), _AT_ONCE):
            batch, some = Batch(connection, key, tenant, now), ids[start : start + _AT_ONCE]
            batch.actions.expect(some)
            for action_id in some:
                in_doubt += apply(batch, stored(batch, action_id), command).state is State.UNKNOWN
            enqueue(batch, config.channels)
            batch.flush()
    return in_doubt
