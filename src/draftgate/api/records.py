"""The routes that tell what has happened: events, receipts, exports and notices that failed."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from draftgate.api.requests import ApiRequest
from draftgate.api.shapes import Cursor, Limit, new_router
from draftgate.bodies import saved_as
from draftgate.views import EventView, FailedNoticeView, Page

router = new_router()


@router.get("/runs/{run_id:path}/events")
async def list_events(
    request: ApiRequest,
    run_id: str,
    action_id: Annotated[str | None, Query(description="Only this action's events.")] = None,
    limit: Limit = 200,
    cursor: Cursor = None,
) -> Page[EventView]:
    """The events of the run's actions that the caller may see, oldest first."""
    return await request.gateway.events(
        request.caller, run_id, action_id=action_id or None, limit=limit, cursor=cursor or None
    )


@router.get("/events")
async def feed(
    request: ApiRequest,
    limit: Limit = 200,
    cursor: Cursor = None,
    wait: Annotated[float, Query(description="Seconds to hold an empty answer.")] = 0,
) -> Page[EventView]:
    """The tenant's sealed events, oldest first, for a collector, an auditor or an admin."""
    return await request.gateway.feed(request.caller, cursor=cursor or None, limit=limit, wait=wait)


@router.get("/actions/{id}/receipt")
async def get_receipt(request: ApiRequest, id: str) -> Response:
    """For a person, the action's receipt: a file that `draftgate receipt verify` checks offline."""
    file = await request.gateway.receipt(request.caller, id)
    return Response(file, headers=saved_as(f"{id}.receipt.json"))


@router.get("/receipts")
async def get_bundle(
    request: ApiRequest,
    about: Annotated[str, Query(description="A whole word, such as an order number.")],
) -> Response:
    """For an auditor or an admin, one file with the receipt of every action that names it."""
    file = await request.gateway.receipts(request.caller, about)
    return Response(file, headers=saved_as("receipts.json"))


@router.get("/export", responses={200: {"content": {"application/jsonl": {}, "text/csv": {}}}})
async def get_export(
    request: ApiRequest,
    format: Annotated[
        str,
        Query(
            description="Events with their proofs, or one row for each action.",
            json_schema_extra={"enum": ["jsonl", "csv"]},
        ),
    ] = "jsonl",
) -> Response:
    """For an auditor or an admin, the whole log, as `draftgate audit export` writes it."""
    parts = await request.gateway.export(request.caller, format)
    return StreamingResponse(parts, headers=saved_as(f"log.{format}"))


@router.get("/notices/failed")
async def list_failed_notices(request: ApiRequest, limit: Limit = 100) -> Page[FailedNoticeView]:
    """For an admin, the tenant's latest notices that are being tried again or were given up."""
    return Page(await request.gateway.failed_notices(request.caller, limit=limit), None)
