"""The route that shows admins what was not delivered."""

from draftgate.api.requests import ApiRequest
from draftgate.api.shapes import new_router
from draftgate.views import FailedNoticeView, Page

router = new_router()


@router.get("/notices/failed")
async def list_failed_notices(request: ApiRequest, limit: int = 100) -> Page[FailedNoticeView]:
    """The tenant's latest notices that are being tried again or were given up. Admins only."""
    return Page(await request.gateway.failed_notices(request.caller, limit=limit), None)
