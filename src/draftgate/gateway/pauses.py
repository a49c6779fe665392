"""Stopping writes, and letting them go on.

A pause is stored in its tenant's turn, as every intent to write is. So once it is committed, no
node starts a write that it holds.
"""

from functools import partial

from draftgate.core.access import lacking
from draftgate.core.action import Action, Event
from draftgate.core.commands import Sweep
from draftgate.core.lint import suggest
from draftgate.core.pauses import Pause
from draftgate.core.people import ADMIN, DEFAULT_TENANT, Caller, check_tenant
from draftgate.core.transitions import as_of
from draftgate.errors import Forbidden, InvalidInput
from draftgate.gateway import intake
from draftgate.gateway.applying import apply, stored
from draftgate.identity import actor_of
from draftgate.identity.people import checked, known
from draftgate.states import State
from draftgate.store import Store, searches
from draftgate.store.batch import ACTIVE, NO_TENANT, Batch
from draftgate.store.transactions import hold_tenants
from draftgate.views import PauseView

NEW_TENANTS = "(new)"
"""In place of a tenant: each that is added from now on, which begins with a copy of its pauses."""

_AT_ONCE = 128


def is_held(batch: Batch, action: Action) -> bool:
    return not action.is_read and any(one.holds(action) for one in batch.pauses.get(ACTIVE) or ())


def add(batch: Batch, new: Pause) -> None:
    pauses = batch.pauses.get(ACTIVE) or ()
    if not any((one.tool, one.agent) == (new.tool, new.agent) for one in pauses):
        batch.pauses.put(ACTIVE, (*pauses, new))
        _record(batch, "paused", new.by, new.tool, new.agent)


def views(batch: Batch) -> list[PauseView]:
    return [
        PauseView(batch.tenant or NEW_TENANTS, one.tool, one.agent, one.by, one.note, one.at)
        for one in batch.pauses.get(ACTIVE) or ()
    ]


class Pauses:
    """Each returns the tenant's pauses as they then stand. With no `by`, an operator asks."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def tenants(self) -> list[str]:
        """Every one in which anybody could propose."""
        return await self._store.query(searches.tenants)

    async def all(self, *, tenant: str = DEFAULT_TENANT) -> list[PauseView]:
        return await self._store.read(_stored_under(tenant), views)

    async def pause(
        self,
        *,
        tool: str | None = None,
        agent: str | None = None,
        note: str | None = None,
        tenant: str = DEFAULT_TENANT,
        by: Caller | None = None,
    ) -> list[PauseView]:
        tool, note = intake.optional_identifier(tool, "tool"), intake.note(note)

        def job(batch: Batch) -> list[PauseView]:
            admin, named = _admin(batch, by), _agent(batch, agent)
            _require_served(batch, tool)
            _hold_new_tenants(batch)
            add(batch, Pause(tool, named, admin, note, batch.now))
            return views(batch)

        return await self._store.write(_stored_under(tenant), job)

    async def resume(
        self,
        *,
        tool: str | None = None,
        agent: str | None = None,
        tenant: str = DEFAULT_TENANT,
        by: Caller | None = None,
    ) -> list[PauseView]:
        """Lift the pause with just this tool and agent. If it is cut short, run it again."""

        def job(batch: Batch) -> list[PauseView]:
            admin, named = _admin(batch, by), _agent(batch, agent)
            _hold_new_tenants(batch)
            pauses = batch.pauses.get(ACTIVE) or ()
            left = tuple(one for one in pauses if (one.tool, one.agent) != (tool, named))
            if left != pauses:
                batch.pauses.put(ACTIVE, left or None)
                _record(batch, "resumed", admin, tool, named)
            return views(batch)

        tenant = _stored_under(tenant)
        left, after = await self._store.write(tenant, job), ""
        while freed := await self._store.write(tenant, partial(_free, after=after)):
            after = freed[-1]
        return left


def _stored_under(tenant: str) -> str:
    return NO_TENANT if tenant == NEW_TENANTS else checked("tenant", check_tenant, tenant)


def _hold_new_tenants(batch: Batch) -> None:
    """So that each inherits a change to their pauses, or else is listed afterwards."""
    if batch.tenant == NO_TENANT:
        hold_tenants(batch.connection)


def _record(batch: Batch, type: str, by: str | None, tool: str | None, agent: str | None) -> None:
    if batch.tenant != NO_TENANT:  # which has no log
        batch.record([Event(type, by, {"tool": tool, "agent": agent})])


def _free(batch: Batch, after: str) -> list[str]:
    """They fall due, and so the next sweep takes them on.

    An expiry is left to the sweep too, which announces it. The command line queues no notices.
    """
    ids = searches.held(batch, after, _AT_ONCE)
    batch.actions.expect(ids)
    for action in (stored(batch, action_id) for action_id in ids):
        if not is_held(batch, action) and as_of(action, batch.now).state is not State.EXPIRED:
            apply(batch, action, Sweep())
    return ids


def _admin(batch: Batch, caller: Caller | None) -> str | None:
    actor = caller and actor_of(batch, caller)
    if actor and ADMIN not in actor.roles:
        batch.record([Event("pause_refused", actor.name, {"code": Forbidden.code})])
        raise lacking(actor, [ADMIN], "Only an admin may pause or resume writes.")
    return actor.name if actor else None


def _agent(batch: Batch, name: str | None) -> str | None:
    found = None if name is None else known(batch, name)
    if found and found.kind != "agent":
        raise InvalidInput.at("agent", f"{found.name} is a person. `user disable` stops a person")
    return found.name if found else None


def _require_served(batch: Batch, tool: str | None) -> None:
    """A misspelt name would stop nothing. While no node runs, there is nothing to check it by."""
    served = {name for node in batch.nodes.all().values() for name in node.tools} if tool else ()
    if tool and served and tool not in served:
        raise InvalidInput.at("tool", f"no node serves {tool!r}. {suggest(tool, served)}")
