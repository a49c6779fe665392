"""The actions that a list may hold, going by their columns. Records have the last word."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Text, and_, bindparam, cast, func, or_, select

from draftgate.canonical import encode
from draftgate.core.access import sees_everything
from draftgate.core.people import REQUESTER, Actor
from draftgate.states import OPEN, Risk, State
from draftgate.store import schema, shelves
from draftgate.store.batch import Batch
from draftgate.store.searches import involves, known_as, visible_to
from draftgate.store.shelves import Shelf
from draftgate.store.statements import TENANT, Statement, in_keys

MOST_SEARCHED = 100_000  # actions, for one page
_MOST_AT_ONCE = 10_000

_actions = schema.actions.c
# What JSON writes as it is, and both databases put in lower case alike.
_PLAIN = re.compile(r"[a-z0-9@._-]+|[\u3040-\u9fff]+")
_MOST_PIECES = 8

_IDS = select(_actions.id).where(_actions.tenant == TENANT)
_NEWEST = _IDS.order_by(_actions.id.desc())
# Shown this number, PostgreSQL would sort a table for which it has no statistics yet.
_COUNT = select(cast(bindparam("count"), BigInteger)).scalar_subquery()
_EDGE = Statement(_NEWEST.limit(1).offset(_COUNT))
_IN_RUN = (_actions.run_id == bindparam("run"), _actions.id < bindparam("before"))
_OF_RUN = Statement(_NEWEST.where(*_IN_RUN).limit(_COUNT))
# These two find few. Asked for in the order of their ids, they would be sought among all actions.
_UNDER_REVIEW = Statement(_IDS.where(_actions.broken_by > bindparam("nobody", "")))
_DUE = Statement(
    select(_actions.id, _actions.tenant).where(
        _actions.due_at.between(bindparam("ever", 0), bindparam("now"))
    )
)

_Source = Callable[[str, int], list[str]]
"""Gives so many ids before one, newest first, of actions that may be wanted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    state: State | None = None
    tool: str | None = None
    run_id: str | None = None
    requester: str | None = None
    risk: Risk | None = None
    waiting_for_me: bool = False
    may_break_glass: bool = False
    under_review: bool = False
    without_routine_reads: bool = False
    """Leaves out the reads that asked nobody, of which an agent makes dozens for each write."""
    words: tuple[str, ...] = ()
    """Each must be in what the caller is shown. They are in lower case."""
    locks: tuple[str, ...] = ()
    """It must have one of them."""
    after: str = ""
    """Its id must be a later one."""


class Found(NamedTuple):
    sizes: dict[str, int]
    """By id, newest first."""
    next: str | None
    """The id before which there may be more. Only a search ends short of its limit with one."""


def newest(batch: Batch, actor: Actor, wanted: Filter, before: str | None, limit: int) -> Found:
    source, sizes = _source(batch, actor, wanted), dict[str, int]()
    before, asked, searched = before or shelves.LAST, limit, 0
    while ids := source(before, asked):
        sizes |= _sizes(batch, ids, *_allowed(actor, wanted), *_content(batch, wanted))
        if len(sizes) >= limit:
            kept = sorted(sizes, reverse=True)[:limit]
            return Found({one: sizes[one] for one in kept}, kept[-1])
        if len(ids) < asked:
            break
        searched += asked
        # The caller is given where a search ends, so that must be an action which they may see.
        is_spent = wanted.words and searched >= MOST_SEARCHED
        if is_spent and (seen := _sizes(batch, ids, *_allowed(actor, wanted))):
            return Found(sizes, min(seen))
        before, asked = ids[-1], min(4 * asked, _MOST_AT_ONCE)
    return Found(sizes, None)


def before_newest(batch: Batch, count: int) -> str:
    """The id that so many of the tenant's actions come after."""
    rows = _EDGE.run(batch.connection, {"of_tenant": batch.tenant, "count": count})
    return str(rows[0][0]) if rows else ""


def _source(batch: Batch, actor: Actor, wanted: Filter) -> _Source:
    connection, tenant = batch.connection, batch.tenant

    def of_run(before: str, most: int) -> list[str]:
        values = {"of_tenant": tenant, "run": wanted.run_id, "before": before, "count": most}
        return [one for (one,) in _OF_RUN.run(connection, values)]

    def shelved(before: str, most: int) -> list[str]:
        ids = shelves.newest(connection, tenant, chosen, wanted.locks, wanted.after, before, most)
        return sorted({*ids, *(one for one in loose if one < before)}, reverse=True)[:most]

    if wanted.run_id is not None:
        return of_run
    chosen, loose = [] if wanted.under_review else _shelves(batch, actor, wanted), []
    if wanted.under_review:
        loose = [str(one) for (one,) in _UNDER_REVIEW.run(connection, {"of_tenant": tenant})]
    elif wanted.state is State.EXPIRED:  # the sweeper has yet to move these to that shelf
        due = _DUE.run(connection, {"now": schema.to_column(batch.now)})
        loose = [str(one) for one, its_tenant in due if its_tenant == tenant]
    return shelved


def _shelves(batch: Batch, actor: Actor, wanted: Filter) -> list[Shelf]:
    def of(requester: str | None) -> list[Shelf]:
        found = shelves.in_use(batch.connection, batch.tenant, requester, wanted.state)
        return [one for one in found if _suits(one, wanted) and actor.may_use(one.tool)]

    name, is_to_decide = actor.requester.name, wanted.waiting_for_me or wanted.may_break_glass
    if sees_everything(actor) and not is_to_decide:
        return of(wanted.requester)
    own = of(name) if wanted.requester in (None, name) else []
    if wanted.waiting_for_me:
        own = [one for one in own if one.may_name(f",{REQUESTER},")]
    if actor.agent:
        return [one for one in own if one.agent == actor.agent]
    others = of(wanted.requester) if wanted.requester != name else []
    names = known_as(actor)
    return own + [one for one in others if any(map(one.may_name, names))]


def _suits(shelf: Shelf, wanted: Filter) -> bool:
    return (
        wanted.tool in (None, shelf.tool)
        and wanted.risk in (None, shelf.risk)
        and not (wanted.may_break_glass and shelf.mark != shelves.GLASS)
        and not (wanted.without_routine_reads and shelf.mark == shelves.READ)
    )


def _sizes(batch: Batch, ids: list[str], *conditions: ColumnElement[bool]) -> dict[str, int]:
    query = select(_actions.id, schema.ACTION_SIZE).where(
        _actions.tenant == batch.tenant, in_keys(_actions.id)
    )
    rows = batch.connection.execute(query.where(*conditions), {"keys": encode(ids).decode()})
    return dict(sorted(((row[0], row[1]) for row in rows), reverse=True))


def _allowed(actor: Actor, wanted: Filter) -> list[ColumnElement[bool]]:
    conditions = [visible_to(actor)]
    if wanted.waiting_for_me or wanted.may_break_glass:  # an admin sees far more than that
        conditions.append(involves(actor))
    if wanted.waiting_for_me:
        may_confirm = _actions.approvers.contains(f",{REQUESTER},")
        conditions.append(or_(_actions.requester != actor.name, may_confirm))
    return conditions


def _content(batch: Batch, wanted: Filter) -> list[ColumnElement[bool]]:
    """All of the filter but the run, for not every id comes from a shelf."""
    named = ((_actions.tool, wanted.tool), (_actions.requester, wanted.requester))
    conditions = [column == value for column, value in named if value is not None]
    if wanted.after:
        conditions.append(_actions.id > wanted.after)
    if wanted.state:
        conditions.append(_in_state(wanted.state, schema.to_column(batch.now)))
    if wanted.may_break_glass:
        conditions.append(_holds(batch, '"break_glass":["'))
    if wanted.under_review:
        conditions.append(_actions.broken_by.is_not(None))
    if wanted.risk:
        conditions.append(_holds(batch, f'"risk":"{wanted.risk}"'))
    if wanted.without_routine_reads:
        conditions.append(~_actions.shelf.contains(f"\t{shelves.READ}\t"))
    if pieces := _PLAIN.findall(" ".join(wanted.words))[:_MOST_PIECES]:
        # Whether a secret matches must not show, even in where a page ends.
        has_secrets = _holds(batch, '"sensitive":["')
        conditions.append(or_(and_(*(_holds(batch, one) for one in pieces)), has_secrets))
    if wanted.locks:
        conditions.append(or_(*(_holds(batch, lock.lower()) for lock in wanted.locks)))
    return conditions


def _holds(batch: Batch, text: str) -> ColumnElement[bool]:
    if batch.connection.dialect.name == "sqlite":
        return func.instr(func.lower(cast(_actions.terms, Text)), text) > 0
    return func.strpos(func.lower(func.convert_from(_actions.terms, "UTF8").collate("C")), text) > 0


def _in_state(state: State, now: int) -> ColumnElement[bool]:
    """Expiry goes by the clock, whether or not the sweeper has recorded it."""
    stored = _actions.state == state.value
    if state is State.EXPIRED:
        return or_(stored, and_(_actions.state.in_(OPEN), _actions.expires_at <= now))
    return and_(stored, _actions.expires_at > now) if state in OPEN else stored
