"""The actions that a list may hold, going by their columns. Records have the last word."""

import re
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Text, and_, cast, func, or_, select

from draftgate.core.people import REQUESTER, Actor
from draftgate.states import OPEN, Risk, State
from draftgate.store import schema
from draftgate.store.batch import Batch
from draftgate.store.searches import involves, visible_to

_actions = schema.actions.c
# What JSON writes as it is, and both databases put in lower case alike.
_PLAIN = re.compile(r"[a-z0-9@._-]+|[\u3040-\u9fff]+")
_MOST_PIECES = 8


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
    among_newest: int | None = None


def newest(
    batch: Batch, actor: Actor, wanted: Filter, before: str | None, limit: int
) -> dict[str, int]:
    """The id and size of each."""
    size = func.length(_actions.terms) + func.length(_actions.progress)
    of_tenant = _actions.tenant == batch.tenant
    query = select(_actions.id, size).where(of_tenant, visible_to(actor))
    for name in ("tool", "run_id", "requester"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(_actions[name] == value)
    if wanted.state:
        query = query.where(_in_state(wanted.state, schema.to_column(batch.now)))
    if wanted.waiting_for_me or wanted.may_break_glass:  # an admin sees far more than that
        query = query.where(involves(actor))
    if wanted.waiting_for_me:
        may_confirm = _actions.approvers.contains(f",{REQUESTER},")
        query = query.where(or_(_actions.requester != actor.name, may_confirm))
    if wanted.may_break_glass:
        query = query.where(_holds(batch, '"break_glass":["'))
    if wanted.under_review:  # as a plain condition, SQLite would walk every action in order
        broken = select(_actions.id).where(of_tenant, _actions.broken_by.is_not(None))
        query = query.where(_actions.id.in_(broken.correlate(None)))
    if wanted.risk:
        query = query.where(_holds(batch, f'"risk":"{wanted.risk}"'))
    if wanted.without_routine_reads:  # only a read has no lock
        query = query.where(or_(_actions.approvers != ",,", _holds(batch, '"locks":["')))
    if pieces := _PLAIN.findall(" ".join(wanted.words))[:_MOST_PIECES]:
        # Whether a secret matches must not show, even in where a page ends.
        has_secrets = _holds(batch, '"sensitive":["')
        query = query.where(or_(and_(*(_holds(batch, one) for one in pieces)), has_secrets))
    if wanted.locks:
        query = query.where(or_(*(_holds(batch, lock.lower()) for lock in wanted.locks)))
    if wanted.among_newest:
        ids = select(_actions.id).where(of_tenant).order_by(_actions.id.desc())
        if edge := batch.connection.scalar(ids.offset(wanted.among_newest).limit(1)):
            query = query.where(_actions.id > edge)
    if before:
        query = query.where(_actions.id < before)
    rows = batch.connection.execute(query.order_by(_actions.id.desc()).limit(limit))
    return {row[0]: row[1] for row in rows}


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
