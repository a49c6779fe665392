"""Which person an account elsewhere belongs to, as with a sign-in provider or in a chat."""

from draftgate.canonical import encode
from draftgate.core.action import Event
from draftgate.core.people import Account, Link, Principal, fold
from draftgate.errors import InvalidInput
from draftgate.store.batch import Batch


def linked(batch: Batch, account: Account) -> Principal | None:
    found = batch.links.get(_key(account))
    return batch.principals.get(fold(found.name)) if found else None


def accounts_of(batch: Batch, name: str) -> list[Account]:
    batch.flush()
    return [one.account for one in batch.links.all().values() if fold(one.name) == fold(name)]


def link(batch: Batch, account: Account, person: Principal, by: str | None = None) -> None:
    if person.kind != "person":
        raise InvalidInput.at("name", f"{person.name} is an agent")
    if (holder := linked(batch, account)) is None:
        batch.links.put(_key(account), Link(account, person.name))
        batch.record([Event("account_linked", by, {"name": person.name, **account._asdict()})])
    elif holder.name != person.name:
        raise InvalidInput.at("account", f"it is linked to {holder.name}. Unlink it first")


def unlink(batch: Batch, account: Account, by: str | None = None) -> None:
    if found := batch.links.get(_key(account)):
        batch.links.put(_key(account), None)
        batch.record([Event("account_unlinked", by, {"name": found.name, **account._asdict()})])


def _key(account: Account) -> str:
    return encode(list(account)).decode()
