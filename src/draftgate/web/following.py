"""What an action's page follows besides the action: its neighbours, and its progress."""

from contextlib import suppress
from datetime import datetime
from hashlib import sha256

from draftgate.errors import InvalidInput, NotFound
from draftgate.states import OPEN, State
from draftgate.views import ActionView, Related
from draftgate.web import action_wording
from draftgate.web.visits import Visit

_QUICKLY, _SLOWLY = 2, 10  # seconds
_UNSETTLED = (*OPEN, State.UNKNOWN, State.FAILED)


async def next_waiting(visit: Visit, action: ActionView) -> ActionView | None:
    """The first other action in this person's queue."""
    waiting = await visit.gateway.actions(visit.caller, waiting_for_me=True, limit=2)
    return next((one for one in waiting.items if one.id != action.id), None)


async def previous(visit: Visit) -> ActionView | None:
    """The action that was decided on the way here. A link can name one, but not say its fate."""
    if after := visit.query_params.get("after"):
        with suppress(NotFound, InvalidInput):
            action = await visit.gateway.get(visit.caller, after)
            return action if any(one.by == visit.caller.name for one in action.approvals) else None
    return None


async def related(visit: Visit, action: ActionView, similar: bool = True) -> Related[ActionView]:
    """Only while it can still be stopped. Later, a newer action would pass for its precedent."""
    if action.state not in OPEN:
        return Related([], [], [])
    return await visit.gateway.related(visit.caller, action.id, similar=similar)


def is_running(action: ActionView, now: datetime) -> bool:
    is_held = action_wording.hold(action, now) is not None
    return action.in_progress and action.state is not State.PENDING and not is_held


def progress(
    visit: Visit, action: ActionView, last: ActionView | None, others: Related[ActionView]
) -> dict[str, str | int]:
    """For `action.js`: it fetches the page when `version` changes, and asks again after `wait`."""
    now, shown = visit.gateway.clock(), [action, last] if last else [action]
    facts = [
        [
            (action_wording.status(one, visit.caller.name, now), one.can, one.must_reveal),
            (len(one.approvals), len(one.notes), one.attempt, one.next_check_at, one.undo_id),
            one.outdated,
        ]
        for one in shown
    ]
    warnings = [(one.id, one.state) for one in (*others.duplicates, *others.rejections)]
    may_change = any(one.state in _UNSETTLED or one.next_check_at for one in shown)
    return {
        "version": sha256(repr((facts, warnings)).encode()).hexdigest()[:16],
        "clock": action_wording.clock(action, now),
        "wait": _QUICKLY if any(is_running(one, now) for one in shown) else _SLOWLY * may_change,
    }
