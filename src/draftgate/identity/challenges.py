"""What a passkey is asked to sign: a statement, a deadline and a nonce, under the gateway's MAC.

A challenge is readable JSON, so a stored assertion says by itself what it was for. Making one
stores nothing, so any node can check it, and a stranger cannot fill the database by asking.
"""

import hmac
import secrets
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from draftgate.canonical import encode
from draftgate.core.passkeys import Statement
from draftgate.errors import PasskeyRefused
from draftgate.languages import N_
from draftgate.store.batch import Batch

LIFETIME = timedelta(minutes=5)

_FOR_ANOTHER = N_("That signature was made for something else. Try again.")
_TOO_LATE = N_("The passkey took too long to answer. Try again.")


class Stamp(NamedTuple):
    nonce: str
    expires_at: datetime


def new(batch: Batch, statement: Statement) -> bytes:
    deadline = int((batch.now + LIFETIME).timestamp())
    return _spelled(batch, statement, deadline, secrets.token_hex(16))


def check(batch: Batch, statement: Statement, challenge: bytes) -> Stamp:
    """Refuse unless this gateway lately made it for this very statement."""
    try:
        *_, deadline, nonce, _ = msgspec.json.decode(
            challenge, type=tuple[str, str, str, str, int, str, str]
        )
    except (msgspec.DecodeError, UnicodeError):
        raise PasskeyRefused(_FOR_ANOTHER) from None
    if not hmac.compare_digest(challenge, _spelled(batch, statement, deadline, nonce)):
        raise PasskeyRefused(_FOR_ANOTHER)
    if batch.now >= (expires_at := datetime.fromtimestamp(deadline, UTC)):
        raise PasskeyRefused(_TOO_LATE)
    return Stamp(nonce, expires_at)


def _spelled(batch: Batch, statement: Statement, deadline: int, nonce: str) -> bytes:
    said = [*statement, deadline, nonce]
    return encode([*said, batch.key.tag("challenge", encode(said))])
