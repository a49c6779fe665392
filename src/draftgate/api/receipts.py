"""The route that gives an action's receipt."""

from fastapi import Response

from draftgate.api.requests import ApiRequest
from draftgate.api.shapes import new_router

router = new_router()


@router.get("/actions/{id}/receipt")
async def get_receipt(request: ApiRequest, id: str) -> Response:
    """A file that `draftgate receipt verify` checks offline. People only."""
    file = await request.gateway.receipt(request.caller, id)
    saved_as = {"Content-Disposition": f'attachment; filename="{id}.receipt.json"'}
    return Response(file, media_type="application/json", headers=saved_as)
