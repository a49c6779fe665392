"""Pages of actions and events, as one caller may see them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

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


@dataclass(frozen=True, slots=True)
class Filter:
    state: State | None
    tool: str | None
    run_id: str | None
    waiting_for_me: bool


def actions(
    batch: Batch, actor: Actor, wanted: Filter, limit: int, cursor: str | None
) -> Page[Action]:
    _check(cursor, ACTION_ID.pattern)
    found: list[Action] = []
    for action in _matching(batch, actor, wanted, limit + 1, cursor):
        if len(found) == limit:
            return Page(found, found[-1].id)
        found.append(action)
    return Page(found, None)


def events(
    batch: Batch, actor: Actor, run_id: str, limit: int, cursor: str | None
) -> Page[EventView]:
    _check(cursor, r"[0-9]{1,18}")
    found = searches.run_events(batch, actor, run_id, int(cursor or 0), limit + 1)
    return Page(found[:limit], str(found[limit - 1].seq) if len(found) > limit else None)


def _matching(
    batch: Batch, actor: Actor, wanted: Filter, chunk: int, before: str | None
) -> Iterator[Action]:
    state = wanted.state or (State.PENDING if wanted.waiting_for_me else None)
    while True:
        ids = searches.newest(batch, actor, state, wanted.tool, wanted.run_id, before, chunk)
        batch.actions.expect(ids)
        for stored in filter(None, map(batch.actions.get, ids)):
            action = as_of(stored, batch.now)
            if not may_see(actor, action) or state not in (None, action.state):
                continue
            if not wanted.waiting_for_me or "approve" in open_to(actor, action, batch.now):
                yield action
        if len(ids) < chunk:
            return
        before = ids[-1]


def _check(cursor: str | None, pattern: str) -> None:
    if cursor is not None and not re.fullmatch(pattern, cursor):
        raise InvalidInput.at("cursor", "pass the `next` of the previous page, unchanged")
