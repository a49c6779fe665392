"""A run's page. Its id is in the query, for a browser would resolve a `..` in a path."""

from collections.abc import Iterator
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from draftgate.errors import NotFound
from draftgate.sheet import story as words
from draftgate.sheet.lines import Line, Section, sections
from draftgate.views import Chapter
from draftgate.web.pages import READ, InboxRoute, page
from draftgate.web.visits import Visit

router = APIRouter(route_class=InboxRoute)

# Nothing is decided here, so a long value may be left to the action's own page.
_MOST_LINES, _MOST_CHARACTERS = 30, 3000
CUT = Line("")


@router.api_route("/runs", methods=READ)
async def show_run(visit: Visit, id: str = "", cursor: str = "", near: str = "") -> Response:
    """With `near`, the number of an action's first event, it is a part that holds that action."""
    gateway, caller = visit.gateway, visit.caller
    story = await gateway.story(caller, id, cursor=cursor or None)
    if story.next and near.isdecimal() and len(near) < 19 and int(near) > int(story.next):
        story = await gateway.story(caller, id, cursor=str(int(near) - 1))
    if not (story.chapters or story.next):
        raise NotFound
    return await page(
        visit,
        "run",
        story=story,
        words=words,
        answers=_answers,
        cut=CUT,
        at=lambda cursor: f"{visit.base}/runs?{urlencode({'id': id, 'cursor': cursor})}",
    )


def _answers(chapter: Chapter) -> Iterator[Section]:
    return sections(words.answers(chapter), _what_fits)


def _what_fits(lines: Iterator[Line]) -> list[Line]:
    taken, room = list[Line](), _MOST_CHARACTERS
    for line in lines:
        if (room := room - len(line.text)) < 0 or len(taken) == _MOST_LINES:
            return [*taken, CUT]
        taken.append(line)
    return taken
