"""What sealing keeps: the head of each tenant's log, and its tree's hashes."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, func, literal, select

from draftgate.store import schema
from draftgate.store.rows import Documents, Place, Rows
from draftgate.store.statements import Row

_events, _heads = schema.events.c, schema.heads.c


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
    def __init__(self, place: Place) -> None:
        super().__init__(place, schema.heads, Head)

    def _encode(self, key: str, value: Head) -> dict[str, Any]:
        return super()._encode(key, value) | {"size": value.size}

    def _decode(self, row: Row) -> Head | None:
        return super()._decode(row[:-1])


class Tiles(Rows[bytes]):
    """They need no MAC: they only serve proofs, which are checked against a signed root."""

    def __init__(self, place: Place) -> None:
        super().__init__(place, schema.tiles)

    def _encode(self, key: str, value: bytes) -> dict[str, Any]:
        return {"hashes": value}

    def _decode(self, row: Row) -> bytes:
        return row[-1] if isinstance(row[-1], bytes) else b""


def sizes(connection: Connection) -> dict[str, int]:
    """Each log's, by the column that no MAC covers."""
    return dict(connection.execute(select(_heads.tenant, _heads.size)).all())


def unsealed(connection: Connection) -> dict[str, int]:
    """How many events each tenant has waiting, for those that have any.

    It hops from one tenant to the next in the key, and so costs the same however long the logs are.
    """
    hops = select(literal("", schema.Name).collate(_bytewise(connection)).label("tenant"))
    tenants = hops.cte("tenants", recursive=True)
    following = select(func.min(_events.tenant)).where(_events.tenant > tenants.c.tenant)
    tenants = tenants.union_all(
        select(following.scalar_subquery()).where(tenants.c.tenant.is_not(None))
    )
    last = select(func.max(_events.seq)).where(_events.tenant == tenants.c.tenant)
    sealed = select(func.max(_heads.size)).where(_heads.tenant == tenants.c.tenant)
    waiting = last.scalar_subquery() - func.coalesce(sealed.scalar_subquery(), 0)
    rows = connection.execute(select(tenants.c.tenant, waiting))
    return {tenant: count for tenant, count in rows if tenant and (count or 0) > 0}


def _bytewise(connection: Connection) -> str:
    return "C" if connection.dialect.name == "postgresql" else "BINARY"
