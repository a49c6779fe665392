"""The files that an auditor takes away, from the insight page."""

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from draftgate.bodies import saved_as
from draftgate.errors import InvalidInput, NotFound
from draftgate.languages import N_
from draftgate.web.pages import InboxRoute, page
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)


@router.get("/downloads/receipts")
async def download_bundle(visit: Visit, about: str = "") -> Response:
    try:
        file = await visit.gateway.receipts(visit.caller, about)
    except NotFound:  # which a page would word as a wrong address
        why = N_("No action names that as a whole word. Search the history for a part of it.")
        response = await page(visit, "problem", InvalidInput(why))
        response.status_code = NotFound.status
        return response
    return Response(file, headers=saved_as("receipts.json"))


@router.get("/downloads/export")
async def download_export(visit: Visit, format: str = "jsonl") -> Response:
    parts = await visit.gateway.export(visit.caller, format)
    return StreamingResponse(parts, headers=saved_as(f"log.{format}"))
