"""The gateway's key. What is stored under its MAC cannot be forged from the database alone."""

import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from draftgate import private
from draftgate.canonical import text_of
from draftgate.errors import ConfigError

_BYTES = 32


class Key:
    """Keyed BLAKE2b (RFC 7693), which takes half the time of an HMAC on a short text."""

    def __init__(self, secret: bytes) -> None:
        self._keyed = hashlib.blake2b(key=secret, digest_size=32)
        self.fingerprint = self.tag("fingerprint")

    def mac(self, purpose: str, *parts: str | bytes) -> str:
        state = self._keyed.copy()
        state.update(purpose.encode())
        for part in parts:
            # Names and ids hold no NUL, and neither does JSON, so the parts are unambiguous.
            state.update(b"\0" + (part.encode() if isinstance(part, str) else part))
        return state.hexdigest()

    def verifies(self, mac: object, purpose: str, *parts: str | bytes) -> bool:
        try:
            return hmac.compare_digest(str(mac).encode(), self.mac(purpose, *parts).encode())
        except TypeError:  # SQLite allows any type in any column
            return False

    def tag(self, purpose: str, *parts: str | bytes) -> str:
        """A short name for some content, from which the content cannot be guessed."""
        return self.mac(purpose, *parts)[:32]

    def raw_tag(self, purpose: bytes, part: bytes) -> bytes:
        """The bytes that `tag` spells, in half the time, for what is tagged by the million."""
        state = self._keyed.copy()
        state.update(purpose + b"\0" + part)
        return state.digest()[:16]


def read_key(file: Path) -> Key:
    try:
        secret = bytes.fromhex(text_of(file.read_bytes(), file))
    except OSError as error:
        raise ConfigError(f"The key file {file} cannot be read: {error.strerror}.") from None
    except ValueError:
        secret = b""
    if len(secret) != _BYTES:
        raise ConfigError(f"{file} is not a key: it must hold {2 * _BYTES} hexadecimal digits.")
    return Key(secret)


def create_key(file: Path) -> None:
    """Write a new key, whole and readable by its owner alone, unless another process just did."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(_BYTES) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
        private.sync_folder(file.parent)  # the database is about to depend on it
    except OSError as error:
        raise ConfigError(f"The key file {file} cannot be made: {error.strerror}.") from None
