"""`draftgate audit verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.options import AsJson, ConfigPath, OnlyTenant
from draftgate.cli.output import print_json, say
from draftgate.cli.proving import (
    FAILS,
    NOT_SEALED,
    Keys,
    checking,
    operators_config,
    progress_bar,
    public_keys,
    reading,
)
from draftgate.display import visible
from draftgate.errors import InvalidInput

if TYPE_CHECKING:
    from draftgate.audit.kept import Kept
    from draftgate.audit.reports import Report, Trust


def verify(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="An export, or - for standard input. It needs --key."
        ),
    ] = None,
    keys: Keys = None,
    checkpoints: Annotated[
        list[Path] | None,
        typer.Option(
            "--checkpoint",
            metavar="FILE",
            help="Kept checkpoints, or an earlier export or receipt.",
        ),
    ] = None,
    accepted: Annotated[
        list[str] | None,
        typer.Option(
            "--accept",
            metavar="INCIDENT",
            help="An incident that has been looked into. Repeat for more.",
        ),
    ] = None,
    tenant: OnlyTenant = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Check the database's log, or an export, and name the first bad event.

    It exits with 0 if all is well, 1 if anything fails, 2 if it could not check, and 3 if only
    sealing has stopped.
    """
    import msgspec

    from draftgate.audit.reports import Trust

    with checking():
        kept_in = {path: _read_kept(path, file) for path in checkpoints or ()}
        kept = [*{one: None for some in kept_in.values() for one in some}]
        trust = Trust(public_keys(keys, "the export" if file else None), kept, accepted or ())
        reports = [_of_export(file, trust)] if file else _of_database(config, tenant, trust)
        checked = {report.tenant for report in reports}
        if tenant and checked - {None, tenant}:
            raise InvalidInput(f"The export is not of tenant {tenant}.")
        codes = {fault.code for report in reports for fault in report.faults}
        for path, some in kept_in.items():
            if not codes and checked.isdisjoint(one.checkpoint.tenant for one in some):
                raise InvalidInput(f"The checkpoints in {path} are all of other tenants.")
    if as_json:
        print_json({"ok": not codes, "logs": msgspec.to_builtins(reports)})
    else:
        typer.echo("\n\n".join("\n".join(map(visible, _lines(one))) for one in reports))
    if codes:
        raise typer.Exit(NOT_SEALED if codes == {"sealing_stopped"} else FAILS)


def _read_kept(path: Path, export: Path | None) -> list["Kept"]:
    from draftgate.audit.files import opened
    from draftgate.audit.formats import IN_TRANSIT, Unreadable
    from draftgate.audit.kept import read_kept, without_torn

    def left_out() -> None:
        say(f"{path}: A checkpoint was cut short, as a crash leaves it, and is left out.")

    with opened(path, "checkpoints", "export", "receipt") as lines:
        if export and export.exists() and path.samefile(export):
            raise Unreadable("A file always agrees with itself. Give a checkpoint that you kept.")
        if not (found := [*read_kept(without_torn(lines, left_out))]):
            raise Unreadable("It holds no checkpoint. `draftgate audit checkpoint` prints one.")
        if None in found:  # it may be the one that shows a rewrite
            raise Unreadable(
                f"Checkpoint {found.index(None) + 1:,} of {len(found):,} is damaged. {IN_TRANSIT}"
            )
    return [*filter(None, found)]


def _of_export(path: Path, trust: "Trust") -> "Report":
    from draftgate.audit.exports import verify_export
    from draftgate.audit.files import opened

    with opened(path, "export") as lines, progress_bar("Verifying") as progress:
        return verify_export(lines, trust, progress)


def _of_database(path: Path | None, tenant: str | None, trust: "Trust") -> list["Report"]:
    from draftgate.audit.inspecting import Inspection, tenants

    config = operators_config(path)
    with reading(config) as history, progress_bar("Verifying") as progress:
        if not (chosen := [one for one in tenants(history, trust) if tenant in (None, one)]):
            raise InvalidInput(f"Tenant {tenant} has no log." if tenant else "There is no log yet.")
        inspections = (Inspection(history, one, trust, progress) for one in chosen)
        return [one.run(config.audit.seal_every) for one in inspections]


def _lines(report: "Report") -> list[str]:
    name = f"Tenant {report.tenant}" if report.tenant else "The export"
    lines = [f"{name}: {'FAILED' if report.faults else 'verified'}"]
    for fault in report.faults:
        lines.append(f"  {fault.detail}")
        if fault.incident:
            lines.append(f"  Once that has been looked into, pass --accept {fault.incident}.")
    lines += (f"  Accepted: {fault.detail}" for fault in report.accepted)
    if not report.faults:
        lines += (f"  {text}" for text in report.shows)
        lines += (f"  Not shown: {text[0].lower()}{text[1:]}" for text in report.does_not_show)
    return lines
