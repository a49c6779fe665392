"""Notices as rows. They hold identifiers, never content, and a MAC covers every column."""

import logging
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, func, select

from draftgate.canonical import encode
from draftgate.config.notifying import Topic
from draftgate.states import State
from draftgate.store import schema
from draftgate.store.rows import Place, Rows
from draftgate.store.statements import Statement
from draftgate.store.wires import Row

log = logging.getLogger(__name__)

# `changed` asks for an action's messages to be updated, and `posted` keeps their handles.
Kind = Topic | Literal["changed", "posted"]


class Notice(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    channel: str
    kind: Kind
    action_id: str
    state: State
    attempt: int = 0
    """The action's state and attempt, as they were when it was queued."""
    at: datetime
    """When it first fell due."""
    due_at: datetime | None
    """None if it is not to be sent."""
    drop_at: datetime
    reached: tuple[str, ...] = ()
    """The recipients who need no further try."""
    missed: tuple[str, ...] = ()
    """Those for whom a try has failed, the latest last."""
    handles: tuple[tuple[str, str], ...] = ()
    """Of each message that was posted: its recipient, and what its channel knows it by."""
    tries: int = 0
    error: str | None = None
    failed_at: datetime | None = None


class Turn(Struct, frozen=True):
    """Which node sends through a channel. With no node, nobody does until then."""

    node: str | None
    until: datetime


_outbox = schema.outbox.c
_QUEUES = Statement(
    select(_outbox.tenant, _outbox.kind, func.count() > func.count(_outbox.failed_at))
    .where(_outbox.channel == bindparam("channel"), _outbox.due_at <= bindparam("now"))
    .group_by(_outbox.tenant, _outbox.kind)
    .order_by(
        func.max(_outbox.failed_at).nulls_first(), func.min(_outbox.due_at), func.min(_outbox.id)
    )
)


class Outbox(Rows[Notice]):
    def __init__(self, place: Place) -> None:
        super().__init__(place, schema.outbox)

    def due(self, channel: str, kind: str, now: datetime, limit: int) -> dict[str, Notice | None]:
        """By id: those never tried, and then the oldest, first. One that fails its MAC is None."""
        query = select(_outbox.id).where(
            _outbox.tenant == self.place.tenant,
            _outbox.channel == channel,
            _outbox.kind == kind,
            _outbox.due_at <= schema.to_column(now),
        )
        query = query.order_by(_outbox.failed_at.is_not(None), _outbox.due_at, _outbox.id).limit(
            limit
        )
        return self._each(self.place.connection.scalars(query))

    def failed(self, limit: int) -> list[Notice]:
        """The latest failures first."""
        query = select(_outbox.id).where(
            _outbox.tenant == self.place.tenant, _outbox.failed_at.is_not(None)
        )
        query = query.order_by(_outbox.failed_at.desc(), _outbox.id.desc()).limit(limit)
        return [one for one in self._each(self.place.connection.scalars(query)).values() if one]

    def _each(self, found: Iterable[str]) -> dict[str, Notice | None]:
        self.expect(ids := list(found))
        return {key: self.get(key) for key in ids}

    def _encode(self, key: str, value: Notice) -> dict[str, Any]:
        columns = {  # in the table's order
            "channel": value.channel,
            "kind": value.kind,
            "due_at": value.due_at and schema.to_column(value.due_at),
            "failed_at": value.failed_at and schema.to_column(value.failed_at),
            "drop_at": schema.to_column(value.drop_at),
        }
        document = msgspec.json.encode(value)
        found_by = encode([self.place.tenant, key, *columns.values()])
        mac = self.place.key.mac("outbox", found_by, document)
        return columns | {"document": document, "mac": mac}

    def _decode(self, row: Row) -> Notice | None:
        *found_by, document, mac = row
        if self.place.key.verifies(mac, "outbox", encode(found_by), document):
            return msgspec.json.decode(document, type=Notice)
        log.error("A notice was changed outside the gateway, and will not be sent.")
        return None


def queues(connection: Connection, channel: str, now: datetime) -> dict[tuple[str, str], bool]:
    """Each tenant and kind that has notices due in this channel, and whether one was never tried.

    The longest waiting comes first, and the one that failed last comes last.
    """
    rows = _QUEUES.run(connection, {"channel": channel, "now": schema.to_column(now)})
    return {(tenant, kind): bool(has_new) for tenant, kind, has_new in rows}


def tenants_with_old(connection: Connection, now: datetime) -> list[str]:
    query = select(_outbox.tenant).where(_outbox.drop_at <= schema.to_column(now))
    return list(connection.scalars(query.distinct()))
