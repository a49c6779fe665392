"""Events as readers get them. A row that the gateway did not write is never passed on as true."""

import msgspec

from draftgate.audit.leaves import DAMAGED
from draftgate.canonical import digest
from draftgate.store import schema
from draftgate.store.batch import Batch
from draftgate.store.entries import Entry, is_ours
from draftgate.views import EventView


def event_of(batch: Batch, entry: Entry) -> EventView:
    if not is_ours(batch.key, entry, leaf := entry.leaf()):
        return damaged(batch, entry.seq, digest(leaf))
    at, data = schema.from_column(entry.at), msgspec.json.decode(entry.data)
    return EventView(entry.seq, entry.type, at, entry.action_id, entry.run_id, entry.actor, data)


def damaged(batch: Batch, seq: int, found: str | None = None) -> EventView:
    """Like the sealer's stand-in, its time is when the damage was seen."""
    return EventView(seq, DAMAGED, batch.now, None, None, None, {"found": found})
