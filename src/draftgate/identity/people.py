"""Adding people and changing what they may do. Each change takes effect at once, and is audited."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from draftgate.core.action import Event
from draftgate.core.people import (
    DEFAULT_TENANT,
    REQUESTER,
    Actor,
    Caller,
    Principal,
    check_name,
    check_role,
    check_tenant,
    fold,
)
from draftgate.errors import InvalidInput, NotFound, Unauthenticated
from draftgate.store import Store
from draftgate.store.batch import Batch

Given = TypeVar("Given")
T = TypeVar("T")


def principal_keys(caller: Caller) -> list[str]:
    return [fold(name) for name in (caller.name, caller.acts_for) if name]


def actor_of(batch: Batch, caller: Caller) -> Actor:
    """The caller as the database knows them now, so that no stale role ever counts."""
    found = [batch.principals.get(key) for key in principal_keys(caller)]
    principals = [principal for principal in found if principal and principal.active]
    if not principals or len(principals) < len(found):
        raise Unauthenticated("This caller, or the person it acts for, is unknown or disabled.")
    if caller.acts_for and [principal.kind for principal in principals] != ["agent", "person"]:
        raise Unauthenticated("Only an agent can act for someone, and only for a person.")
    return Actor(principals[0], principals[-1], caller.tools)


def checked(field: str, check: Callable[[Given], T], value: Given) -> T:
    try:
        return check(value)
    except ValueError as error:
        raise InvalidInput.at(field, str(error)) from None


def known(batch: Batch, name: str) -> Principal:
    if principal := batch.principals.get(fold(checked("name", check_name, name))):
        return principal
    raise NotFound(f"Nobody in tenant {batch.tenant} is named {name}. Run `draftgate user add`.")


def enrol(batch: Batch, new: Principal) -> Principal:
    """Add a person or an agent. Adding the very same one again changes nothing."""
    existing = batch.principals.get(fold(checked("name", check_name, new.name)))
    if existing is None:
        return _save(batch, new, f"{new.kind}_added")
    if existing != replace(new, email=new.email or existing.email):
        traits = [existing.kind, *existing.roles, *([] if existing.active else ["disabled"])]
        raise InvalidInput.at(
            "name",
            f"{existing.name} already exists ({', '.join(traits)}). Choose another name, or use "
            "`draftgate user roles` or `draftgate user enable`.",
        )
    return existing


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
        person = Principal(name, "person", _roles(roles), email=email)
        return await self._write(tenant, lambda batch: enrol(batch, person))

    async def add_agent(self, name: str, *, tenant: str = DEFAULT_TENANT) -> Principal:
        return await self._write(tenant, lambda batch: enrol(batch, Principal(name, "agent")))

    async def set_roles(
        self, name: str, roles: Iterable[str], *, tenant: str = DEFAULT_TENANT
    ) -> Principal:
        held = _roles(roles)

        def job(batch: Batch) -> Principal:
            person = known(batch, name)
            if person.kind == "agent":
                raise InvalidInput.at(
                    "name", f"{person.name} is an agent, and agents hold no role."
                )
            return _save(batch, replace(person, roles=held), "roles_changed")

        return await self._write(tenant, job)

    async def disable(self, name: str, *, tenant: str = DEFAULT_TENANT) -> Principal:
        """Stop a person or an agent. What they asked for or approved, and has not run, will not."""
        return await self._set_active(tenant, name, False)

    async def enable(self, name: str, *, tenant: str = DEFAULT_TENANT) -> Principal:
        return await self._set_active(tenant, name, True)

    async def all(self, *, tenant: str = DEFAULT_TENANT) -> list[Principal]:
        return await self._store.search(tenant, lambda batch: [*batch.principals.all().values()])

    async def _set_active(self, tenant: str, name: str, active: bool) -> Principal:
        def job(batch: Batch) -> Principal:
            changed = replace(known(batch, name), active=active)
            return _save(batch, changed, f"{changed.kind}_{'enabled' if active else 'disabled'}")

        return await self._write(tenant, job)

    async def _write(self, tenant: str, job: Callable[[Batch], Principal]) -> Principal:
        return await self._store.write(checked("tenant", check_tenant, tenant), job)


def _roles(roles: Iterable[str]) -> tuple[str, ...]:
    given = [roles] if isinstance(roles, str) else roles
    held = sorted({checked("role", check_role, role) for role in given})
    if REQUESTER in held:
        raise InvalidInput.at("role", f"{REQUESTER!r} is a word for rules, not a role to hold.")
    return tuple(held)


def _save(batch: Batch, principal: Principal, event: str) -> Principal:
    batch.principals.put(fold(principal.name), principal)
    batch.record([Event(event, data={"name": principal.name, "roles": list(principal.roles)})])
    return principal
