"""`draftgate audit export`."""

import codecs
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain
from typing import Annotated, Literal

import typer

from draftgate.cli.options import ConfigPath, Tenant
from draftgate.cli.output import say
from draftgate.cli.proving import Output, progress_bar, sealed, write
from draftgate.display import counted
from draftgate.errors import InvalidInput, NotFound


def export(
    run: Annotated[str | None, typer.Option(help="Only this run's.")] = None,
    action: Annotated[str | None, typer.Option(metavar="ID", help="Only this action's.")] = None,
    person: Annotated[
        str | None, typer.Option(help="Only what this person or agent had a part in.")
    ] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool's.")] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="From this day, time (UTC by default) or age, as 7d."),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="To the end of this day, or before this time."),
    ] = None,
    format: Annotated[
        Literal["jsonl", "csv"] | None,
        typer.Option(help="Events with proofs, or a row for each action. A .csv file gets csv."),
    ] = None,
    output: Output = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Write the log's events for `audit verify`, or its actions for a spreadsheet."""
    from draftgate.audit import spreadsheets
    from draftgate.audit.exporting import Export
    from draftgate.gateway.intake import optional_identifier
    from draftgate.identity.people import known
    from draftgate.store.selecting import Wanted

    is_csv = format == "csv" if format else bool(output and output.suffix.lower() == ".csv")
    wanted = Wanted(
        run=optional_identifier(run, "run"),
        action=optional_identifier(action, "action"),
        tool=optional_identifier(tool, "tool"),
        since=_time(since, "since", timedelta()),
        until=_time(until, "until", timedelta(days=1)),
    )
    if wanted.since and wanted.until and wanted.since >= wanted.until:
        raise InvalidInput.at("until", "it must be later than --since")
    with (
        sealed(config, tenant) as history,
        progress_bar("Exporting", bool(output) or not sys.stdout.isatty()) as progress,
    ):
        if person is not None:
            with history.batch(tenant) as batch:
                wanted = wanted._replace(person=known(batch, person).name)
        found = Export(history, tenant, wanted, progress)
        parts = spreadsheets.rows(found.actions) if is_csv else found.lines()
        if (first := next(parts, None)) is None:  # an empty file would pass for an answer
            stated = " ".join(f"--{name} {value}" for name, value in wanted.stated.items())
            raise NotFound(
                f"Nothing matches {stated or 'yet'}, so nothing was written. To go by an order "
                "number, use `draftgate receipt create --about` or `draftgate list --search`."
            )
        # Without the mark, Excel takes a file for a local encoding.
        mark = codecs.BOM_UTF8 if is_csv and output else b""
        # A damaged log is evidence, and cannot verify without its last line.
        write(chain([mark + first], parts), output, keeps_part=not is_csv)
    if output:
        say(f"Wrote {output}, with {counted(found.count, 'action' if is_csv else 'event')}.")


def _time(text: str | None, field: str, into_day: timedelta) -> datetime | None:
    from draftgate.core.durations import parse_duration

    if text is None:
        return None
    try:
        if text[-1:].islower():
            return datetime.now(UTC) - parse_duration(text)
        with suppress(ValueError):
            return datetime.combine(date.fromisoformat(text), time(), UTC) + into_day
        given = datetime.fromisoformat(text)
        return given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        forms = "2030-01-31, 2030-01-31T09:00+01:00 or 7d"
        raise InvalidInput.at(field, f"write it as {forms}") from None
