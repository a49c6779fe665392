"""The route for log collectors."""

from typing import Annotated

from fastapi import Query

from draftgate.api.requests import ApiRequest
from draftgate.api.shapes import new_router
from draftgate.views import EventView, Page

router = new_router()


@router.get("/events")
async def feed(
    request: ApiRequest,
    cursor: str | None = None,
    limit: int = 200,
    wait: Annotated[float, Query(description="Seconds to hold an empty answer.")] = 0,
) -> Page[EventView]:
    """The tenant's sealed events, oldest first. For collectors, auditors and admins."""
    return await request.gateway.feed(request.caller, cursor=cursor or None, limit=limit, wait=wait)
