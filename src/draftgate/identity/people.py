"""Adding people and changing what they may do. Each change takes effect at once, and is audited."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from difflib import get_close_matches
from typing import TypeVar

from draftgate.canonical import fold
from draftgate.core.access import lacking
from draftgate.core.action import Event
from draftgate.core.people import (
    ADMIN,
    DEFAULT_TENANT,
    Actor,
    Caller,
    Principal,
    check_email,
    check_held_role,
    check_name,
    check_tenant,
)
from draftgate.errors import Forbidden, InvalidInput, NotFound, Unauthenticated
from draftgate.languages import N_
from draftgate.store import Store
from draftgate.store.batch import ACTIVE, NO_TENANT, Batch
from draftgate.store.transactions import hold_tenants

Given = TypeVar("Given")
T = TypeVar("T")

DISABLED = N_("Your access has been disabled.")


def principal_keys(caller: Caller) -> list[str]:
    return [fold(name) for name in (caller.name, caller.acts_for) if name]


def actor_of(batch: Batch, caller: Caller) -> Actor:
    """The caller as the database knows them now, so that no stale role ever counts."""
    found = [batch.principals.get(key) for key in principal_keys(caller)]
    principals = [one.at(batch.now) for one in found if one and one.active]
    if not principals or len(principals) < len(found):
        raise Unauthenticated("This caller, or the person it acts for, is unknown or disabled.")
    if caller.acts_for and [principal.kind for principal in principals] != ["agent", "person"]:
        raise Unauthenticated("Only an agent can act for someone, and only for a person.")
    return Actor(principals[0], principals[-1], caller.tools)


def current(batch: Batch, name: str) -> Principal | None:
    """With only the roles that count now."""
    principal = batch.principals.get(fold(name))
    return principal and principal.at(batch.now)


def require_admin(batch: Batch, caller: Caller) -> Actor:
    if ADMIN not in (actor := actor_of(batch, caller)).roles:
        # Kept only if this batch writes, as it does for a change and not for a look.
        batch.record([Event("change_refused", actor.name, {"code": Forbidden.code})])
        raise lacking(actor, [ADMIN], "Only an admin may manage other people.")
    return actor


def checked(field: str, check: Callable[[Given], T], value: Given) -> T:
    try:
        return check(value)
    except ValueError as error:
        raise InvalidInput.at(field, str(error)) from None


def known(batch: Batch, name: str) -> Principal:
    if principal := batch.principals.get(fold(checked("name", check_name, name))):
        return principal
    # Whom the provider added is named by their whole address.
    names = [one.name for one in batch.principals.all().values()]
    near = [one for one in names if fold(one).startswith(f"{fold(name)}@")]
    near = near or get_close_matches(name, names, cutoff=0.8)
    fix = f"Did you mean {near[0]}? If not, run" if near else "Run"
    raise NotFound(f"Nobody in tenant {batch.tenant} is named {name}. {fix} `draftgate user add`.")


def enrol(batch: Batch, new: Principal, by: str | None = None) -> Principal:
    """Add a person or an agent. Adding the very same one again changes nothing."""
    new = replace(new, name=checked("name", check_name, new.name))
    existing = batch.principals.get(fold(new.name))
    if existing is None:
        _inherit_pauses(batch)
        return _save(batch, new, f"{new.kind}_added", by)
    is_same = (new.name, new.kind, new.roles) == (existing.name, existing.kind, existing.roles)
    if not (is_same and new.active is existing.active and new.email in (None, existing.email)):
        traits = [existing.kind, *existing.roles, *([] if existing.active else ["disabled"])]
        raise InvalidInput.at(
            "name",
            f"{existing.name} already exists ({', '.join(traits)}). Choose another name, or use "
            "`draftgate user roles`, `draftgate user email` or `draftgate user enable`.",
        )
    return existing


def with_roles(person: Principal, roles: Iterable[str]) -> Principal:
    """A role that came from a group still goes with it, though it is listed here again."""
    _require_person(person, "hold no role")
    given = [roles] if isinstance(roles, str) else roles
    held = tuple(sorted({checked("role", check_held_role, role) for role in given}))
    from_groups = tuple(role for role in person.from_groups if role in held)
    return replace(person, roles=held, from_groups=from_groups)


def with_email(person: Principal, email: str | None) -> Principal:
    _require_person(person, "have no address")
    return replace(person, email=None if email is None else checked("email", check_email, email))


def update(batch: Batch, before: Principal, after: Principal, by: str | None = None) -> Principal:
    """Keep a person's change, with an event for each part of it."""
    if (after.roles, after.from_groups) != (before.roles, before.from_groups):
        _save(batch, after, "roles_changed", by)
    if after.email != before.email:
        _save(batch, after, "email_changed", by)
    if after.active != before.active:
        _save(batch, after, f"{after.kind}_{'enabled' if after.active else 'disabled'}", by)
    if after.active and not before.active:
        _end_sessions(batch, after, by)
    return after


class People:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def add(
        self,
        name: str,
        roles: Iterable[str] = (),
        *,
        email: str | None = None,
        tenant: str = DEFAULT_TENANT,
    ) -> Principal:
        person = with_email(with_roles(Principal(name, "person"), roles), email)
        return await self._write(tenant, lambda batch: enrol(batch, person))

    async def add_agent(self, name: str, *, tenant: str = DEFAULT_TENANT) -> Principal:
        return await self._write(tenant, lambda batch: enrol(batch, Principal(name, "agent")))

    async def set_roles(
        self, name: str, roles: Iterable[str], *, tenant: str = DEFAULT_TENANT
    ) -> Principal:
        held = [roles] if isinstance(roles, str) else [*roles]  # a job may run twice
        return await self._change(tenant, name, lambda person: with_roles(person, held))

    async def set_email(
        self, name: str, email: str | None, *, tenant: str = DEFAULT_TENANT
    ) -> Principal:
        return await self._change(tenant, name, lambda person: with_email(person, email))

    async def disable(self, name: str, *, tenant: str = DEFAULT_TENANT) -> Principal:
        """Stop a person or an agent. What they asked for or approved, and has not run, will not."""
        return await self._change(tenant, name, lambda one: replace(one, active=False))

    async def enable(self, name: str, *, tenant: str = DEFAULT_TENANT) -> Principal:
        return await self._change(tenant, name, lambda one: replace(one, active=True))

    async def all(self, *, tenant: str = DEFAULT_TENANT) -> list[Principal]:
        return await self._store.search(tenant, lambda batch: [*batch.principals.all().values()])

    async def _change(
        self, tenant: str, name: str, change: Callable[[Principal], Principal]
    ) -> Principal:
        def job(batch: Batch) -> Principal:
            return update(batch, before := known(batch, name), change(before))

        return await self._write(tenant, job)

    async def _write(self, tenant: str, job: Callable[[Batch], Principal]) -> Principal:
        return await self._store.write(checked("tenant", check_tenant, tenant), job)


def _require_person(principal: Principal, lack: str) -> None:
    if principal.kind == "agent":
        raise InvalidInput.at("name", f"{principal.name} is an agent, and agents {lack}.")


def _inherit_pauses(batch: Batch) -> None:
    """A tenant begins with its first person or agent, under any pause that was made for all."""
    hold_tenants(batch.connection)
    shared = Batch(batch.connection, batch.key, NO_TENANT, batch.now)
    if pauses := shared.pauses.get(ACTIVE):
        batch.flush()
        if not batch.principals.all():
            own = batch.pauses.get(ACTIVE) or ()
            new = [one for one in pauses if one.tool not in {each.tool for each in own}]
            batch.pauses.put(ACTIVE, (*own, *new))
            batch.record(Event("paused", data={"tool": one.tool, "agent": None}) for one in new)


def _end_sessions(batch: Batch, person: Principal, by: str | None) -> None:
    """They may have been disabled for a stolen cookie or link, which must not come back too."""
    batch.flush()
    for key, token in batch.tokens.all().items():
        if token.name == person.name and token.kind != "api" and token.works(batch.now):
            batch.tokens.put(key, replace(token, revoked=True))
            batch.record([Event("token_revoked", by, {"id": token.id, "name": token.name})])


def _save(batch: Batch, principal: Principal, event: str, by: str | None) -> Principal:
    batch.principals.put(fold(principal.name), principal)
    batch.record([Event(event, by, {"name": principal.name, "roles": list(principal.roles)})])
    return principal
