"""The page on which admins pause and resume writes, and anyone sees what is paused."""

from fastapi import APIRouter, Response

from draftgate.errors import InvalidInput, Problem
from draftgate.web.pages import NO_VERB, READ, InboxRoute, page, redirect
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)


@router.api_route("/pauses", methods=READ)
async def show_pauses(visit: Visit) -> Response:
    return await _page(visit)


@router.post("/pauses")
async def switch(visit: Visit) -> Response:
    gateway, caller = visit.gateway, visit.caller
    tool, agent = visit.fields.get("tool") or None, visit.fields.get("agent", "").strip() or None
    try:
        visit.check_form_token()
        match visit.fields.get("verb"):
            case "pause":
                await gateway.pause(caller, tool=tool, agent=agent, note=visit.note)
            case "resume":
                await gateway.resume(caller, tool=tool, agent=agent)
            case _:
                raise InvalidInput(NO_VERB)
    except Problem as refusal:
        return await _page(visit, refusal)
    return redirect(visit, "/pauses")


async def _page(visit: Visit, refusal: Problem | None = None) -> Response:
    tools = [one.name for one in await visit.gateway.tools(visit.caller) if one.effect != "read"]
    return await page(visit, "pauses", refusal, tools=tools)
