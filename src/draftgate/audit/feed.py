"""A tenant's sealed events, in order, for log collectors.

A cursor holds how many events have been read, and the root of the tree over just those. So it is
good on any node, and after a restore for exactly as long as they are still the start of the log.
"""

import re
from hashlib import sha256
from typing import NamedTuple, Self

from draftgate.audit.checkpoints import PublicKey
from draftgate.audit.events import damaged, event_of
from draftgate.audit.merkle import EMPTY_ROOT
from draftgate.audit.tree import Tree
from draftgate.errors import CursorLost, InvalidInput
from draftgate.store import entries, reports
from draftgate.store.batch import ACTIVE, Batch
from draftgate.views import EventView, Page

_CURSOR = re.compile(r"([0-9]{1,18})-([0-9a-f]{8})-([0-9a-f]{24})")


class Cursor(NamedTuple):
    size: int
    origin: str
    root: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _CURSOR.fullmatch(text)):
            raise InvalidInput.at("cursor", "pass the `next` of the previous page, unchanged")
        return cls(int(found[1]), found[2], found[3])

    def __str__(self) -> str:
        return f"{self.size}-{self.origin}-{self.root}"


class Feed:
    def __init__(self, batch: Batch) -> None:
        head = batch.heads.get(ACTIVE)
        self.size, self._origin = (head.size, head.origin) if head else (0, "")
        self._batch, self._tree = batch, Tree(batch.tiles.get)

    def page(self, cursor: Cursor | None, limit: int) -> Page[EventView]:
        """Every number is there: an event that was removed or changed has a stand-in."""
        if cursor and (cursor.size > self.size or cursor.root != self._after(cursor.size).root):
            raise CursorLost(resume=str(self._after(self._still_shared(cursor))))
        batch, start = self._batch, cursor.size if cursor else 0
        end = min(start + limit, self.size)
        rows = {one.seq: one for one in entries.between(batch.connection, batch.tenant, start, end)}
        events = [
            event_of(batch, rows[seq]) if seq in rows else damaged(batch, seq)
            for seq in range(start + 1, end + 1)
        ]
        return Page(events, str(self._after(end)))

    def _after(self, size: int) -> Cursor:
        root = self._tree.hash_of((0, size)) if size else EMPTY_ROOT
        return Cursor(size, _tag(self._origin), root.hex()[:24])

    def _still_shared(self, cursor: Cursor) -> int:
        """How many of the cursor's events are sure to be in the log: those of a restored backup."""
        for entry in reports.restores(self._batch, min(cursor.size, self.size)):
            previous = event_of(self._batch, entry).data.get("previous")
            if previous and _tag(PublicKey.parse(previous).name) == cursor.origin:
                return entry.seq - 1
        return 0


def _tag(origin: str) -> str:
    return sha256(origin.encode()).hexdigest()[:8]
