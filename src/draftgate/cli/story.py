"""`draftgate audit show`."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant
from draftgate.cli.output import JsonStream
from draftgate.display import moment
from draftgate.errors import NotFound
from draftgate.views import Chapter, Story

if TYPE_CHECKING:
    from draftgate.store import Store

Parts = AsyncIterator[Story]


def show(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    as_json: AsJson = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Tell a run's story: who asked, who approved what, what ran, and what the target held."""
    tell = _print_json if as_json else _print_text
    with_store(config, lambda store: tell(_parts(store, tenant, run_id)))


async def _parts(store: "Store", tenant: str, run_id: str) -> Parts:
    from draftgate.config import Config
    from draftgate.core.people import check_tenant
    from draftgate.gateway import intake, stories
    from draftgate.identity.people import checked
    from draftgate.store import URL_SETTING

    read = partial(
        stories.story,
        actor=stories.OPERATOR,
        run_id=intake.identifier(run_id, "run"),
        limit=stories.MOST_CHAPTERS,
        url=await store.setting(URL_SETTING) or Config().server.url,
    )
    part = await store.search(checked("tenant", check_tenant, tenant), partial(read, cursor=None))
    if not part.chapters:
        raise NotFound(f"Tenant {tenant} has no run with that id. Check it, and --tenant.")
    yield part
    while part.next:
        yield (part := await store.search(tenant, partial(read, cursor=part.next)))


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
