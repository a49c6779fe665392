"""The command line: a thin door onto the gateway. Commands import what they need when they run."""

import typer

from draftgate.cli import serve, tokens, users
from draftgate.errors import DraftgateError

app = typer.Typer(
    help="Agents propose writes, people approve them, and each runs at most once.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.add_typer(users.app, name="user")
app.add_typer(tokens.app, name="token")


def main() -> None:
    try:
        app()
    except DraftgateError as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
