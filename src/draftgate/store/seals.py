"""What sealing keeps: the head of each tenant's log, and its tree's hashes."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, select

from draftgate.store import schema
from draftgate.store.entries import Numbers, ends
from draftgate.store.rows import Documents, Place, Rows
from draftgate.store.statements import Statement
from draftgate.store.wires import Row

_SIZES = Statement(select(schema.heads.c.tenant, schema.heads.c.size))


class Head(Struct, frozen=True, kw_only=True):
    origin: str
    salt: str
    """With the gateway's key, it gives the signing key. A rotation forgets it."""
    keys: tuple[str, ...]
    """Every public key that the log has had, the newest last."""
    size: int = 0
    peaks: tuple[bytes, ...] = ()
    checkpoint: str
    sealed_at: datetime


class Heads(Documents[Head]):
    def __init__(self, place: Place, numbers: Numbers) -> None:
        super().__init__(place, schema.heads, Head)
        self._numbers = numbers

    def add(self, key: str, value: Head | None) -> None:
        super().add(key, value)
        self._numbers.sealed = value.size if value else 0

    def _encode(self, key: str, value: Head) -> dict[str, Any]:
        return super()._encode(key, value) | {"size": value.size}


class Tiles(Rows[bytes]):
    """They need no MAC: they only serve proofs, which are checked against a signed root."""

    def __init__(self, place: Place) -> None:
        super().__init__(place, schema.tiles)

    def exist(self) -> bool:
        return self.get("0/0") is not None

    def _encode(self, key: str, value: bytes) -> dict[str, Any]:
        return {"hashes": value}

    def _decode(self, row: Row) -> bytes:
        return row[-1] if isinstance(row[-1], bytes) else b""


def sizes(connection: Connection) -> dict[str, int]:
    """Each log's, by the column that no MAC covers."""
    return {tenant: size for tenant, size in _SIZES.run(connection, {}) if isinstance(size, int)}


def unsealed(connection: Connection) -> dict[str, int]:
    """How many events each tenant has waiting, for those that have any."""
    sealed = sizes(connection)
    waiting = {tenant: end - sealed.get(tenant, 0) for tenant, end in ends(connection).items()}
    return {tenant: count for tenant, count in waiting.items() if count > 0}
