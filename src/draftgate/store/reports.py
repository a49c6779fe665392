"""Queries behind a run's story, the feed and the insight page. Callers check each row's MAC."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Select, and_, bindparam, func, or_, select

from draftgate.canonical import encode
from draftgate.core.access import sees_everything
from draftgate.core.people import Actor
from draftgate.store import entries, schema
from draftgate.store.batch import Batch
from draftgate.store.entries import Entry
from draftgate.store.searches import visible_to
from draftgate.store.statements import TENANT, Statement, in_keys

_AT_ONCE = 400

_actions, _events = schema.actions.c, schema.events.c
_LATER = (_events.tenant == TENANT, _events.seq > bindparam("after"))
_FOLLOWING = select(schema.events).where(*_LATER).order_by(_events.seq)
_NEXT = Statement(select(func.min(_events.seq)).where(*_LATER))
_OF_ACTION = Statement(
    _FOLLOWING.where(_events.action_id == bindparam("of_action")).suffix_with(f"LIMIT {_AT_ONCE}")
)
_OF_TYPES = Statement(_FOLLOWING.where(_events.seq <= bindparam("to"), in_keys(_events.type)))


def openings(
    batch: Batch, actor: Actor, run_id: str, after: int, limit: int
) -> list[tuple[Entry, int]]:
    """Each action's first event and stored size, and the run's events that have no action."""
    query = (
        _openings(batch, actor, run_id).add_columns(schema.ACTION_SIZE).where(_events.seq > after)
    )
    rows = batch.connection.execute(query.order_by(_events.seq).limit(limit))
    return [(Entry._make(row[:-1]), row[-1] or 0) for row in rows]


def earlier_openings(batch: Batch, actor: Actor, run_id: str, to: int, limit: int) -> list[Entry]:
    """The latest first."""
    query = _openings(batch, actor, run_id).where(_events.seq <= to)
    return _entries(batch, query.order_by(_events.seq.desc()).limit(limit))


def _openings(batch: Batch, actor: Actor, run_id: str) -> Select[Any]:
    other = schema.events.alias().c
    first = select(func.min(other.seq)).where(
        other.tenant == _events.tenant, other.action_id == _events.action_id
    )
    is_alone = _events.action_id.is_(None)
    of_action = and_(_actions.tenant == _events.tenant, _actions.id == _events.action_id)
    query = (
        select(schema.events)
        .outerjoin(schema.actions, of_action)
        .where(_events.tenant == batch.tenant, _events.run_id == run_id)
        .where(or_(is_alone, _events.seq == first.scalar_subquery()))
    )
    if sees_everything(actor):
        return query
    requester = f'"requester":{encode(actor.requester.name).decode()}'
    is_theirs = and_(is_alone, _events.data.contains(requester, autoescape=True))
    if actor.agent:
        is_theirs = and_(is_theirs, _events.actor == actor.agent)
    return query.where(or_(is_theirs, visible_to(actor)))


def of_action(batch: Batch, action_id: str) -> Iterator[Entry]:
    values = {"of_tenant": batch.tenant, "of_action": action_id, "after": 0}
    while True:
        found = [*map(Entry._make, _OF_ACTION.run(batch.connection, values))]
        yield from found
        if len(found) < _AT_ONCE:
            return
        values["after"] = found[-1].seq


def of_types(batch: Batch, types: Collection[str], after: int, end: int) -> tuple[list[Entry], int]:
    """Those among the next few events, and the number of the last that it looked at.

    A range bounds it. Given only a limit, PostgreSQL may sort the rest of the log each time.
    """
    values = {"of_tenant": batch.tenant, "after": after}
    [(first,)] = _NEXT.run(batch.connection, values)
    to = min((first or end) + _AT_ONCE - 1, end)
    rows = _OF_TYPES.run(batch.connection, values | {"keys": encode([*types]).decode(), "to": to})
    return [*map(Entry._make, rows)], to


def restores(batch: Batch, to: int) -> list[Entry]:
    query = select(schema.events).where(_events.tenant == batch.tenant, _events.seq <= to)
    return _entries(batch, query.where(_events.type == "log_restored").order_by(_events.seq))


def last_before(batch: Batch, time: datetime) -> int:
    """The number of the last event before a time. Times rise with numbers, and have no index."""

    def is_later(seq: int) -> bool:
        query = select(_events.at).where(_events.tenant == batch.tenant, _events.seq > seq)
        at = batch.connection.scalar(query.order_by(_events.seq).limit(1))
        return not isinstance(at, int) or at >= schema.to_column(time)

    return bisect_left(range(entries.last_seq(batch.connection, batch.tenant)), True, key=is_later)


def _entries(batch: Batch, query: Select[Any]) -> list[Entry]:
    return [*map(Entry._make, batch.connection.execute(query))]
