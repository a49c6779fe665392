"""Pages of actions and events, as one caller may see them."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from draftgate.config import MIB
from draftgate.core.access import may_see
from draftgate.core.action import Action
from draftgate.core.people import Actor
from draftgate.core.transitions import as_of, open_to
from draftgate.errors import InvalidInput
from draftgate.gateway.intake import ACTION_ID
from draftgate.states import State
from draftgate.store import searches
from draftgate.store.batch import Batch
from draftgate.views import EventView, Page

MOST_ACTIONS = 200
MOST_EVENTS = 1000
_MOST_BYTES = 16 * MIB  # of stored records in one page, which then ends early


@dataclass(frozen=True, slots=True)
class Filter:
    state: State | None
    tool: str | None
    run_id: str | None
    waiting_for_me: bool
    under_review: bool


def actions(
    batch: Batch, actor: Actor, wanted: Filter, limit: int, cursor: str | None
) -> Page[Action]:
    _check(cursor, ACTION_ID.pattern)
    state = wanted.state or (State.PENDING if wanted.waiting_for_me else None)
    found: list[Action] = []
    room = _MOST_BYTES
    while True:
        sizes = searches.newest(
            batch, actor, state, wanted.tool, wanted.run_id, wanted.under_review, cursor, limit + 1
        )
        totals = zip(sizes, accumulate(sizes.values()), strict=True)
        batch.actions.expect(action_id for action_id, total in totals if total <= room)
        for action_id, size in sizes.items():
            if found and size > room:
                return Page(found, found[-1].id)
            stored = batch.actions.get(action_id)
            action = stored and _judged(stored, batch.now)
            if action and _matches(action, actor, state, wanted.waiting_for_me, batch.now):
                if len(found) == limit:
                    return Page(found, found[-1].id)
                found.append(action)
                room -= size
        if len(sizes) <= limit:
            return Page(found, None)
        cursor = min(sizes)


def events(
    batch: Batch, actor: Actor, run_id: str, action_id: str | None, limit: int, cursor: str | None
) -> Page[EventView]:
    _check(cursor, r"[0-9]{1,18}")
    found = searches.run_events(batch, actor, run_id, action_id, int(cursor or 0), limit + 1)
    return Page(found[:limit], str(found[limit - 1].seq) if len(found) > limit else None)


def _judged(action: Action, now: datetime) -> Action:
    """One that a worker has claimed is not yet called expired, for its intent may be committing."""
    is_claimed = action.lease_until is not None and now < action.lease_until
    return action if is_claimed else as_of(action, now)


def _matches(
    action: Action, actor: Actor, state: State | None, waiting_for_me: bool, now: datetime
) -> bool:
    if not may_see(actor, action) or state not in (None, action.state):
        return False
    return not waiting_for_me or "approve" in open_to(actor, action, now)


def _check(cursor: str | None, pattern: str) -> None:
    if cursor is not None and not re.fullmatch(pattern, cursor):
        raise InvalidInput.at("cursor", "pass the `next` of the previous page, unchanged")
