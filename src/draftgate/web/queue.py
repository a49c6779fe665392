"""The lists of actions: what waits, what needs attention, a person's own requests, and history."""

import asyncio
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from draftgate.errors import NotFound, Problem
from draftgate.gateway.several import MOST_AT_ONCE
from draftgate.languages import N_
from draftgate.states import State
from draftgate.views import ActionView, Page
from draftgate.web.pages import READ, InboxRoute, page
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

PAGE_SIZE = MOST_AT_ONCE
_GLIMPSE = 3  # of a list that stands above what waits, which it must not push out of sight
_FILTERS = ("search", "risk", "state", "tool", "requester", "reads")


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
_COUNTED = ("waiting", "reviews", "unknown")


class Section(NamedTuple):
    name: str
    actions: list[ActionView]
    more: str | None
    """The path of the page that goes on."""


@router.api_route("/", methods=READ)
async def home(visit: Visit) -> Response:
    found = await _first_pages(visit, *_COUNTED, "glass", "approved")
    # One that they can approve needs no broken glass.
    found["glass"].items[:] = (one for one in found["glass"].items if "approve" not in one.can)
    sections = [
        _section(name, found[name], PAGE_SIZE if name == "waiting" else _GLIMPSE)
        for name in ("reviews", "unknown", "waiting", "glass", "approved")
        if found[name].items or name == "waiting"
    ]
    return await _page(visit, "waiting", N_("Inbox"), sections, found, target="waiting")


@router.api_route("/lists/attention", methods=READ)
async def attention(visit: Visit) -> Response:
    found = await _first_pages(visit, *_COUNTED, "approved")
    names = ("reviews", "unknown", "approved")
    sections = [_section(name, found[name], PAGE_SIZE) for name in names if found[name].items]
    return await _page(visit, "attention", N_("Needs attention"), sections, found)


@router.api_route("/lists/{name}", methods=READ)
async def one_list(visit: Visit, name: str, cursor: str = "") -> Response:
    if name not in LISTS:
        raise NotFound
    given = {key: visit.query_params.get(key, "").strip() for key in _FILTERS}
    filters = {key: value for key, value in given.items() if value}
    counted, refusal = await _first_pages(visit, *_COUNTED), None
    try:
        found = await _find(visit, name, filters, cursor)
    except Problem as problem:
        found, refusal = Page([], None), problem
    more = found.next and _path(name, **filters, cursor=found.next)
    return await _page(
        visit,
        LISTS[name].tab,
        LISTS[name].title,
        [Section(name, found.items, more)],
        counted,
        refusal,
        target=name,
        filters=filters,
        newest=_path(name, **filters) if cursor else None,
    )


async def _find(visit: Visit, name: str, filters: dict[str, str], cursor: str) -> Page[ActionView]:
    wanted: dict[str, Any] = filters | LISTS[name].wanted
    wanted["without_routine_reads"] = not wanted.pop("reads", "") and not LISTS[name].wanted
    if name == "mine":
        wanted["requester"] = visit.caller.name
    return await visit.gateway.actions(
        visit.caller, limit=PAGE_SIZE, cursor=cursor or None, **wanted
    )


async def _first_pages(visit: Visit, *names: str) -> dict[str, Page[ActionView]]:
    pages = await asyncio.gather(*(_find(visit, name, {}, "") for name in names))
    return dict(zip(names, pages, strict=True))


def _section(name: str, found: Page[ActionView], most: int) -> Section:
    actions = found.items
    if name == "unknown":  # first what this person must settle, as the gateway has given up
        actions = sorted(
            actions, key=lambda one: ("resolve" not in one.can, bool(one.next_check_at))
        )
    if len(actions) > most:
        return Section(name, actions[:most], _path(name))
    return Section(name, actions, found.next and _path(name, cursor=found.next))


def _path(name: str, **query: str) -> str:
    return f"/lists/{name}?{urlencode(query)}".removesuffix("?")


def _count(*pages: Page[ActionView]) -> str:
    total = sum(len(one.items) for one in pages)
    return f"{total or ''}{'+' if any(one.next for one in pages) else ''}"


async def _page(
    visit: Visit,
    tab: str,
    title: str,
    sections: list[Section],
    counted: dict[str, Page[ActionView]],
    refusal: Problem | None = None,
    *,
    target: str | None = None,
    filters: dict[str, str] | None = None,
    newest: str | None = None,
) -> Response:
    """`target` is the list that its search form looks in."""
    return await page(
        visit,
        "queue",
        refusal,
        tab=tab,
        title=title,
        sections=sections,
        lists=LISTS,
        counts={
            "waiting": _count(counted["waiting"]),
            "attention": _count(counted["reviews"], counted["unknown"]),
        },
        target=target,
        filters=filters or {},
        newest=newest,
        tools=[tool.name for tool in await visit.gateway.tools(visit.caller)],
    )
