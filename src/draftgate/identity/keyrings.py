"""Each person's passkeys, and having one of them sign a statement, within a transaction."""

import re

from msgspec.structs import replace

from draftgate.canonical import JsonObject, fold
from draftgate.core.action import Event
from draftgate.core.passkeys import Keyring, Passkey, Signature, Statement
from draftgate.errors import InvalidInput, NotFound, PasskeyRefused, PasskeyRequired
from draftgate.identity import challenges
from draftgate.languages import N_
from draftgate.store.batch import Batch

MOST_PASSKEYS = 20
UNKNOWN = N_("That passkey is not known here, or has been removed.")

_NONE = N_("You have no passkey yet. Add one first.")
_USED = N_("That signature has already been used. Try again.")
# A user handle is at most 64 bytes, and must lead to a tenant. Read as base64url, this is 63.
_HANDLE, _HANDLE_LENGTH = re.compile(r"([a-z0-9-]{1,63})_([0-9a-f]{20})_*"), 84


def keyring_of(batch: Batch, name: str) -> Keyring:
    return batch.keyrings.get(_key(batch, name)) or Keyring(name)


def has_ever_enrolled(batch: Batch, name: str) -> bool:
    return batch.keyrings.get(_key(batch, name)) is not None


def handle_of(batch: Batch, name: str) -> str:
    """What a passkey remembers of its person. It does not hold their name."""
    return f"{batch.tenant}_{_key(batch, name)}".ljust(_HANDLE_LENGTH, "_")


def locate(handle: str) -> tuple[str, str]:
    """The tenant, and the key of the keyring."""
    if parts := _HANDLE.fullmatch(handle):
        return parts[1], parts[2]
    raise PasskeyRefused(UNKNOWN)


def add(batch: Batch, name: str, passkey: Passkey, enrolment: str) -> None:
    ring = keyring_of(batch, name)
    if any(
        passkey.id == one.id or passkey.credential_id == one.credential_id for one in ring.passkeys
    ):
        raise InvalidInput(N_("That passkey has already been added."))
    if len(ring.passkeys) >= MOST_PASSKEYS:
        raise InvalidInput(N_("There is no room for another passkey. Remove one first."))
    _keep(batch, replace(ring, passkeys=(*ring.passkeys, passkey)))
    facts = {"name": name, "passkey": passkey.id, "enrolment": enrolment}
    batch.record([Event("passkey_added", name, facts)])


def remove(batch: Batch, name: str, passkey_id: str, by: str | None) -> Passkey:
    ring = keyring_of(batch, name)
    if (gone := next((one for one in ring.passkeys if one.id == passkey_id), None)) is None:
        raise NotFound(f"{name} has no such passkey. `draftgate user passkeys` lists them.")
    _keep(batch, replace(ring, passkeys=tuple(one for one in ring.passkeys if one is not gone)))
    batch.record([Event("passkey_removed", by, {"name": name, "passkey": gone.id})])
    return gone


def ask(batch: Batch, url: str, statement: Statement) -> JsonObject:
    """The options with which a browser has one of the person's passkeys sign this."""
    from draftgate.identity.ceremonies import Site

    if not (held := keyring_of(batch, statement.name).passkeys):
        raise PasskeyRequired(_NONE)
    return Site(url).options_to_sign(challenges.new(batch, statement), held)


def accept(batch: Batch, url: str, name: str, statement: Statement, answer: str) -> Signature:
    """Verify that a passkey of this person's signed the statement, and use the challenge up."""
    from draftgate.identity.ceremonies import Assertion, Site

    assertion, ring = Assertion(answer), keyring_of(batch, name)
    used = next(
        (one for one in ring.passkeys if one.credential_id == assertion.credential_id), None
    )
    if used is None:
        raise PasskeyRefused(UNKNOWN)
    stamp = challenges.check(batch, statement, assertion.challenge)
    # Synced passkeys never count their signatures, so only this stops a replay.
    if stamp.nonce in ring.spent:
        raise PasskeyRefused(_USED)
    signature, count = assertion.verify(Site(url), used)
    counted = replace(used, sign_count=count, used_at=batch.now)
    # Kept for a lifetime longer than they need be, in case the clock is set back.
    spent = {one: end for one, end in ring.spent.items() if batch.now < end + challenges.LIFETIME}
    held = tuple(counted if one is used else one for one in ring.passkeys)
    _keep(batch, Keyring(name, held, spent | {stamp.nonce: stamp.expires_at}))
    return signature


def _keep(batch: Batch, ring: Keyring) -> None:
    batch.keyrings.put(_key(batch, ring.name), ring)


def _key(batch: Batch, name: str) -> str:
    return batch.key.tag("keyring", batch.tenant, fold(name))[:20]
