"""Queries that find actions and events by something other than their key."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Text, and_, bindparam, or_, select, true, tuple_

from draftgate.core.access import sees_everything
from draftgate.core.action import PAUSED
from draftgate.core.people import Actor, any_of
from draftgate.states import OPEN
from draftgate.store import schema
from draftgate.store.batch import Batch
from draftgate.store.entries import Entry, are_of
from draftgate.store.statements import TENANT, Statement, in_keys

_actions, _events = schema.actions.c, schema.events.c
_STATES = Statement(
    select(_actions.id, _actions.state).where(_actions.tenant == TENANT, in_keys(_actions.id))
)
_WITH_EVENTS = Statement(
    select(_events.action_id).where(
        _events.tenant == TENANT, _events.seq > bindparam("after"), _events.seq <= bindparam("to")
    )
)
_AT, _ID = bindparam("at", type_=schema.Time), bindparam("id", type_=Text)
_DUE = Statement(
    select(_actions.due_at, _actions.id, _actions.tenant)
    .where(_actions.due_at.between(_AT, bindparam("now")))
    .where(tuple_(_actions.due_at, _actions.id) > tuple_(_AT, _ID))
    .order_by(_actions.due_at, _actions.id)
    .limit(bindparam("most"))
)


def run_events(
    batch: Batch, actor: Actor, run_id: str, action_id: str | None, after: int, limit: int
) -> list[Entry]:
    of_action = and_(_actions.tenant == _events.tenant, _actions.id == _events.action_id)
    query = (
        select(schema.events)
        .join(schema.actions, of_action)
        .where(_events.tenant == batch.tenant, _events.run_id == run_id, _events.seq > after)
        .where(visible_to(actor))
        .order_by(_events.seq)
        .limit(limit)
    )
    if action_id:
        query = query.where(are_of(batch.tenant, action_id))
    return [*map(Entry._make, batch.connection.execute(query))]


def open_twins(batch: Batch, fingerprint: str) -> list[str]:
    return _ids(batch, _actions.state.in_(OPEN), _actions.fingerprint == fingerprint)


def under_review(batch: Batch, broken_by: str) -> list[str]:
    return _ids(batch, _actions.broken_by == broken_by)


def held(batch: Batch, after: str, limit: int) -> list[str]:
    """Actions that wait for a pause to end."""
    return _ids(batch, _actions.waits_for == PAUSED, _actions.id > after, limit=limit)


def tenants(connection: Connection) -> list[str]:
    column = schema.principals.c.tenant
    return list(connection.scalars(select(column).distinct().order_by(column)))


def open_tools(connection: Connection, now: datetime) -> list[str]:
    """The tool of each action that has yet to start, in any tenant."""
    is_open = and_(_actions.state.in_(OPEN), _actions.expires_at > schema.to_column(now))
    return list(connection.scalars(select(_actions.tool).where(is_open)))


def due(
    connection: Connection, now: datetime, after: tuple[int, str], limit: int
) -> list[tuple[int, str, str]]:
    """When it fell due, id and tenant, for actions that the sweeper must look at, in that order."""
    values = {"at": after[0], "id": after[1], "now": schema.to_column(now), "most": limit}
    return _DUE.run(connection, values)


def states(batch: Batch, ids: Collection[str]) -> dict[str, str]:
    return dict(_STATES.for_keys(batch.connection, batch.tenant, ids))


def with_events(batch: Batch, after: int, to: int) -> list[str]:
    """The actions that these events are about."""
    values = {"of_tenant": batch.tenant, "after": after, "to": to}
    return [action_id for (action_id,) in _WITH_EVENTS.run(batch.connection, values) if action_id]


def _ids(batch: Batch, *conditions: ColumnElement[bool], limit: int | None = None) -> list[str]:
    query = select(_actions.id).where(_actions.tenant == batch.tenant, *conditions)
    batch.flush()
    return list(
        batch.connection.scalars(query.order_by(_actions.id).limit(limit) if limit else query)
    )


def visible_to(actor: Actor) -> ColumnElement[bool]:
    if actor.tools is None:
        return _concerns(actor)
    return and_(_concerns(actor), _actions.tool.regexp_match(any_of(actor.tools)))


def _concerns(actor: Actor) -> ColumnElement[bool]:
    return true() if sees_everything(actor) else involves(actor)


def involves(actor: Actor) -> ColumnElement[bool]:
    requested = _actions.requester == actor.requester.name
    if actor.agent:
        return and_(requested, _actions.agent == actor.agent)
    named = (_actions.approvers.contains(one, autoescape=True) for one in known_as(actor))
    return or_(requested, *named)


def known_as(actor: Actor) -> list[str]:
    """The ways in which `approvers` may name a person."""
    return [f",{one}," for one in (*actor.roles, f"@{actor.name}")]
