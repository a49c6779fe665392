"""Pages of actions and events, as one caller may see them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate, chain
from typing import Any

from draftgate.audit.events import event_of
from draftgate.config import MIB
from draftgate.core.access import may_see
from draftgate.core.action import Action
from draftgate.core.calls import never_ran
from draftgate.core.people import Actor
from draftgate.core.transitions import as_of, open_to
from draftgate.gateway import intake
from draftgate.gateway.presenting import action_view
from draftgate.states import State
from draftgate.store import finding, searches
from draftgate.store.batch import Batch
from draftgate.store.finding import Filter
from draftgate.views import ActionView, EventView, Page, Related

MOST_ACTIONS = 200
MOST_EVENTS = 1000
_RECENT = 5000  # of the tenant's actions, among which duplicates and rejections are sought
_MOST_BYTES = 16 * MIB  # of stored records in one page, which then ends early
_MOST_PASSED_OVER = 2000  # by a search, whose page then ends early too
_FEW, _MOST_LOCKS = 5, 8


def actions(
    batch: Batch, actor: Actor, wanted: Filter, limit: int, cursor: str | None
) -> Page[Action]:
    intake.cursor(cursor, intake.ACTION_ID)
    if (wanted.waiting_for_me or wanted.may_break_glass) and not wanted.state:
        wanted = replace(wanted, state=State.PENDING)
    found: list[Action] = []
    room, passed_over = _MOST_BYTES, 0
    while True:
        # Once some were not wanted, more are likely not to be.
        asked = MOST_ACTIONS if passed_over > limit else limit + 1
        sizes, cursor = finding.newest(batch, actor, wanted, cursor, asked)
        totals = zip(sizes, accumulate(sizes.values()), strict=True)
        batch.actions.expect(action_id for action_id, total in totals if total <= room)
        for action_id, size in sizes.items():
            if found and size > room:
                return Page(found, found[-1].id)
            stored = batch.actions.get(action_id)
            action = stored and as_listed(stored, batch.now)
            if action and _matches(action, actor, wanted, batch.now):
                if len(found) == limit:
                    return Page(found, found[-1].id)
                found.append(action)
                room -= size
            elif wanted.words and (passed_over >= _MOST_PASSED_OVER or size > room):
                return Page(found, action_id)
            else:
                passed_over += 1
                room -= size if wanted.words else 0
        if len(sizes) < asked:
            return Page(found, cursor)


def related(batch: Batch, actor: Actor, action: Action, with_similar: bool) -> Related[Action]:
    """What bears on deciding it, of what this person may see."""
    terms, after = action.terms, finding.before_newest(batch, _RECENT)

    def newest(limit: int, **wanted: Any) -> list[Action]:
        page = actions(batch, actor, Filter(**wanted, after=after), limit + 1, None)
        return [one for one in page.items if one.id != action.id and not one.replaced_by]

    touching = newest(4 * _FEW, locks=terms.locks[:_MOST_LOCKS]) if terms.locks else []
    identical = [one for one in touching if one.terms.fingerprint == terms.fingerprint]
    duplicates = [one for one in identical if not never_ran(one, batch.now)]
    denied = newest(_FEW, tool=terms.tool, requester=terms.requester, state=State.DENIED)
    rejections = {one.id: one for one in (*touching, *denied) if one.rejection}
    alike = (*touching, *newest(2 * _FEW, tool=terms.tool)) if with_similar else ()
    others = {one.id: one for one in alike}
    listed = {one.id for one in duplicates} | rejections.keys()
    similar = [one for one in others.values() if one.id not in listed and not one.in_progress]
    return Related(duplicates[:_FEW], [*rejections.values()][:_FEW], similar[:_FEW])


def precedents(batch: Batch, actor: Actor, chosen: list[Action]) -> tuple[set[str], set[str]]:
    """The ids of those with a duplicate, and of those that touch what a rejected action did.

    `related` finds the same for one action, but would search three times for each.
    """
    writes = [one for one in chosen if one.terms.locks]
    after = finding.before_newest(batch, _RECENT)
    alike = Filter(locks=(*{one.terms.fingerprint for one in writes},), after=after)
    copies = defaultdict[str, set[str]](set)
    for one in chain(writes, _every(batch, actor, alike) if writes else ()):
        if not never_ran(one, batch.now):
            copies[one.terms.fingerprint].add(one.id)
    denied = _every(batch, actor, Filter(state=State.DENIED, after=after))
    rejected = {key for one in denied if one.rejection for key in _touched(one)}
    return (
        {one.id for one in writes if copies[one.terms.fingerprint] - {one.id}},
        {one.id for one in chosen if not one.rejection and rejected & _touched(one)},
    )


def events(
    batch: Batch, actor: Actor, run_id: str, action_id: str | None, limit: int, cursor: str | None
) -> Page[EventView]:
    after = int(intake.cursor(cursor, intake.SEQ) or 0)
    found = searches.run_events(batch, actor, run_id, action_id, after, limit + 1)
    shown = [event_of(batch, entry) for entry in found[:limit]]
    return Page(shown, str(shown[-1].seq) if len(found) > limit else None)


def as_listed(action: Action, now: datetime) -> Action:
    """One that a worker has claimed is not yet called expired, for its intent may be committing."""
    is_claimed = action.lease_until is not None and now < action.lease_until
    return action if is_claimed else as_of(action, now)


def _touched(action: Action) -> set[str]:
    return {action.terms.fingerprint, *action.terms.locks}


def _every(batch: Batch, actor: Actor, wanted: Filter) -> Iterator[Action]:
    cursor = None
    while True:
        page = actions(batch, actor, wanted, MOST_ACTIONS, cursor)
        yield from page.items
        if (cursor := page.next) is None:
            return


def _matches(action: Action, actor: Actor, wanted: Filter, now: datetime) -> bool:
    if not may_see(actor, action) or wanted.state not in (None, action.state):
        return False
    if wanted.risk not in (None, action.terms.risk):
        return False
    if wanted.words and not _shows(action_view(action, actor, now, ""), wanted.words):
        return False
    if wanted.may_break_glass and "break_glass" not in open_to(actor, action, now):
        return False
    return not wanted.waiting_for_me or "approve" in open_to(actor, action, now)


def _shows(view: ActionView, words: Sequence[str]) -> bool:
    """Only in the view, or a search would tell what is masked."""
    named = (view.id, view.tool, view.requester, view.agent, view.run_id)
    text = "\n".join(_texts([*named, view.summary, view.scope, view.sends_to, view.params])).lower()
    return all(word in text for word in words)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
    elif value is not None:
        yield str(value)
