"""`draftgate audit reconcile`."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, OnlyTenant
from draftgate.cli.output import JsonStream, say
from draftgate.cli.proving import operators_config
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
    tenant: OnlyTenant = None,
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
    out, stream = sys.stdout, JsonStream("items")

    def tell(one: "Checked") -> None:
        if one.standing == "shown":
            return
        if as_json:
            stream.add(one._asdict())
        elif one.standing != "erased":  # only counted: under retention they may be most
            when = moment(one.completed_at) if one.completed_at else ""
            fields = (one.id, f"{one.standing:<9}", one.tenant, one.tool, when, one.code or "")
            print(visible("  ".join(fields).rstrip()), file=out, flush=True)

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
        gateway = Gateway(operators_config(config))
        start, counts = with_store(gateway.config, work)
    if as_json:
        stream.close(
            summary={"since": start.isoformat()} | {name: counts[name] for name in STANDINGS}
        )
    else:
        say(f"{counted(counts.total(), 'write')} completed since {moment(start)}.")
        for name in (name for name in STANDINGS if counts[name]):
            say(f"{counts[name]:>9,}  {_TOTALS[name]}")
    if counts["missing"] or counts["different"]:
        raise typer.Exit(DISAGREES)
    raise typer.Exit(INCOMPLETE if counts["unchecked"] else 0)
