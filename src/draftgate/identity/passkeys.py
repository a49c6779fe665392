"""Enrolling, listing and removing passkeys, and signing in with one.

A session or a token never suffices to enrol. That takes an enrolment, a secret that works once and
comes from the operator, a passkey's signature, or a fresh authentication at the provider.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from draftgate.canonical import JsonObject, fold, plain
from draftgate.config.sign_in import SignIn
from draftgate.core.action import Event
from draftgate.core.passkeys import Decision, Passkey, Purpose, Statement
from draftgate.core.people import DEFAULT_TENANT, Caller, Principal, Token, check_tenant
from draftgate.errors import Forbidden, InvalidInput, Problem, SignInRefused
from draftgate.identity import challenges, keyrings, tokens
from draftgate.identity.links import has_account_at
from draftgate.identity.people import DISABLED, actor_of, checked, known, require_admin
from draftgate.languages import N_
from draftgate.store import Store
from draftgate.store.batch import NO_TENANT, Batch

LONGEST_LABEL = 60

_SIGN_IN = Statement("sign_in")
_USE_PROVIDER = N_("Sign in through your organisation. Your passkey is for approving.")


class Keyrings:
    """With no `by`, the caller is the operator. Otherwise it is the person, or an admin."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def link(self, name: str, *, tenant: str = DEFAULT_TENANT) -> str:
        """The secret of an enrolment. No door may call this: see `Administration`."""
        return await self._store.write(
            checked("tenant", check_tenant, tenant),
            lambda batch: tokens.issue_to(batch, "enrolment", name),
        )

    async def all(
        self, name: str, *, tenant: str = DEFAULT_TENANT, by: Caller | None = None
    ) -> list[Passkey]:
        return await self._store.read(
            by.tenant if by else checked("tenant", check_tenant, tenant),
            lambda batch: [*keyrings.keyring_of(batch, _owner(batch, name, by)).passkeys],
        )

    async def remove(
        self, name: str, passkey_id: str, *, tenant: str = DEFAULT_TENANT, by: Caller | None = None
    ) -> Passkey:
        """What it has signed, and has not started, no longer counts. Nor do its sessions."""

        def job(batch: Batch) -> Passkey:
            actor = actor_of(batch, by).name if by else None
            gone = keyrings.remove(batch, _owner(batch, name, by), passkey_id, actor)
            tokens.revoke_vouched_by(batch, gone.id, actor)
            return gone

        return await self._store.write(
            by.tenant if by else checked("tenant", check_tenant, tenant), job
        )


class Passkeys(Keyrings):
    """Each `options_to_` method gives what a browser needs, and `answer` is the browser's JSON."""

    def __init__(self, store: Store, url: Callable[[], str], provider: SignIn | None) -> None:
        super().__init__(store)
        self._url, self._provider = url, provider

    async def options_to_decide(self, caller: Caller, verb: Decision, digest: str) -> JsonObject:
        """The answer is the `passkey` of the gateway's `approve`, `break_glass` or `resolve`."""
        return await self._ask(caller, verb, str(plain(digest, "digest"))[:128])

    # Enrolling

    async def options_to_add(self, caller: Caller) -> JsonObject:
        return await self._ask(caller, "add_passkey")

    async def link_to_add(self, caller: Caller, answer: str) -> str:
        """An enrolment for someone who has just signed with a passkey that they hold."""

        def job(batch: Batch) -> str:
            statement = statement_by(batch, caller, "add_passkey")
            with audited(batch, "enrolment_refused", name := statement.name):
                signature = keyrings.accept(batch, self._url(), name, statement, answer)
            return tokens.issue_to(batch, "enrolment", name, name, passkey=signature.passkey)

        return await self._store.write(caller.tenant, job)

    async def options_to_enrol(self, secret: str) -> JsonObject:
        from draftgate.identity.ceremonies import Site

        def job(batch: Batch) -> JsonObject:
            token = tokens.redeemable(batch, secret, "enrolment")
            return Site(self._url()).options_to_create(
                challenges.new(batch, _enrolling(batch, token)),
                keyrings.handle_of(batch, token.name),
                token.name if batch.tenant == DEFAULT_TENANT else f"{token.name} ({batch.tenant})",
                keyrings.keyring_of(batch, token.name).passkeys,
            )

        return await self._store.read(tokens.tenant_of(secret, "enrolment"), job)

    async def enrol(self, secret: str, answer: str, label: str = "") -> Passkey:
        """Use up an enrolment. It signs nobody in, so it cannot prolong a session."""
        from draftgate.identity.ceremonies import Registration, Site

        label = " ".join(label.split())
        if len(label) > LONGEST_LABEL or not label.isprintable():
            raise InvalidInput(N_("Give the passkey a short name, in plain text."))

        def job(batch: Batch) -> Passkey:
            token = tokens.redeemable(batch, secret, "enrolment")
            with audited(batch, "enrolment_refused", token.name):
                registration = Registration(answer)
                challenges.check(batch, _enrolling(batch, token), registration.challenge)
                passkey = registration.verify(Site(self._url()), label, batch.now)
                keyrings.add(batch, token.name, passkey, token.id)
            tokens.use_up(batch, secret, "enrolment")
            return passkey

        return await self._store.write(tokens.tenant_of(secret, "enrolment"), job)

    # Signing in

    async def options_to_sign_in(self) -> JsonObject:
        """They name no passkey, so a stranger learns nothing of who has one."""
        from draftgate.identity.ceremonies import Site

        return await self._store.read(
            NO_TENANT,
            lambda batch: Site(self._url()).options_to_sign(challenges.new(batch, _SIGN_IN), ()),
        )

    async def sign_in(self, answer: str) -> str:
        """The secret of a new session."""
        from draftgate.identity.ceremonies import Assertion

        tenant, key = keyrings.locate(Assertion(answer).handle)

        def job(batch: Batch) -> str:
            ring = batch.keyrings.get(key)
            if ring is None or (person := batch.principals.get(fold(ring.name))) is None:
                raise SignInRefused(keyrings.UNKNOWN)
            with audited(batch, "sign_in_refused", name := person.name):
                signature = keyrings.accept(batch, self._url(), name, _SIGN_IN, answer)
                self._admit(batch, person)
            return tokens.issue_to(batch, "session", name, name, passkey=signature.passkey)

        return await self._store.write(tenant, job)

    def _admit(self, batch: Batch, person: Principal) -> None:
        if not person.active:
            raise SignInRefused(DISABLED)
        # Or someone whom the provider has let go would keep their access, and their groups' roles.
        if self._provider and has_account_at(batch, person.name, self._provider.issuer):
            raise SignInRefused(_USE_PROVIDER)

    async def _ask(self, caller: Caller, purpose: Purpose, about: str = "") -> JsonObject:
        return await self._store.read(
            caller.tenant,
            lambda batch: keyrings.ask(
                batch, self._url(), statement_by(batch, caller, purpose, about)
            ),
        )


def statement_by(batch: Batch, caller: Caller, purpose: Purpose, about: str = "") -> Statement:
    if (actor := actor_of(batch, caller)).agent:
        raise Forbidden("Only a person has passkeys.")
    return Statement(purpose, batch.tenant, actor.name, about)


@contextmanager
def audited(batch: Batch, event: str, name: str) -> Iterator[None]:
    """Record any refusal."""
    try:
        yield
    except Problem as problem:
        batch.record([Event(event, name, {"code": problem.code})])
        raise


def _owner(batch: Batch, name: str, by: Caller | None) -> str:
    if by and fold(actor_of(batch, by).name) != fold(name):
        require_admin(batch, by)
    return known(batch, name).name


def _enrolling(batch: Batch, token: Token) -> Statement:
    return Statement("enrol", batch.tenant, token.name, token.id)
