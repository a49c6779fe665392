"""`draftgate audit reconcile`."""

import json
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath
from draftgate.cli.output import say
from draftgate.display import counted, moment, visible
from draftgate.errors import InvalidInput

if TYPE_CHECKING:
    from draftgate.gateway.books import Checked, Standing
    from draftgate.store import Store

DISAGREES, INCOMPLETE = 3, 4  # exit statuses

_TOTALS = {
    "shown": "still shown by the target",
    "missing": "no longer shown",
    "different": "shown with another effect",
    "unchecked": "could not be checked",
    "undone": "undone",
    "erased": "erased, so there is nothing to look for",
}


def reconcile(
    since: Annotated[str, typer.Option(metavar="DURATION", help="How far back, as in 30d.")],
    tool: Annotated[str | None, typer.Option(help="Only this tool's actions.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant. By default, all.")] = None,
    at_once: Annotated[
        int, typer.Option(min=1, max=256, help="How many verify steps may run together.")
    ] = 8,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run the verify steps again, and list completed actions that the target no longer shows.

    Exits with 3 if one is missing or different, or else with 4 if one could not be checked.
    """
    from draftgate.core.durations import parse_duration
    from draftgate.core.lint import suggest
    from draftgate.gateway import Gateway
    from draftgate.gateway.books import STANDINGS, Books
    from draftgate.identity.people import checked
    from draftgate.store import searches

    back = checked("since", parse_duration, since)
    lines = _JsonLines(sys.stdout) if as_json else None
    tell = lines.add if lines else _printing_to(sys.stdout)

    async def work(store: "Store") -> tuple[datetime, Counter["Standing"]]:
        start, counts = store.clock() - back, Counter["Standing"]()
        tenants = await store.query(searches.tenants)
        if tenant is not None and tenant not in tenants:
            raise InvalidInput.at("tenant", f"there is no such tenant. {suggest(tenant, tenants)}")
        async with gateway.inspected() as catalog:
            books = Books(store, catalog, gateway.config.limits, at_once)
            for one in [tenant] if tenant else tenants:
                counts += await books.reconcile(one, start, tool, tell)
            if tool is not None and not counts and tool not in (names := catalog.versions()):
                raise InvalidInput.at("tool", f"there is no such tool. {suggest(tool, names)}")
        return start, counts

    with redirect_stdout(sys.stderr):  # a module of tools may print
        gateway = Gateway(config)
        start, counts = with_store(gateway.config, work)
    if lines:
        lines.close({"since": start.isoformat()} | {name: counts[name] for name in STANDINGS})
    else:
        say(f"{counted(counts.total(), 'write')} completed since {moment(start)}.")
        for name in (name for name in STANDINGS if counts[name]):
            say(f"{counts[name]:>9,}  {_TOTALS[name]}")
    if counts["missing"] or counts["different"]:
        raise typer.Exit(DISAGREES)
    raise typer.Exit(INCOMPLETE if counts["unchecked"] else 0)


def _printing_to(out: TextIO) -> Callable[["Checked"], None]:
    """Erased ones are only counted: under retention they may be most."""

    def tell(one: "Checked") -> None:
        if one.standing not in ("shown", "erased"):
            when = moment(one.completed_at) if one.completed_at else ""
            fields = (one.id, f"{one.standing:<9}", one.tenant, one.tool, when, one.code or "")
            print(visible("  ".join(fields).rstrip()), file=out, flush=True)

    return tell


class _JsonLines:
    """One document, with a line for each item so that none need be kept."""

    def __init__(self, out: TextIO) -> None:
        self._out, self._has_begun = out, False

    def add(self, one: "Checked") -> None:
        from pydantic_core import to_jsonable_python

        if one.standing != "shown":
            lead = "," if self._has_begun else '{"items": ['
            self._write(f"{lead}\n{json.dumps(to_jsonable_python(one._asdict()))}")
            self._has_begun = True

    def close(self, summary: dict[str, object]) -> None:
        lead = "" if self._has_begun else '{"items": ['
        self._write(f'{lead}\n], "summary": {json.dumps(summary)}}}\n')

    def _write(self, text: str) -> None:
        print(text, end="", file=self._out, flush=True)
