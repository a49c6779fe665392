"""The inbox's pages and forms. Each asks the gateway, and shows its answer or its refusal."""

import re
from typing import Any

from fastapi import APIRouter, Response

from draftgate.canonical import encode
from draftgate.errors import InvalidInput, NotFound, Problem, Unauthenticated
from draftgate.gateway.listing import MOST_ACTIONS, MOST_EVENTS
from draftgate.states import State
from draftgate.views import ActionView, EventView, Page
from draftgate.web.pages import InboxRoute, advised, page, redirect
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute, include_in_schema=False)

READ = ["GET", "HEAD"]
PAGE_SIZE = 25
RECENT = 10
LARGE_ACTION = 500_000  # bytes
OUTCOME_WAIT = 2.0  # seconds; after that the page says that it is running, and refreshes

_RECENT_PAGES = (PAGE_SIZE, *[MOST_ACTIONS] * 3)
_LISTS: dict[str, dict[str, Any]] = {
    "waiting": {"waiting_for_me": True},
    "attention": {"state": State.UNKNOWN},
    "history": {},
}


# Signing in and out


@router.api_route("/signin/{link}", methods=READ)
async def offer_sign_in(visit: Visit, link: str) -> Response:
    """Only a button, because mail scanners open every link."""
    try:
        invited = await visit.gateway.tokens.authenticate(link, "link")
    except Unauthenticated as problem:
        return await page(visit, "spent_link", problem.status)
    return await page(visit, "sign_in", invited=invited)


@router.post("/signin/{link}")
async def sign_in(visit: Visit, link: str) -> Response:
    response = redirect(visit, "/")
    try:
        await visit.start_session(link, response)
    except Unauthenticated as problem:
        return await page(visit, "spent_link", problem.status)
    return response


@router.post("/signout")
async def sign_out(visit: Visit) -> Response:
    response = redirect(visit, "/")
    if visit.person:
        visit.check_form_token()
    await visit.end_session(response)
    return response


# Lists


@router.api_route("/", methods=READ)
async def queue(visit: Visit) -> Response:
    waiting, attention = await _list(visit, "waiting"), await _in_doubt(visit)
    listed = {action.id for action in waiting.items + attention[:PAGE_SIZE]}
    return await page(
        visit,
        "queue",
        waiting=waiting,
        attention=attention[:PAGE_SIZE],
        has_more_attention=len(attention) > PAGE_SIZE,
        recent=await _recent(visit, listed),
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


# One action


@router.api_route("/actions/{id}", methods=READ)
async def show(visit: Visit, id: str) -> Response:
    action = await visit.gateway.get(visit.caller, id)
    response = await _action_page(visit, action)
    # Where the page has a form, a refresh would wipe a half-typed note.
    if not action.can and (_is_running(action) or action.next_check_at):
        response.headers["Refresh"] = "2" if action.in_progress else "10"
    return response


@router.post("/actions/{id}")
async def act(visit: Visit, id: str) -> Response:
    gateway, caller = visit.gateway, visit.caller
    try:
        visit.check_form_token()
        action = await _submit(visit, id)
    except Problem as refusal:
        return await _action_page(visit, await gateway.get(caller, id), refusal)
    if _is_running(action):
        wait = min(OUTCOME_WAIT, gateway.config.limits.wait.total_seconds())
        await gateway.get(caller, action.id, wait=wait)
    return redirect(visit, f"/actions/{action.id}")


async def _submit(visit: Visit, id: str) -> ActionView:
    gateway, caller, note = visit.gateway, visit.caller, visit.note
    match visit.fields.get("verb"):
        case "approve":
            digest = visit.fields.get("digest", "")
            return await gateway.approve(caller, id, digest=digest, note=note)
        case "reject":
            return await gateway.reject(caller, id, note=note)
        case "cancel":
            return await gateway.cancel(caller, id, note=note)
        case "retry":
            return await gateway.retry(caller, id, note=note)
        case "reopen":
            return await gateway.reopen(caller, id, note=note)
        case "undo":
            return await gateway.undo(caller, id, note=note)
        case "happened" | "did_not_happen" as outcome:
            seen = visit.fields.get("attempt", "")
            attempt = int(seen) if re.fullmatch("[0-9]{1,9}", seen) else None
            return await gateway.resolve(caller, id, outcome=outcome, note=note, attempt=attempt)
    raise InvalidInput("The form did not say what to do. Use one of the buttons.")


async def _action_page(
    visit: Visit, action: ActionView, refusal: Problem | None = None
) -> Response:
    status = refusal.status if refusal else 200
    events = await _events(visit, action)
    original = action.input if action.undoes else None
    is_large = len(encode([action.params, action.changes, action.result, original])) > LARGE_ACTION
    response = await page(
        visit, "action", status, is_large=is_large, action=action, events=events, refusal=refusal
    )
    return advised(response, refusal)


async def _events(visit: Visit, action: ActionView) -> list[EventView]:
    events: list[EventView] = []
    cursor = None
    while True:
        part = await visit.gateway.events(
            visit.caller, action.run_id, action_id=action.id, limit=MOST_EVENTS, cursor=cursor
        )
        events += part.items
        if (cursor := part.next) is None:
            return events


def _is_running(action: ActionView) -> bool:
    return action.in_progress and action.state is not State.PENDING
