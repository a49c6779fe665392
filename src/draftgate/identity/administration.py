"""What an admin may see and change of people through a door, where a cookie may have been stolen.

Disabling needs only the role. Wherever passkeys or a provider are in use, any other change needs
the admin's own passkey as well, over that very change. No door makes a person's token, sign-in link
or enrolment, with which an admin could vote as anyone.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from draftgate.canonical import JsonObject, digest, encode, plain
from draftgate.config.sign_in import SignIn
from draftgate.core.action import Event
from draftgate.core.passkeys import Passkey, Statement
from draftgate.core.people import ADMIN, Caller, Principal, Token
from draftgate.errors import Forbidden, PasskeyRequired, StateChanged
from draftgate.identity import keyrings, people, tokens
from draftgate.identity.passkeys import audited, statement_by
from draftgate.languages import N_
from draftgate.store import Store
from draftgate.store.batch import Batch

_SIGN_IT = N_("Confirm this with your passkey, or use the command line.")
_STALE = N_("Their roles were changed in the meantime. Look at them again, and then save.")
_OWN_ADMIN = N_("You cannot remove your own admin role. Another admin can.")


@dataclass(frozen=True, slots=True)
class Change:
    """What is None stays as it is."""

    name: str
    is_new: bool = False
    roles: Sequence[str] | None = None
    email: str | None = None
    """Empty to remove it."""
    active: bool | None = None
    shown_roles: Sequence[str] | None = None
    """What the admin saw. If that no longer holds, `roles` could give back one that was taken."""


@dataclass(frozen=True, slots=True)
class AgentToken:
    name: str
    acts_for: str | None = None
    tools: Sequence[str] | None = None
    expires_in: str | None = None


Deed = Change | AgentToken


class Member(NamedTuple):
    principal: Principal
    passkeys: list[Passkey]


class Administration:
    def __init__(
        self,
        store: Store,
        url: Callable[[], str],
        provider: SignIn | None,
        rules_ask_for_passkeys: Callable[[], bool],
    ) -> None:
        self._store, self._url, self._provider = store, url, provider
        self._rules_ask_for_passkeys = rules_ask_for_passkeys

    async def members(self, caller: Caller) -> list[Member]:
        """The tenant's people and agents, by name."""

        def job(batch: Batch) -> list[Member]:
            people.require_admin(batch, caller)
            held = {ring.name: [*ring.passkeys] for ring in batch.keyrings.all().values()}
            everyone = batch.principals.all()
            return [Member(one, held.get(one.name, [])) for _, one in sorted(everyone.items())]

        return await self._store.search(caller.tenant, job)

    async def tokens(self, caller: Caller) -> list[Token]:
        def job(batch: Batch) -> list[Token]:
            people.require_admin(batch, caller)
            return tokens.listed(batch)

        return await self._store.search(caller.tenant, job)

    async def revoke_token(self, caller: Caller, token_id: str) -> Token:
        return await self._store.write(
            caller.tenant,
            lambda batch: tokens.revoke(batch, token_id, people.require_admin(batch, caller).name),
        )

    async def options_to_confirm(self, caller: Caller, deed: Deed) -> JsonObject:
        """The browser's answer is the `passkey` of the method that does it."""
        return await self._store.read(
            caller.tenant,
            lambda batch: keyrings.ask(batch, self._url(), _statement(batch, caller, deed)),
        )

    async def change(self, caller: Caller, change: Change, passkey: str | None = None) -> Principal:
        """Raises `PasskeyRequired`, having changed nothing, if it needs one and has none."""

        def job(batch: Batch) -> Principal:
            admin = people.require_admin(batch, caller).name
            before = None if change.is_new else people.known(batch, change.name)
            after = _changed(before or Principal(change.name, "person"), change)
            if before and before.name == admin and ADMIN not in after.roles:
                raise Forbidden(_OWN_ADMIN)
            if passkey or (
                _may_widen(before, after) and self._is_guarded(batch, admin, after.name)
            ):
                self._confirm(batch, caller, change, passkey)
            if before is None:
                return people.enrol(batch, after, admin)
            return people.update(batch, before, after, admin)

        return await self._store.write(caller.tenant, job)

    async def create_token(
        self, caller: Caller, wanted: AgentToken, passkey: str | None = None
    ) -> str:
        """Its secret. Which agent asks, and for whom, decides which rules match."""

        def job(batch: Batch) -> str:
            admin = people.require_admin(batch, caller).name
            if passkey or self._is_guarded(batch, admin):
                self._confirm(batch, caller, wanted, passkey)
            return tokens.issue_to_agent(
                batch, wanted.name, wanted.acts_for, wanted.tools, wanted.expires_in, by=admin
            )

        return await self._store.write(caller.tenant, job)

    def _is_guarded(self, batch: Batch, *names: str) -> bool:
        """A passkey that was removed still counts, for a cookie can remove one."""
        has_provider = self._provider is not None and self._provider.tenant == batch.tenant
        have_signed = (keyrings.has_ever_enrolled(batch, name) for name in names)
        return has_provider or self._rules_ask_for_passkeys() or any(have_signed)

    def _confirm(self, batch: Batch, caller: Caller, deed: Deed, answer: str | None) -> None:
        statement = _statement(batch, caller, deed)
        with audited(batch, "change_refused", admin := statement.name):
            if not answer:
                raise PasskeyRequired(_SIGN_IT)
            signature = keyrings.accept(batch, self._url(), admin, statement, answer)
        facts = {"name": deed.name, "passkey": signature.passkey}
        batch.record([Event("change_confirmed", admin, facts)])


def _statement(batch: Batch, caller: Caller, deed: Deed) -> Statement:
    people.require_admin(batch, caller)
    about = digest(encode(plain([type(deed).__name__, asdict(deed)], "change")))
    return statement_by(batch, caller, "administer", about)


def _changed(person: Principal, change: Change) -> Principal:
    if change.roles is not None:
        seen = person.roles if change.shown_roles is None else change.shown_roles
        if {*person.roles} not in ({*seen}, {*change.roles}):  # the second is a form sent twice
            raise StateChanged(_STALE)
        person = people.with_roles(person, change.roles)
    if change.email is not None:
        person = people.with_email(person, change.email or None)
    return person if change.active is None else replace(person, active=change.active)


def _may_widen(before: Principal | None, after: Principal) -> bool:
    """A rule may be stricter with a role's holders, and an address decides who becomes a person."""
    return before is None or after not in (before, replace(before, active=False))
