"""A run's story: a chapter for each action and each refused proposal, in the order they began."""

from collections.abc import Iterable
from itertools import accumulate

from draftgate.audit.events import event_of
from draftgate.config import MIB
from draftgate.core.access import may_see, sees_everything
from draftgate.core.people import AUDITOR, Actor, Principal
from draftgate.gateway import intake
from draftgate.gateway.listing import as_listed
from draftgate.gateway.presenting import action_view
from draftgate.store import reports
from draftgate.store.batch import ACTIVE, Batch
from draftgate.store.entries import Entry
from draftgate.views import Chapter, EventView, Step, Story

MOST_CHAPTERS = 200
_MOST_BYTES = 4 * MIB  # of stored records in one part, which then ends early

_OPERATOR = Principal("", "person", (AUDITOR,))
OPERATOR = Actor(_OPERATOR, _OPERATOR)
"""Whoever has the database and the key. They are shown what an auditor is."""


def story(
    batch: Batch, actor: Actor, run_id: str, limit: int, cursor: str | None, url: str
) -> Story:
    after = int(intake.cursor(cursor, intake.SEQ) or 0)
    found = reports.openings(batch, actor, run_id, after, limit + 1)
    fitting = sum(total <= _MOST_BYTES for total in accumulate(size for _, size in found[:limit]))
    openings = [entry for entry, _ in found[: max(fitting, 1)]]
    batch.actions.expect(one.action_id for one in openings if one.action_id)
    chapters = [*filter(None, (_chapter(batch, actor, one, url) for one in openings))]
    head = batch.heads.get(ACTIVE)
    return Story(
        run_id=run_id,
        chapters=chapters,
        policies=_policies(batch, chapters) if sees_everything(actor) else {},
        sealed=head.size if head else 0,
        sealed_at=head.sealed_at if head else None,
        previous=_previous(batch, actor, run_id, after, limit),
        next=str(openings[-1].seq) if len(found) > len(openings) else None,
    )


def _chapter(batch: Batch, actor: Actor, opening: Entry, url: str) -> Chapter | None:
    """The query went by columns that anyone with the database could edit, so this looks again."""
    sees_all = sees_everything(actor) and actor.tools is None
    if opening.action_id is None:
        event = event_of(batch, opening)
        is_theirs = event.data.get("requester") == actor.requester.name
        may_use = actor.may_use(event.data.get("tool") or "")
        is_shown = sees_all or (is_theirs and may_use and actor.agent in (None, event.actor))
        return Chapter(None, None, _steps([event])) if is_shown else None
    action = batch.actions.get(opening.action_id)
    if not (may_see(actor, action) if action else sees_all):
        return None
    view = action_view(as_listed(action, batch.now), actor, batch.now, url) if action else None
    events = (event_of(batch, one) for one in reports.of_action(batch, opening.action_id))
    return Chapter(opening.action_id, view, _steps(events))


def _steps(events: Iterable[EventView]) -> list[Step]:
    """An agent in a loop must not bury the rest: while nothing else happens, refusals fold."""
    steps: list[Step] = []
    refusals: dict[tuple[str, str | None, str | None], Step] = {}
    for event in events:
        kind = (event.type, event.actor, event.data.get("code"))
        if step := refusals.get(kind):
            step.times, step.last = step.times + 1, event
            continue
        steps.append(Step(event))
        if event.type.endswith(("_refused", "_applied")):
            refusals[kind] = steps[-1]
        else:
            refusals.clear()
    return steps


def _policies(batch: Batch, chapters: list[Chapter]) -> dict[str, str]:
    versions = dict.fromkeys(one.action.policy_version for one in chapters if one.action)
    batch.policies.expect(versions)
    return {version: text for version in versions if (text := batch.policies.get(version))}


def _previous(batch: Batch, actor: Actor, run_id: str, after: int, limit: int) -> str | None:
    earlier = reports.earlier_openings(batch, actor, run_id, after, limit + 1) if after else []
    if not earlier:
        return None
    return str(earlier[limit].seq) if len(earlier) > limit else "0"
