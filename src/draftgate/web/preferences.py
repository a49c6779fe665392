"""What a browser remembers for its reader: the language and the theme."""

from fastapi import APIRouter, Response

from draftgate.languages import NAMES
from draftgate.web.pages import InboxRoute, redirect
from draftgate.web.signing_in import destination
from draftgate.web.visits import THEMES, Visit

router = APIRouter(route_class=InboxRoute)


@router.post("/preferences")
async def choose(visit: Visit) -> Response:
    """Needs no session, so that the sign-in page can be read."""
    response = redirect(visit, destination(visit))
    for name, choices in (("language", NAMES), ("theme", THEMES)):
        if (choice := visit.fields.get(name, "")) in choices:
            visit.remember(name, choice, response)
    return response
