"""What a browser remembers for its reader: the language and the theme."""

import re

from fastapi import APIRouter, Response

from draftgate.languages import NAMES
from draftgate.web.pages import InboxRoute, redirect
from draftgate.web.visits import THEMES, Visit

router = APIRouter(route_class=InboxRoute)

_A_PAGE_OF_OURS = re.compile(r"/(?![/\\])[!-~]*")


@router.post("/preferences")
async def choose(visit: Visit) -> Response:
    """Needs no session, so that the sign-in page can be read."""
    back = visit.fields.get("back", "")
    response = redirect(visit, back if _A_PAGE_OF_OURS.fullmatch(back) else "/")
    for name, choices in (("language", NAMES), ("theme", THEMES)):
        if (choice := visit.fields.get(name)) in choices:
            visit.remember(name, choice, response)
    return response
