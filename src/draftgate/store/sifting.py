"""Walking through stored actions by their columns, for erasing and reconciling.

Each query gives one page, so that no reader holds the database for long. Records have the last
word on what it finds.
"""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, or_, select, tuple_

from draftgate.canonical import encode
from draftgate.states import State
from draftgate.store import schema
from draftgate.store.batch import Batch

AT_ONCE = 128
_BYTES_AT_ONCE = 8 * 1024 * 1024  # of records, though always one

_actions = schema.actions.c

Sizes = dict[str, int]
"""By the id of each action."""


def in_portions(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """As many as one job should hold."""
    portion: list[str] = []
    held = 0
    for action_id, size in sizes.items():
        if portion and (len(portion) == AT_ONCE or held + size > _BYTES_AT_ONCE):
            yield portion
            portion, held = [], 0
        portion.append(action_id)
        held += size
    if portion:
        yield portion


def with_ids(batch: Batch, ids: Collection[str]) -> Sizes:
    return _page(batch, "", _actions.id.in_(ids))


def requested_by(batch: Batch, after: str, names: Collection[str]) -> Sizes:
    return _page(batch, after, _actions.requester.in_(names))


def mentioning(batch: Batch, after: str, texts: Collection[str]) -> Sizes:
    """Those whose terms have one of these as a whole string, anywhere."""
    is_sqlite = batch.connection.dialect.name == "sqlite"
    find = func.instr if is_sqlite else func.pg_catalog.position
    return _page(batch, after, or_(*(find(_actions.terms, encode(one)) > 0 for one in texts)))


def completed(batch: Batch, after: str, since: datetime, tool: str | None) -> Sizes:
    """With those that may have been completed earlier: the column is not set for all."""
    is_recent = or_(_actions.rests_since.is_(None), _actions.rests_since >= schema.to_column(since))
    of_tool = [] if tool is None else [_actions.tool == tool]
    return _page(batch, after, _actions.state == State.COMPLETED.value, is_recent, *of_tool)


def at_rest(
    connection: Connection, before: datetime, after: tuple[int, str]
) -> list[tuple[int, str, str, int]]:
    """Since when, id, tenant and size, for the actions that retention must look at, in order."""
    place = (_actions.rests_since, _actions.id)
    query = select(*place, _actions.tenant, schema.ACTION_SIZE).where(
        _actions.rests_since.between(after[0], schema.to_column(before)), tuple_(*place) > after
    )
    rows = connection.execute(query.order_by(*place).limit(AT_ONCE))
    return [(row[0], row[1], row[2], row[3]) for row in rows]


def _page(batch: Batch, after: str, *conditions: ColumnElement[bool]) -> Sizes:
    query = select(_actions.id, schema.ACTION_SIZE).where(
        _actions.tenant == batch.tenant, _actions.id > after, *conditions
    )
    rows = batch.connection.execute(query.order_by(_actions.id).limit(AT_ONCE))
    return {row[0]: row[1] for row in rows}
