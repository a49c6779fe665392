"""The gateway's key. What is stored under its MAC cannot be forged from the database alone."""

import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from draftgate.errors import ConfigError

_BYTES = 32


class Key:
    def __init__(self, secret: bytes) -> None:
        self._keyed = hmac.new(secret, digestmod=hashlib.sha256)
        self.fingerprint = self.tag("fingerprint")

    def mac(self, purpose: str, *parts: str | bytes) -> str:
        state = self._keyed.copy()
        # Names and ids hold no NUL, and neither does JSON, so the joined parts are unambiguous.
        data = [part.encode() if isinstance(part, str) else part for part in (purpose, *parts)]
        state.update(b"\0".join(data))
        return state.hexdigest()

    def verifies(self, mac: object, purpose: str, *parts: str | bytes) -> bool:
        if not all(isinstance(part, str | bytes) for part in parts):  # SQLite allows any type
            return False
        return hmac.compare_digest(str(mac).encode(), self.mac(purpose, *parts).encode())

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
        secret = bytes.fromhex(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"The key file {file} cannot be read: {error.strerror}.") from None
    except ValueError:
        secret = b""
    if len(secret) != _BYTES:
        raise ConfigError(f"{file} is not a key: it must hold {2 * _BYTES} hexadecimal digits.")
    return Key(secret)


def create_key(file: Path) -> None:
    """Write a new key, whole and readable by its owner alone, unless another process just did."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_hex(_BYTES) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, file)
    if os.name == "posix":  # the database is about to depend on this name surviving a power cut
        folder = os.open(file.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
