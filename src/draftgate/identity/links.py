"""Which person an account elsewhere belongs to, as with a sign-in provider or in a chat."""

from draftgate.canonical import encode, fold
from draftgate.core.action import Event
from draftgate.core.people import (
    DEFAULT_TENANT,
    Account,
    Link,
    Principal,
    check_subject,
    check_tenant,
)
from draftgate.errors import InvalidInput
from draftgate.identity.people import checked, known
from draftgate.store import Store
from draftgate.store.batch import Batch


class Accounts:
    """For the operator alone: an account at the provider can enrol a passkey."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def all(self, name: str, *, tenant: str = DEFAULT_TENANT) -> list[Account]:
        return await self._store.search(
            checked("tenant", check_tenant, tenant),
            lambda batch: accounts_of(batch, known(batch, name).name),
        )

    async def set(
        self, name: str, issuer: str, subject: str | None, *, tenant: str = DEFAULT_TENANT
    ) -> None:
        """Make this the person's one account at the provider or, with None, leave them none."""
        if subject is not None:
            checked("subject", check_subject, subject)

        def job(batch: Batch) -> None:
            kept = None if subject is None else Account("oidc", issuer, subject)
            keep_only(batch, name, ("oidc", issuer), kept)

        await self._store.write(checked("tenant", check_tenant, tenant), job)


def linked(batch: Batch, account: Account) -> Principal | None:
    found = batch.links.get(_key(account))
    return batch.principals.get(fold(found.name)) if found else None


def accounts_of(batch: Batch, name: str) -> list[Account]:
    batch.flush()
    return [one.account for one in batch.links.all().values() if fold(one.name) == fold(name)]


def has_account_at(batch: Batch, name: str, issuer: str) -> bool:
    return any(one[:2] == ("oidc", issuer) for one in accounts_of(batch, name))


def link(batch: Batch, account: Account, person: Principal, by: str | None = None) -> None:
    if person.kind != "person":
        raise InvalidInput.at("name", f"{person.name} is an agent")
    if (holder := linked(batch, account)) is None:
        batch.links.put(_key(account), Link(account, person.name))
        batch.record([Event("account_linked", by, {"name": person.name, **account._asdict()})])
    elif holder.name != person.name:
        raise InvalidInput.at("account", f"it is linked to {holder.name}. Unlink it first")


def keep_only(batch: Batch, name: str, place: tuple[str, ...], kept: Account | None) -> None:
    """`place` is a service, or a service and an issuer. The person's other accounts there go."""
    person = known(batch, name)
    if kept:
        link(batch, kept, person)
    for account in accounts_of(batch, person.name):
        if account[: len(place)] == place and account != kept:
            unlink(batch, account)


def unlink(batch: Batch, account: Account, by: str | None = None) -> None:
    if found := batch.links.get(_key(account)):
        batch.links.put(_key(account), None)
        batch.record([Event("account_unlinked", by, {"name": found.name, **account._asdict()})])


def _key(account: Account) -> str:
    return encode(list(account)).decode()
