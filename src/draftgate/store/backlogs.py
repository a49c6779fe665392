"""What is waiting, over all tenants. Finished actions add nothing to the cost of asking."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, and_, case, func, or_, select

from draftgate.states import State
from draftgate.store import schema, seals, searches, shelves
from draftgate.store.statements import TENANT

UNSETTLED = (State.PENDING, State.APPROVED, State.EXECUTING, State.UNKNOWN)

_actions, _events, _heads = schema.actions.c, schema.events.c, schema.heads.c
_outbox = schema.outbox.c
_SEALED = select(func.coalesce(func.max(_heads.size), 0)).where(_heads.tenant == TENANT)
_FIRST_UNSEALED = select(_events.at).where(
    _events.tenant == TENANT, _events.seq == _SEALED.scalar_subquery() + 1
)


class Backlog(NamedTuple):
    size: int = 0
    since: datetime | None = None


def actions(connection: Connection) -> dict[tuple[str, str], Backlog]:
    """By tenant and state, since the oldest was proposed. It reads one index, and no rows."""
    tenants = searches.tenants(connection)
    found = {(tenant, state.value): Backlog() for tenant in tenants for state in UNSETTLED}
    for state in UNSETTLED:
        query = (
            select(_actions.tenant, func.count(), func.min(_actions.id))
            .where(_actions.tenant.in_(tenants), shelves.in_state(state))
            .group_by(_actions.tenant)
        )
        for tenant, count, oldest in connection.execute(query):
            found[tenant, state.value] = Backlog(count, _time_in(oldest))
    return found


def events(connection: Connection) -> dict[str, Backlog]:
    """Those that are not sealed, by tenant."""
    found = dict.fromkeys(searches.tenants(connection), Backlog())
    for tenant, count in seals.unsealed(connection).items():
        first = connection.scalar(_FIRST_UNSEALED, {"of_tenant": tenant})
        found[tenant] = Backlog(count, first and schema.from_column(first))
    return found


def notices(connection: Connection, now: datetime) -> dict[str, tuple[Backlog, int]]:
    """By channel: those that are due or await another try, and how many have failed."""
    is_due = _outbox.due_at <= schema.to_column(now)
    has_failed = _outbox.failed_at.is_not(None)
    is_owed = or_(is_due, and_(has_failed, _outbox.due_at.is_not(None)))
    query = (
        select(
            _outbox.channel,
            func.count(case((is_owed, 1))),
            func.min(case((is_due, _outbox.due_at))),
            func.count(_outbox.failed_at),
        )
        .where(or_(is_due, has_failed))
        .group_by(_outbox.channel)
    )
    return {
        channel: (Backlog(owed, since and schema.from_column(since)), failed)
        for channel, owed, since, failed in connection.execute(query)
    }


def _time_in(action_id: str) -> datetime | None:
    try:
        return schema.from_column(int(action_id[4:20], 16) // 1000)
    except ValueError:  # a row that was slipped in must not blind the operator
        return None
