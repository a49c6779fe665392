"""Three rejections for one tool and scope in a run answer every variation of the request too."""

from collections.abc import Sequence

from draftgate.canonical import fold
from draftgate.core.action import Action
from draftgate.core.commands import Echo
from draftgate.store.batch import Batch
from draftgate.store.key import Key

STRIKES = 3
PREFIX = "strike_"  # of their pointers


def last_strikes(
    key: Key, tenant: str, requester: str, run_id: str, tool: str, scope: Sequence[str]
) -> list[str]:
    """For each scope, the pointer that is set once it has had them all. No scope counts as one."""
    who = (tenant, fold(requester), run_id, tool)
    return [PREFIX + key.tag("strike", *who, one) for one in scope or [""]]


def echo_of_strikes(batch: Batch, pointers: Sequence[str]) -> Echo | None:
    if last := next(filter(None, map(batch.calls.get, pointers)), None):
        return Echo(
            f"People have rejected {STRIKES} requests like this one in this run, lately {last}, "
            "so variations are denied too."
        )
    return None


def recount(batch: Batch, action: Action) -> None:
    """It has just been rejected, or reopened."""
    terms = action.terms
    lasts = last_strikes(
        batch.key, batch.tenant, terms.requester, terms.run_id, terms.tool, terms.scope
    )
    batch.calls.expect(pointer for last in lasts for pointer in _row(last))
    for last in lasts:
        _set(batch, last, action.id, counts=not action.reopened)


def remove(batch: Batch, pointer: str, action_id: str) -> None:
    """For an erased action, whose scope is no longer known."""
    _set(batch, pointer.partition(" ")[0], action_id, counts=False)


def _set(batch: Batch, last: str, action_id: str, counts: bool) -> None:
    row = _row(last)
    others = [one for one in map(batch.calls.get, row) if one and one != action_id]
    strikes = [*others, action_id] if counts else others
    for place, pointer in enumerate(row):
        batch.calls.put(pointer, strikes[place] if place < len(strikes) else None)


def _row(last: str) -> list[str]:
    return [*(f"{last} {n}" for n in range(1, STRIKES)), last]
