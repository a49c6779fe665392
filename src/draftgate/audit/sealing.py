"""Appending committed events to each tenant's tree, and signing its new root.

Any node may seal. It hashes and signs outside any transaction, and then stores the result only if
the head is still the one that it started from. A checkpoint that loses that race is never seen.
"""

import logging
import math
import secrets
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import delete

from draftgate.audit.checkpoints import Signer
from draftgate.audit.leaves import DAMAGED, RESTORED
from draftgate.audit.merkle import Edge
from draftgate.audit.tree import grow
from draftgate.canonical import digest, encode
from draftgate.core.action import Event
from draftgate.errors import Unproven
from draftgate.store import Store, entries, schema, seals
from draftgate.store.batch import ACTIVE, Batch
from draftgate.store.entries import Entry
from draftgate.store.seals import Head

log = logging.getLogger(__name__)

_AT_ONCE = 4096
_TILES_AT_ONCE = 128


class _Seal(NamedTuple):
    before: Head | None
    after: Head
    tiles: dict[str, bytearray]
    stand_ins: list[Entry]


class Sealer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._stuck: set[str] = set()

    async def seal(self, only: str | None = None) -> None:
        """Seal all that was committed before this call, or one tenant's. Tenants take turns."""
        unsealed = (await self._store.query(seals.unsealed)).items()
        waiting = dict[str, float](one for one in unsealed if only in (None, one[0]))
        while waiting:
            for tenant in [*waiting]:
                waiting[tenant] -= await self._seal_some(tenant)
            waiting = {tenant: count for tenant, count in waiting.items() if count > 0}

    async def rotate(self, tenant: str) -> Head:
        """Sign with a new key from now on."""
        await self._store.write(tenant, rekey)
        await self.seal()
        return await self._store.read(tenant, head_of)

    async def repair(self, tenant: str) -> int:
        """Make the stored hashes anew from the events. Returns how many tiles were damaged."""
        store, edge, tiles = self._store, Edge(), dict[str, bytearray]()
        head = await store.read(tenant, sealed_head)
        for after in range(0, head.size, _AT_ONCE):
            to = min(after + _AT_ONCE, head.size)
            rows = await store.query(partial(entries.between, tenant=tenant, after=after, to=to))
            grow(edge, map(Entry.leaf, rows), tiles, lambda name: None)
        if (*edge.peaks,) != head.peaks:
            raise Unproven(
                "The events are not those that were sealed, so nothing was repaired. "
                "`draftgate audit verify` names the first that is bad."
            )
        made, damaged = [*tiles.items()], 0
        for start in range(0, len(made), _TILES_AT_ONCE):
            some = dict(made[start : start + _TILES_AT_ONCE])
            damaged += await store.write(tenant, partial(_mend, some))
        return damaged

    async def _seal_some(self, tenant: str) -> float:
        """Returns by how many events it is further on, whoever has sealed them."""
        if (seal := await self._store.search(tenant, _prepare)) is None:
            if tenant not in self._stuck:
                log.error("Thousands of tenant %s's events are missing. Sealing stops.", tenant)
            self._stuck.add(tenant)
            return math.inf
        found = await self._store.write(tenant, lambda batch: _keep(batch, seal))
        for entry in seal.stand_ins:
            log.error("Event %d of tenant %s was changed outside the gateway.", entry.seq, tenant)
        start = seal.before.size if seal.before else 0
        return found - start if seal.after.size > start else math.inf


def head_of(batch: Batch) -> Head:
    """In a transaction. A tenant's log begins when it is first needed."""
    if (head := batch.heads.get(ACTIVE)) is None:
        batch.heads.put(ACTIVE, head := _new_head(batch))
        if batch.tiles.exist():  # or the new head would hide that events were cut off
            batch.record([Event(DAMAGED, data={"found": None, "lost": "head"})])
    return head


def sealed_head(batch: Batch) -> Head:
    if (head := batch.heads.get(ACTIVE)) is None:
        raise Unproven(
            f"Tenant {batch.tenant} has no log, or its head is damaged. A log begins with its "
            "first event, such as `draftgate user add`."
        )
    return head


def rekey(batch: Batch, is_restored: bool = False) -> None:
    """A restored log will go on differently from the one that was lost, so it gets a new origin."""
    old = head_of(batch)
    new = _new_head(batch, None if is_restored else old.origin)
    keys = (*old.keys, *new.keys)
    batch.heads.put(ACTIVE, _signed(batch, replace(new, keys=keys), Edge(old.size, old.peaks)))
    kind = RESTORED if is_restored else "log_key_rotated"
    batch.record([Event(kind, data={"key": keys[-1], "previous": old.keys[-1]})])


def _new_head(batch: Batch, origin: str | None = None) -> Head:
    origin = origin or f"draftgate/{secrets.token_hex(8)}/{batch.tenant}"
    blank = Head(
        origin=origin, salt=secrets.token_hex(16), keys=(), checkpoint="", sealed_at=batch.now
    )
    return _signed(batch, replace(blank, keys=(str(signer_of(batch, blank).public),)), Edge())


def signer_of(batch: Batch, head: Head) -> Signer:
    return Signer(head.origin, bytes.fromhex(batch.key.mac("log key", head.origin, head.salt)))


def _signed(batch: Batch, head: Head, edge: Edge) -> Head:
    note = signer_of(batch, head).sign(edge.size, edge.root)
    return replace(head, size=edge.size, peaks=(*edge.peaks,), checkpoint=note, sealed_at=batch.now)


def _prepare(batch: Batch) -> _Seal | None:
    """The new root comes from the head and the events, which have MACs, and never from a tile."""
    before = batch.heads.get(ACTIVE)
    head = before or _new_head(batch)
    edge, tiles = Edge(head.size, head.peaks), dict[str, bytearray]()
    stand_ins: list[Entry] = []
    grow(edge, _next_leaves(batch, head.size, stand_ins), tiles, batch.tiles.get)
    if len(stand_ins) == _AT_ONCE:  # one forged number must not have it fill the disk
        return None
    return _Seal(before, _signed(batch, head, edge), tiles, stand_ins)


def _next_leaves(batch: Batch, size: int, stand_ins: list[Entry]) -> Iterator[bytes]:
    to = min(entries.last_seq(batch.connection, batch.tenant), size + _AT_ONCE)
    found = {one.seq: one for one in entries.between(batch.connection, batch.tenant, size, to)}
    for seq in range(size + 1, to + 1):
        leaf = found[seq].leaf() if seq in found else None
        if not leaf or not entries.is_ours(batch.key, found[seq], leaf):
            data = encode({"found": None if leaf is None else digest(leaf)}).decode()
            at = schema.to_column(batch.now)
            stand_ins.append(Entry(batch.tenant, seq, DAMAGED, at, None, None, None, data))
            leaf = stand_ins[-1].leaf()
        yield leaf


def _keep(batch: Batch, seal: _Seal) -> int:
    """Returns the size of the log."""
    if (current := batch.heads.get(ACTIVE)) != seal.before:
        return current.size if current else 0
    if current is None and batch.tiles.exist():
        return head_of(batch).size
    if seal.stand_ins:
        events = schema.events.c
        damaged = events.seq.in_([one.seq for one in seal.stand_ins])
        batch.connection.execute(
            delete(schema.events).where(events.tenant == batch.tenant, damaged)
        )
        entries.add(batch.connection, batch.key, seal.stand_ins)
    batch.tiles.expect(seal.tiles)
    for name, hashes in seal.tiles.items():
        batch.tiles.put(name, bytes(hashes))
    batch.heads.put(ACTIVE, seal.after)
    return seal.after.size


def _mend(tiles: dict[str, bytearray], batch: Batch) -> int:
    batch.tiles.expect(tiles)
    damaged = 0
    for name, hashes in tiles.items():
        stored = batch.tiles.get(name) or b""
        if not stored.startswith(hashes):
            batch.tiles.put(name, bytes(hashes) + stored[len(hashes) :])  # it may have grown
            damaged += 1
    return damaged
