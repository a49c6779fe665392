"""Every command. Each is imported and built only when it is wanted."""

import io
import json
import logging
import sys
import traceback
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from draftgate.cli.options import ConfigPath
from draftgate.display import visible
from draftgate.errors import ConfigError, DraftgateError, Problem

# Under each heading of the help, a command's function or group within this package.
_SECTIONS = {
    "Run a gateway": {
        "init": "init:init",
        "serve": "serve:serve",
        "reload": "serve:reload",
        "stop": "serve:stop",
        "demo": "serve:demo",
        "doctor": "doctor:doctor",
        "schema": "doctor:schema",
        "mcp": "mcp:app",
        "hook": "hook.commands:app",
        "db": "db:app",
        "node": "nodes:app",
        "channel": "channels:app",
    },
    "Work with actions": {
        "inbox": "inbox:inbox",
        "list": "actions:list_actions",
        "show": "actions:show",
        "approve": "decisions:approve",
        "amend": "amending:amend",
        "withdraw": "decisions:withdraw",
        "reject": "decisions:reject",
        "veto": "decisions:veto",
        "cancel": "decisions:cancel",
        "retry": "decisions:retry",
        "reopen": "decisions:reopen",
        "resolve": "decisions:resolve",
        "undo": "decisions:undo",
        "mark-done": "decisions:mark_done",
        "break-glass": "glass:break_glass",
        "close-review": "glass:close_review",
        "grant": "grants:app",
    },
    "Stop writes": {
        "pause": "pauses:pause",
        "resume": "pauses:resume",
        "pauses": "pauses:list_pauses",
    },
    "Prove what happened": {
        "erase": "erasing:erase",
        "audit": "audit:app",
        "receipt": "receipts:app",
    },
    "Manage access": {
        "contract": "contract:contract",
        "policy": "policy:app",
        "user": "users:app",
        "slack": "slack:app",
        "token": "tokens:app",
    },
}
_PLACES = {name: place for section in _SECTIONS.values() for name, place in section.items()}


def _build(name: str) -> Any:
    module, _, member = _PLACES[name].partition(":")
    found = getattr(import_module(f"draftgate.cli.{module}"), member)
    alone = typer.Typer(rich_markup_mode=None)
    if isinstance(found, typer.Typer):
        alone.add_typer(found, name=name)
    else:
        alone.command(name)(found)
    return get_group(alone).commands[name]


def _summarized(command: Any) -> Any:
    """A list of commands would otherwise cut each summary short at the end of its line."""
    command.short_help = command.help.partition("\n\n")[0]
    for inner in getattr(command, "commands", {}).values():
        _summarized(inner)
    return command


class _OnDemand(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _summarized(_build(name))

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _OnDemand()
        super().__init__(**settings)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, self.commands[name].short_help) for name in names])


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"draftgate {version('draftgate')}")
        raise typer.Exit


def _options(
    config: ConfigPath = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app = typer.Typer(
    cls=_Commands,
    help="Agents propose writes, people approve them, and each runs at most once.",
    callback=_options,
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich's boxes would take as long as all the rest of `--help`
    pretty_exceptions_enable=False,  # they can print local variables, and so tokens
)


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack an agent's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("draftgate.client").setLevel(logging.ERROR)  # an outage is reported once
    try:
        app()
    except (DraftgateError, OSError) as error:
        is_ours = isinstance(error, ConfigError)  # a refusal can quote an agent
        if is_ours and error.__cause__:
            typer.echo(_where(error.__cause__), err=True, nl=False)
        if isinstance(error, Problem) and "--json" in sys.argv:
            typer.echo(json.dumps(error.members), err=True)
        else:
            typer.echo(f"Error: {visible(str(error), multiline=is_ours)}", err=True)
        raise SystemExit(1) from None


def _where(error: BaseException) -> str:
    """The traceback of a fault in the user's code, from their first frame on."""
    report = traceback.TracebackException.from_exception(error)
    machinery = (str(Path(__file__).parents[1]), "<frozen ")
    while report.stack and (
        report.stack[0].filename.startswith(machinery) or report.stack[0].name == "import_module"
    ):
        del report.stack[0]
    return "".join(report.format())
