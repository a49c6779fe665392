"""The lists of actions."""

from typing import Any

from fastapi import APIRouter, Response

from draftgate.errors import NotFound
from draftgate.gateway.listing import MOST_ACTIONS
from draftgate.states import State
from draftgate.views import ActionView, Page
from draftgate.web.pages import READ, InboxRoute, page
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

PAGE_SIZE = 25
RECENT = 10

_RECENT_PAGES = (PAGE_SIZE, *[MOST_ACTIONS] * 3)
_LISTS: dict[str, dict[str, Any]] = {
    "waiting": {"waiting_for_me": True},
    "attention": {"state": State.UNKNOWN},
    "reviews": {"under_review": True},
    "approved": {"state": State.APPROVED},
    "history": {},
}


@router.api_route("/", methods=READ)
async def queue(visit: Visit) -> Response:
    waiting, attention = await _list(visit, "waiting"), await _in_doubt(visit)
    reviews, approved = await _list(visit, "reviews"), await _list(visit, "approved")
    shown = waiting.items + attention[:PAGE_SIZE] + reviews.items + approved.items
    return await page(
        visit,
        "queue",
        waiting=waiting,
        reviews=reviews,
        approved=approved,
        attention=attention[:PAGE_SIZE],
        has_more_attention=len(attention) > PAGE_SIZE,
        recent=await _recent(visit, {action.id for action in shown}),
    )


@router.api_route("/lists/{name}", methods=READ)
async def whole_list(visit: Visit, name: str, cursor: str = "") -> Response:
    if name not in _LISTS:
        raise NotFound
    return await page(visit, "list", which=name, actions=await _list(visit, name, cursor))


async def _in_doubt(visit: Visit) -> list[ActionView]:
    """First what this person can resolve and, of that, what the gateway has given up on."""
    found: list[ActionView] = []
    cursor = None
    while True:  # a page of large actions ends early
        part = await visit.gateway.actions(
            visit.caller, state=State.UNKNOWN, limit=MOST_ACTIONS, cursor=cursor
        )
        found += part.items
        if len(found) > PAGE_SIZE or (cursor := part.next) is None:
            return sorted(
                found, key=lambda one: ("resolve" not in one.can, bool(one.next_check_at))
            )


async def _recent(visit: Visit, listed: set[str]) -> list[ActionView]:
    """Leaves out the reads that asked nobody, of which an agent makes dozens for each write."""
    recent: list[ActionView] = []
    cursor = None
    for limit in _RECENT_PAGES:
        part = await visit.gateway.actions(visit.caller, limit=limit, cursor=cursor)
        others = (action for action in part.items if action.id not in listed)
        recent += (action for action in others if action.effect != "read" or action.required)
        if len(recent) >= RECENT or (cursor := part.next) is None:
            break
    return recent[:RECENT]


async def _list(visit: Visit, name: str, cursor: str = "") -> Page[ActionView]:
    return await visit.gateway.actions(
        visit.caller, limit=PAGE_SIZE, cursor=cursor or None, **_LISTS[name]
    )
