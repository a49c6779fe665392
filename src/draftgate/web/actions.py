"""An action's page, and the forms that decide it."""

from contextlib import suppress
from typing import Any, NamedTuple

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from draftgate.bodies import saved_as
from draftgate.canonical import JsonObject, size
from draftgate.core.amendments import changed_between
from draftgate.errors import InvalidInput, NotFound, Problem
from draftgate.gateway.listing import MOST_EVENTS
from draftgate.states import Code
from draftgate.views import ActionView, EventView
from draftgate.web import following
from draftgate.web.pages import NO_VERB, READ, InboxRoute, page, redirect
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

LARGE_ACTION = 500_000  # bytes
OUTCOME_WAIT = 2.0  # seconds; after that the page says that it is running


class Edits(NamedTuple):
    """What people changed, in the shape of a draft's changes."""

    by: list[str]
    changes: list[JsonObject]
    is_later: bool = False
    """Whether they led away from this action, rather than to it."""


@router.api_route("/actions/{id}", methods=READ)
async def show(visit: Visit, id: str) -> Response:
    return await action_page(visit, await visit.gateway.get(visit.caller, id))


@router.get("/actions/{id}/progress")
async def show_progress(visit: Visit, id: str) -> Response:
    """Cheap to ask often, where the page may hold megabytes of diff."""
    action = await visit.gateway.get(visit.caller, id)
    last = await following.previous(visit)
    warnings = await following.related(visit, action, similar=False)
    return JSONResponse(following.progress(visit, action, last, warnings))


@router.get("/actions/{id}/recheck")
async def recheck(visit: Visit, id: str) -> Response:
    """Apart from the page, which must not wait for a draft step."""
    has_changed = await visit.gateway.has_target_changed(visit.caller, id)
    return await page(visit, "action_outdated", outdated=has_changed and Code.STATE_CHANGED)


@router.get("/actions/{id}/receipt.json")
async def download_receipt(visit: Visit, id: str) -> Response:
    file = await visit.gateway.receipt(visit.caller, id)
    return Response(file, headers=saved_as(f"{id}.receipt.json"))


@router.post("/actions/{id}")
async def act(visit: Visit, id: str) -> Response:
    verb = visit.fields.get("verb")
    try:
        visit.check_form_token()
        if verb == "reveal":
            return await _revealed_page(visit, id, "action")
        action = await _submit(visit, id)
    except Problem as refusal:
        return await action_page(visit, await visit.gateway.get(visit.caller, id), refusal)
    goes_on = verb in ("approve", "reject") and "onward" in visit.fields
    return await to_outcome(visit, action, goes_on)


@router.api_route("/actions/{id}/break-glass", methods=READ)
async def offer_break_glass(visit: Visit, id: str) -> Response:
    action = await visit.gateway.get(visit.caller, id)
    if "break_glass" not in action.can:
        return redirect(visit, f"/actions/{action.id}")
    return await action_page(visit, action, template="break_glass")


@router.post("/actions/{id}/break-glass")
async def break_glass(visit: Visit, id: str) -> Response:
    gateway, caller = visit.gateway, visit.caller
    try:
        visit.check_form_token()
        if visit.fields.get("verb") == "reveal":
            return await _revealed_page(visit, id, "break_glass")
        action = await gateway.break_glass(
            caller, id, digest=visit.digest, reason=visit.note, passkey=visit.passkey
        )
    except Problem as refusal:
        action = await gateway.get(caller, id)
        return await action_page(visit, action, refusal, "break_glass")
    return await to_outcome(visit, action)


async def _submit(visit: Visit, id: str) -> ActionView:
    gateway, caller, note = visit.gateway, visit.caller, visit.note
    match visit.fields.get("verb"):
        case "approve":
            return await gateway.approve(
                caller, id, digest=visit.digest, note=note, passkey=visit.passkey
            )
        case "reject":
            return await gateway.reject(caller, id, note=note)
        case "withdraw":
            return await gateway.withdraw(caller, id, note=note)
        case "veto":
            return await gateway.veto(caller, id, note=note)
        case "cancel":
            return await gateway.cancel(caller, id, note=note)
        case "retry":
            return await gateway.retry(caller, id, note=note)
        case "reopen":
            return await gateway.reopen(caller, id, note=note)
        case "undo":
            return await gateway.undo(caller, id, note=note)
        case "mark_done":
            return await gateway.mark_done(caller, id, note=note)
        case "close_review":
            return await gateway.close_review(caller, id, note=note)
        case "happened" | "did_not_happen" as outcome:
            attempt = visit.number("attempt")
            return await gateway.resolve(
                caller, id, outcome=outcome, note=note, attempt=attempt, passkey=visit.passkey
            )
    raise InvalidInput(NO_VERB)


async def _revealed_page(visit: Visit, id: str, template: str) -> Response:
    """The answer to the POST itself, so that no address leads to the values."""
    action = await visit.gateway.reveal(visit.caller, id)
    return await action_page(visit, action, template=template, is_revealed=True)


async def to_outcome(visit: Visit, action: ActionView, goes_on: bool = False) -> Response:
    """After a moment's wait if it is running, go to its page or, if all went well, the next."""
    if following.is_running(action, visit.gateway.clock()):
        wait = min(OUTCOME_WAIT, visit.gateway.config.limits.wait.total_seconds())
        action = await visit.gateway.get(visit.caller, action.id, wait=wait)
    is_as_meant = action.code in (None, Code.APPROVAL_DENIED) and not action.erred
    if goes_on and is_as_meant and (waiting := await following.next_waiting(visit, action)):
        return redirect(visit, f"/actions/{waiting.id}?after={action.id}")
    return redirect(visit, f"/actions/{action.id}")


async def action_page(
    visit: Visit,
    action: ActionView,
    refusal: Problem | None = None,
    template: str = "action",
    is_revealed: bool = False,
    **context: Any,
) -> Response:
    """A page that shows the whole action, as any that can authorize it must."""
    if template == "break_glass" and "break_glass" not in action.can:
        template = "action"
    events, last = await _events(visit, action), await following.previous(visit)
    edits, related = await edits_in(visit, action, events), await following.related(visit, action)
    original = action.input if action.undoes else None
    shown = [action.params, action.changes, action.drift, action.result, original, edits]
    context.update(
        action=action,
        events=events,
        edits=edits,
        is_revealed=is_revealed,
        related=related,
        previous=last,
        has_next="approve" in action.can and bool(await following.next_waiting(visit, action)),
        progress=following.progress(visit, action, last, related),
    )
    return await page(visit, template, refusal, is_large=size(shown) > LARGE_ACTION, **context)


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


async def edits_in(visit: Visit, action: ActionView, events: list[EventView]) -> Edits:
    """The one step to its replacement or, if it has none, every step since the first request."""
    if action.replaced_by:
        editors = [one.actor for one in events if one.type == "amended" and one.actor]
        with suppress(NotFound):  # other rules may have put it to other people
            new = await visit.gateway.get(visit.caller, action.replaced_by)
            return Edits(editors, _changes(action.params or {}, new.params or {}), is_later=True)
    elif amendment := action.amendment:
        return Edits(amendment.by, _changes(amendment.before, amendment.after))
    return Edits([], [])


def _changes(before: JsonObject, after: JsonObject) -> list[JsonObject]:
    return [
        {"field": name, "before": before.get(name), "after": after.get(name)}
        | {"is_new": name not in before, "is_gone": name not in after}
        for name in changed_between(before, after)
    ]
