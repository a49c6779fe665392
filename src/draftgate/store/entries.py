"""Events as rows, and as the bytes that the sealed log has for leaves.

Those bytes are a stored format: a change to them would make every log fail to verify.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Raw, Struct, json
from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from draftgate.store import schema
from draftgate.store.key import Key
from draftgate.store.rows import Lookup
from draftgate.store.statements import TENANT, Statement, insert_all
from draftgate.store.wires import Row

PAGE = 4096

_encode = json.Encoder().encode
_events, _heads = schema.events.c, schema.heads.c
_LAST = Statement(
    select(
        select(func.max(_events.seq)).where(_events.tenant == TENANT).scalar_subquery(),
        select(func.max(_heads.size)).where(_heads.tenant == TENANT).scalar_subquery(),
    )
)
_AFTER = Statement(
    select(schema.events)
    .where(_events.tenant == TENANT, _events.seq > bindparam("after"))
    .where(_events.seq <= bindparam("to"))
    .order_by(_events.seq)
)
_IN_ORDER = select(schema.events).where(_events.tenant == TENANT).order_by(_events.seq)
_PAGED = _IN_ORDER.suffix_with(f"LIMIT {PAGE}")
_FIRST_PAGE = Statement(_PAGED)
_NEXT_PAGE = Statement(_PAGED.where(_events.seq > bindparam("after")))


def are_of(tenant: object, action_id: object) -> ColumnElement[bool]:
    """Asked plainly, SQLite would read the tenant's whole log rather than use the index."""
    other = schema.events.alias().c
    its_own = select(other.seq).where(other.tenant == tenant, other.action_id == action_id)
    return _events.seq.in_(its_own)


_OF_ACTION = Statement(_IN_ORDER.where(are_of(TENANT, bindparam("id"))))
# It hops from one tenant to the next in the key, and so costs the same however long the logs are.
_hops = select(func.min(_events.tenant).label("tenant")).cte("tenants", recursive=True)
_NEXT_TENANT = select(func.min(_events.tenant)).where(_events.tenant > _hops.c.tenant)
_hops = _hops.union_all(select(_NEXT_TENANT.scalar_subquery()).where(_hops.c.tenant.is_not(None)))
_ITS_END = select(func.max(_events.seq)).where(_events.tenant == _hops.c.tenant)
_ENDS = Statement(select(_hops.c.tenant, _ITS_END.scalar_subquery()))


class _Leaf(Struct, gc=False):
    """Its members are in the canonical order, so they need no sorting."""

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
        kinds: tuple[object, ...] = type.__class__, action_id.__class__, run_id.__class__
        if bytes in kinds or isinstance(actor, bytes):
            return b""  # or a name would be matched by the bytes that it is base64 for
        try:
            return _encode(_Leaf(action_id, actor, _time(at), Raw(data), run_id, seq, tenant, type))
        except (TypeError, ValueError, OverflowError):
            return b""


def mac_of(key: Key, leaf: bytes) -> bytes:
    """Until it is sealed, this is what tells an event from one that was slipped in."""
    return key.raw_tag(b"entry", leaf)


def is_ours(key: Key, entry: Entry, leaf: bytes) -> bool:
    return bool(leaf) and entry.mac == mac_of(key, leaf)


class Numbers(Lookup[int]):
    """By tenant, the last `seq` that was given out."""

    sealed = 0
    """The size of a head that this batch has stored, perhaps after the last `seq` was read."""

    def take(self, count: int) -> int:
        """The first of this many new ones."""
        last = max(self.get(tenant := self.place.tenant) or 0, self.sealed)
        self._values[tenant] = last + count
        return last + 1

    def _ask(self, keys: list[str]) -> list[Row]:
        return _LAST.send(self.place.connection, {"of_tenant": self.place.tenant})

    def _decode_all(self, rows: list[Row]) -> dict[str, int]:
        return {self.place.tenant: _last_of(rows)}


def last_seq(connection: Connection, tenant: str) -> int:
    return _last_of(_LAST.run(connection, {"of_tenant": tenant}))


def ends(connection: Connection) -> dict[str, int]:
    """The last `seq` of each tenant that has events."""
    rows = _ENDS.run(connection, {})
    return {tenant: end for tenant, end in rows if tenant and isinstance(end, int)}


def _last_of(rows: list[Row]) -> int:
    """A number that was sealed is never given out again, even if its row has been removed."""
    return max(filter(None, rows[0]), default=0)


def add(connection: Connection, key: Key, entries: Iterable[Entry]) -> None:
    rows = [(*entry[:-1], mac_of(key, entry.leaf())) for entry in entries]
    insert_all(connection, schema.events, rows)


def between(connection: Connection, tenant: str, after: int, to: int) -> list[Entry]:
    rows = _AFTER.run(connection, {"of_tenant": tenant, "after": after, "to": to})
    return [*map(Entry._make, rows)]


def following(connection: Connection, tenant: str, after: int | None) -> list[Entry]:
    """A page of rows, whatever numbers they have been given. `None` is the very beginning."""
    statement = _FIRST_PAGE if after is None else _NEXT_PAGE
    return [*map(Entry._make, statement.run(connection, {"of_tenant": tenant, "after": after}))]


def of_action(connection: Connection, tenant: str, action_id: str) -> list[Entry]:
    rows = _OF_ACTION.run(connection, {"of_tenant": tenant, "id": action_id})
    return [*map(Entry._make, rows)]


@lru_cache(maxsize=256)  # a batch's events share their time
def _time(microseconds: int) -> str:
    time = schema.from_column(microseconds).isoformat(timespec="microseconds")
    return time.replace("+00:00", "Z")
