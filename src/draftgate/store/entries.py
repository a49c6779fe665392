"""Events as rows, and as the bytes that the sealed log has for leaves.

Those bytes are a stored format: a change to them would make every log fail to verify.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Raw, Struct
from sqlalchemy import Connection, bindparam, func, insert, select

from draftgate.canonical import encode
from draftgate.store import schema
from draftgate.store.key import Key
from draftgate.store.statements import TENANT, Statement

PAGE = 4096

_events, _heads = schema.events.c, schema.heads.c
_LAST = Statement(
    select(
        select(func.max(_events.seq)).where(_events.tenant == TENANT).scalar_subquery(),
        select(func.max(_heads.size)).where(_heads.tenant == TENANT).scalar_subquery(),
    )
)
_ADD = Statement(insert(schema.events))
_AFTER = Statement(
    select(schema.events)
    .where(_events.tenant == TENANT, _events.seq > bindparam("after"))
    .where(_events.seq <= bindparam("to"))
    .order_by(_events.seq)
)
_OF_ACTION = Statement(
    select(schema.events)
    .where(_events.tenant == TENANT, _events.action_id == bindparam("of_action"))
    .order_by(_events.seq)
)


class _Leaf(Struct):
    action_id: str | None
    actor: str | None
    at: str
    data: Raw
    run_id: str | None
    seq: int
    tenant: str
    type: str


class Entry(NamedTuple):
    """A row of `events`. Its place in the tree is one less than its `seq`."""

    tenant: str
    seq: int
    type: str
    at: int
    action_id: str | None
    run_id: str | None
    actor: str | None
    data: str
    mac: bytes = b""

    def leaf(self) -> bytes:
        """Canonical JSON, or for a row that has been given other types, nothing."""
        tenant, seq, type, at, action_id, run_id, actor, data, _ = self
        if bytes in (type.__class__, action_id.__class__, run_id.__class__, actor.__class__):
            return b""  # or a name would be matched by the bytes that it is base64 for
        try:
            return encode(_Leaf(action_id, actor, _time(at), Raw(data), run_id, seq, tenant, type))
        except (TypeError, ValueError, OverflowError):
            return b""


def mac_of(key: Key, leaf: bytes) -> bytes:
    """Until it is sealed, this is what tells an event from one that was slipped in."""
    return bytes.fromhex(key.tag("entry", leaf))


def is_ours(key: Key, entry: Entry, leaf: bytes) -> bool:
    return entry.mac == mac_of(key, leaf)


def last_seq(connection: Connection, tenant: str) -> int:
    """A number that was sealed is never given out again, even if its row has been removed."""
    [found] = _LAST.run(connection, {"of_tenant": tenant})
    return max(filter(None, found), default=0)


def add(connection: Connection, key: Key, entries: Iterable[Entry]) -> None:
    rows: list[dict[str, Any]] = [
        entry._asdict() | {"mac": mac_of(key, entry.leaf())} for entry in entries
    ]
    _ADD.run(connection, rows)


def between(connection: Connection, tenant: str, after: int, to: int) -> list[Entry]:
    rows = _AFTER.run(connection, {"of_tenant": tenant, "after": after, "to": to})
    return [*map(Entry._make, rows)]


def following(connection: Connection, tenant: str, after: int | None) -> list[Entry]:
    """A page of rows, whatever numbers they have been given. `None` is the very beginning."""
    query = select(schema.events).where(_events.tenant == tenant).order_by(_events.seq).limit(PAGE)
    query = query if after is None else query.where(_events.seq > after)
    return [*map(Entry._make, connection.execute(query).all())]


def of_action(connection: Connection, tenant: str, action_id: str) -> list[Entry]:
    rows = _OF_ACTION.run(connection, {"of_tenant": tenant, "of_action": action_id})
    return [*map(Entry._make, rows)]


@lru_cache(maxsize=256)  # a batch's events share their time
def _time(microseconds: int) -> str:
    time = schema.from_column(microseconds).isoformat(timespec="microseconds")
    return time.replace("+00:00", "Z")
