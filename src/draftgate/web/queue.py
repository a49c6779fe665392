"""The lists of actions: what waits, what needs attention, a person's own requests, and history."""

from typing import NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from draftgate.errors import NotFound, Problem
from draftgate.languages import N_
from draftgate.views import ActionView, Page
from draftgate.web.action_wording import STATES
from draftgate.web.lists import COUNTED, LISTS, PAGE_SIZE, counts, find, first_pages
from draftgate.web.pages import READ, InboxRoute, page
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

_GLIMPSE = 3  # of a list that stands above what waits, which it must not push out of sight
_FILTERS = ("search", "risk", "state", "tool", "requester", "reads")


class Section(NamedTuple):
    name: str
    actions: list[ActionView]
    more: str | None
    """The path of the page that goes on."""


@router.api_route("/", methods=READ)
async def home(visit: Visit) -> Response:
    found = await first_pages(visit, *COUNTED, "glass", "approved")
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
    found = await first_pages(visit, *COUNTED, "approved")
    names = ("reviews", "unknown", "approved")
    sections = [_section(name, found[name], PAGE_SIZE) for name in names if found[name].items]
    return await _page(visit, "attention", N_("Needs attention"), sections, found)


@router.api_route("/lists/{name}", methods=READ)
async def one_list(visit: Visit, name: str, cursor: str = "") -> Response:
    if name not in LISTS:
        raise NotFound
    given = {key: visit.query_params.get(key, "").strip() for key in _FILTERS}
    filters = {key: value for key, value in given.items() if value}
    counted, refusal = await first_pages(visit, *COUNTED), None
    try:
        found = await find(visit, name, filters, cursor)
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
        states=[(state, notice.title) for state, notice in STATES.items()],
        counts=counts(counted),
        target=target,
        filters=filters or {},
        newest=newest,
        tools=[tool.name for tool in await visit.gateway.tools(visit.caller)],
    )
