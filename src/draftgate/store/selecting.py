"""Choosing events for an export."""

from collections.abc import Callable, Container
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from draftgate.canonical import encode
from draftgate.store import schema

_events = schema.events.c


class Wanted(NamedTuple):
    """An event must meet all that are set."""

    run: str | None = None
    action: str | None = None
    person: str | None = None
    tool: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    type: str | None = None

    @property
    def stated(self) -> dict[str, str]:
        return {
            name: one.isoformat().replace("+00:00", "Z") if isinstance(one, datetime) else one
            for name, one in self._asdict().items()
            if one is not None
        }


def chosen(
    connection: Connection, tenant: str, wanted: Wanted, after: int, to: int
) -> Container[int]:
    """Their numbers. Only events decide, for no other table is sealed."""
    if not wanted.stated:
        return range(after + 1, to + 1)

    def in_window(event: Any) -> ColumnElement[bool]:
        return and_(event.tenant == tenant, event.seq > after, event.seq <= to)

    def with_its_action(matches: Callable[[Any], ColumnElement[bool]]) -> ColumnElement[bool]:
        # In three steps, or SQLite would read the whole log for each event, and not the index.
        near, indexed, other = (schema.events.alias().c for _ in range(3))
        actions = select(near.action_id).where(in_window(near))
        stories = select(indexed.seq).where(
            indexed.tenant == tenant, indexed.action_id.in_(actions)
        )
        matching = select(other.action_id).where(
            other.tenant == tenant, other.seq.in_(stories), matches(other)
        )
        return or_(_events.action_id.in_(matching), matches(_events))

    query = select(_events.seq).where(in_window(_events), *_conditions(wanted))
    if wanted.person is not None:
        query = query.where(with_its_action(partial(_involves, name=wanted.person)))
    if wanted.tool is not None:
        query = query.where(with_its_action(partial(_says, tool=wanted.tool)))
    return {*connection.scalars(query)}


def _conditions(wanted: Wanted) -> list[ColumnElement[bool]]:
    run, action, _, _, since, until, type = wanted
    equal = ((_events.run_id, run), (_events.action_id, action), (_events.type, type))
    conditions = [column == value for column, value in equal if value is not None]
    if since:
        conditions.append(_events.at >= schema.to_column(since))
    if until:
        conditions.append(_events.at < schema.to_column(until))
    return conditions


def _involves(event: Any, name: str) -> ColumnElement[bool]:
    """They did it, it is about them, or it was done for them or on their grant."""
    return or_(event.actor == name, _says(event, name=name, requester=name, by=name, acts_for=name))


def _says(event: Any, **members: str) -> ColumnElement[bool]:
    """`data` is canonical, so a member has one spelling. SQLite's LIKE would ignore case."""
    spelled = (encode({key: value})[1:-1].decode() for key, value in members.items())
    return or_(*(func.replace(event.data, one, "") != event.data for one in spelled))
