"""`draftgate audit show`."""

import re
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.actions import SEVERAL, START_OF_ID
from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant
from draftgate.cli.output import JsonStream
from draftgate.cli.proving import operators_config
from draftgate.display import moment
from draftgate.errors import InvalidInput, NotFound
from draftgate.views import Chapter, Story

if TYPE_CHECKING:
    from draftgate.store import Store
    from draftgate.store.batch import Batch
    from draftgate.store.entries import Entry

Parts = AsyncIterator[Story]


def show(
    named: Annotated[
        str,
        typer.Argument(metavar="ID", help="A run's id, or an action's, which may be cut short."),
    ],
    as_json: AsJson = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Tell a run's or an action's story: who asked, who approved what, and what came of it."""
    tell = _print_json if as_json else _print_text
    with_store(operators_config(config), lambda store: tell(_parts(store, tenant, named)))


async def _parts(store: "Store", tenant: str, named: str) -> Parts:
    from draftgate.config import Config
    from draftgate.core.people import check_tenant
    from draftgate.gateway import intake, stories
    from draftgate.identity.people import checked
    from draftgate.store import URL_SETTING

    tenant, named = checked("tenant", check_tenant, tenant), intake.identifier(named, "id")
    url = await store.setting(URL_SETTING) or Config().server.url
    read = partial(
        stories.story, actor=stories.OPERATOR, run_id=named, limit=stories.MOST_CHAPTERS, url=url
    )
    # An action comes first, for an agent may give a run any name.
    if opening := await store.search(tenant, partial(_opening, named)):
        only = partial(read, run_id=opening.run_id or "", limit=1, cursor=str(opening.seq - 1))
        part = await store.search(tenant, only)
        part.previous = None
        if [one.action_id for one in part.chapters] != [opening.action_id]:
            raise NotFound("That action's events are damaged. Run `draftgate audit verify`.")
        yield part
        return
    part = await store.search(tenant, partial(read, cursor=None))
    if not part.chapters:
        raise NotFound(
            f"Tenant {tenant} has no run or action with that id. Check it, and --tenant. "
            "`draftgate list --search` finds actions by an order number or other words."
        )
    yield part
    while part.next:
        yield (part := await store.search(tenant, partial(read, cursor=part.next)))


def _opening(start: str, batch: "Batch") -> "Entry | None":
    """The first event of the action whose id begins so."""
    from draftgate.audit.reading import ids_beginning
    from draftgate.store import reports

    ids = ids_beginning(batch, start) if re.fullmatch(START_OF_ID, start) else []
    if ids[1:]:
        raise InvalidInput(SEVERAL)
    return next(reports.of_action(batch, ids[0])) if ids else None


async def _print_text(parts: Parts) -> None:
    from draftgate.cli.layout import print_fields
    from draftgate.sheet import story

    policies, covers_all = dict[str, str](), True
    async for part in parts:
        if part.previous is None:
            print_fields({"Run": [part.run_id]})
        for chapter in part.chapters:
            typer.echo()
            _print_chapter(chapter, part)
        policies |= part.policies
        covers_all &= story.is_sealed(part)
    for version, text in policies.items():
        typer.echo()
        print_fields({"Policy": [version], "Its text": text.split("\n")})
    typer.echo()
    print_fields({"Sealed": [story.sealing(part, covers_all)]})


def _print_chapter(chapter: Chapter, part: Story) -> None:
    from draftgate.cli.layout import print_fields
    from draftgate.cli.review import standing
    from draftgate.sheet import story

    action = chapter.action
    related = story.relations(action) if action else {}
    print_fields(
        {
            "Action": [chapter.action_id],
            "Summary": [story.title(chapter)],
            "State": [standing(action) if action else None],
            **{label: [action_id] for label, action_id in related.items()},
            **story.answers(chapter),
            "Events": _steps(chapter, part),
        }
    )


def _steps(chapter: Chapter, part: Story) -> Iterator[str]:
    from draftgate.sheet import events, story

    width = len(str(chapter.steps[-1].event.seq))
    for step in chapter.steps:
        event = step.event
        words = " · ".join([events.event(event), *events.codes(event), *story.remarks(step, part)])
        yield f"{event.seq:>{width}}  {moment(event.at)}  {words}"


async def _print_json(parts: Parts) -> None:
    policies, stream = dict[str, str](), JsonStream("chapters")
    async for part in parts:
        for chapter in part.chapters:
            stream.add(chapter)
        policies |= part.policies
    stream.close(
        run_id=part.run_id, sealed=part.sealed, sealed_at=part.sealed_at, policies=policies
    )
