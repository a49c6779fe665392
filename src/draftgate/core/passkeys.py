"""Passkeys, and what they sign. `identity` does the cryptography. Bytes are in base64url."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from draftgate.canonical import digest, encode

Decision = Literal["approve", "break_glass", "did_not_happen"]
Purpose = Literal[Decision, "sign_in", "enrol", "add_passkey", "administer"]


class Statement(NamedTuple):
    """What a challenge has its signer say. A signature stands for nothing else."""

    purpose: Purpose
    tenant: str = ""
    name: str = ""
    about: str = ""
    """For a decision, the action's digest."""


class Passkey(Struct, frozen=True, kw_only=True):
    id: str
    """Made from its public key, so that an event that names it also pins that."""
    label: str
    credential_id: str
    public_key: str
    sign_count: int
    created_at: datetime
    used_at: datetime | None = None


def passkey_id(public_key: bytes) -> str:
    return f"key_{digest(public_key)[7:39]}"


class Keyring(Struct, frozen=True):
    name: str
    passkeys: tuple[Passkey, ...] = ()
    spent: dict[str, datetime] = {}
    """The nonces of the challenges that this person has answered, until each would expire."""


class Signature(Struct, frozen=True, kw_only=True):
    """A verified assertion, with all that it takes to verify it again."""

    passkey: str
    credential_id: str
    public_key: str
    client_data: str
    authenticator_data: str
    signature: str

    @property
    def digest(self) -> str:
        return digest(encode(self))


class Unsound(NamedTuple):
    """An assertion that did not verify."""

    why: str
