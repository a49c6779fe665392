"""`draftgate hook install` and `draftgate hook uninstall`."""

from enum import StrEnum
from typing import Annotated

import typer

from draftgate.adapters.claude.timing import DEFAULT_WAIT
from draftgate.cli.options import ConfigPath, takes_config

app = typer.Typer(
    help="Gate Claude Code's shell and file tools.", callback=takes_config, no_args_is_help=True
)


class Scope(StrEnum):
    USER = "user"
    PROJECT = "project"
    LOCAL = "local"


InScope = Annotated[
    Scope,
    typer.Option(help="user: all your projects. project: this one, for git. local: this, for you."),
]


@app.command()
def install(
    scope: InScope = Scope.USER,
    free: Annotated[
        list[str] | None,
        typer.Option(metavar="TOOL", help="Leave it ungated. * is a wildcard. Repeat for more."),
    ] = None,
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", help="Withdraw a call that has not started by then.")
    ] = DEFAULT_WAIT,
    url: Annotated[
        str | None,
        typer.Option(help="A gateway elsewhere. Claude Code then needs DRAFTGATE_TOKEN."),
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Make Claude Code ask the gateway before it runs a command or changes a file."""
    from draftgate.cli.hook import setup

    if url and config:
        raise typer.BadParameter("give either --url or --config.")
    setup.install(scope, free or [], wait, url, config)


@app.command()
def uninstall(scope: InScope = Scope.USER) -> None:
    """Take the hooks out of Claude Code's settings. The gateway's config stays as it is."""
    from draftgate.cli.hook import setup

    setup.uninstall(scope)
