"""`draftgate erase`, which works on the database directly."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant
from draftgate.cli.output import print_json, print_table, say
from draftgate.display import counted
from draftgate.errors import DraftgateError, Unavailable

if TYPE_CHECKING:
    from draftgate.config import Config
    from draftgate.gateway.erasing import By, Report
    from draftgate.store import Store

SOME_LEFT = 3  # the exit status


def erase(
    action: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="This action. Repeat for more.")
    ] = None,
    scope: Annotated[
        list[str] | None, typer.Option(help="All that have exactly this scope. Repeat for more.")
    ] = None,
    requester: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="All of theirs. Repeat for more.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Remove the parameters, previews, notes and results of finished actions, for good.

    Exits with 3 if some had to be left, because they are not finished.
    """
    from draftgate.config import Config
    from draftgate.gateway.erasing import Erasure

    options: dict[By, list[str] | None] = {"action": action, "scope": scope, "requester": requester}
    given = [(by, named) for by, named in options.items() if named]
    if len(given) != 1:
        raise typer.BadParameter("give one of --action, --scope and --requester")
    [(by, named)], loaded = given, Config.load(config)

    report = with_store(loaded, lambda store: Erasure(store).plan(by, named, tenant))
    if not dry_run:
        if report.erased and not yes:
            _ask(report, loaded)
        report = with_store(loaded, lambda store: _carry_out(store, report))
    if as_json:
        print_json(_as_json(report) | {"dry_run": dry_run})
    else:
        _tell(report, "Would erase" if dry_run else "Erased", lists_all=dry_run)
        if report.erased and not dry_run:
            say(_what_remains(loaded))
    raise typer.Exit(SOME_LEFT if report.left else 0)


async def _carry_out(store: "Store", plan: "Report") -> "Report":
    from draftgate.gateway.erasing import Erasure

    erasure = Erasure(store)
    report = await erasure.erase(plan) if plan.erased else plan  # nobody was asked about more
    try:
        await erasure.wipe()
    except Unavailable as error:
        done = counted(len(report.erased), "action")
        raise DraftgateError(f"Erased {done}. {error} Run the same command again.") from None
    return report


def _ask(plan: "Report", config: "Config") -> None:
    from draftgate.store.database import sqlite_file

    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise DraftgateError(
            "There is no terminal to ask on. See what it would do with --dry-run, and pass --yes."
        )
    _summarise(plan, "This will erase")
    if file := sqlite_file(config):
        say(f"Writes will wait while {file} ({file.stat().st_size / 1e6:,.0f} MB) is rewritten.")
    if not typer.confirm("Nothing can bring their content back, or undo them. Erase?", err=True):
        say("Nothing was changed.")
        raise typer.Exit(1)


def _summarise(report: "Report", verb: str) -> None:
    say(f"{verb} {counted(len(report.erased), 'action')} in tenant {report.tenant}.")
    if copies := len({*report.copies} & {*report.erased}):
        say(f"That includes {copies:,} linked by an amendment, an undo or a quoted rejection.")
    if report.grants:
        say(f"That ends {counted(len(report.grants), 'standing grant')}.")
    if report.already_erased:
        say(f"Erased before: {counted(len(report.already_erased), 'action')}.")
    if report.left:
        say(f"Left for you to erase once finished: {counted(len(report.left), 'action')}.")


def _tell(report: "Report", verb: str, lists_all: bool) -> None:
    _summarise(report, verb)
    rows = [(one, "erase", "") for one in report.erased if lists_all]
    rows += ((one.id, "leave", one.why) for one in report.left)
    if rows:
        print_table(("Action", "Fate", "Why"), rows, empty="")


def _what_remains(config: "Config") -> str:
    from draftgate.store.database import sqlite_file

    elsewhere = "Earlier backups, exports, receipts and notices still hold what they held."
    if sqlite_file(config):
        return elsewhere
    return f"{elsewhere} So do PostgreSQL's own files and WAL, until they are rewritten."


def _as_json(report: "Report") -> dict[str, object]:
    from dataclasses import asdict

    return asdict(report) | {"left": [one._asdict() for one in report.left]}
