"""What each list of actions holds, and the counts beside the tabs."""

import asyncio
from typing import Any, NamedTuple

from draftgate.gateway.methods.several import MOST_AT_ONCE
from draftgate.languages import N_
from draftgate.states import State
from draftgate.views import ActionView, Page
from draftgate.web.visits import Visit

PAGE_SIZE = MOST_AT_ONCE


class Listing(NamedTuple):
    title: str
    tab: str
    wanted: dict[str, Any]


LISTS = {
    "waiting": Listing(N_("Waiting for you"), "waiting", {"waiting_for_me": True}),
    "glass": Listing(N_("You can break the glass"), "waiting", {"may_break_glass": True}),
    "reviews": Listing(N_("Break-glass to review"), "attention", {"under_review": True}),
    "unknown": Listing(N_("Outcome unknown"), "attention", {"state": State.UNKNOWN}),
    "approved": Listing(N_("Approved, not started"), "attention", {"state": State.APPROVED}),
    "mine": Listing(N_("My requests"), "mine", {}),
    "history": Listing(N_("History"), "history", {}),
}
COUNTED = ("waiting", "reviews", "unknown")


async def find(visit: Visit, name: str, filters: dict[str, str], cursor: str) -> Page[ActionView]:
    wanted: dict[str, Any] = filters | LISTS[name].wanted
    wanted["without_routine_reads"] = not wanted.pop("reads", "") and not LISTS[name].wanted
    if name == "mine":
        wanted["requester"] = visit.caller.name
    return await visit.gateway.actions(
        visit.caller, limit=PAGE_SIZE, cursor=cursor or None, **wanted
    )


async def first_pages(visit: Visit, *names: str) -> dict[str, Page[ActionView]]:
    pages = await asyncio.gather(*(find(visit, name, {}, "") for name in names))
    return dict(zip(names, pages, strict=True))


def counts(found: dict[str, Page[ActionView]]) -> dict[str, str]:
    """By tab, from the first pages of `COUNTED`."""
    return {
        "waiting": _count(found["waiting"]),
        "attention": _count(found["reviews"], found["unknown"]),
    }


def _count(*pages: Page[ActionView]) -> str:
    total = sum(len(one.items) for one in pages)
    return f"{total or ''}{'+' if any(one.next for one in pages) else ''}"
