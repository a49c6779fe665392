"""`draftgate audit`. Each command is in a file for its subject, and is registered here."""

import typer

from draftgate.cli import story
from draftgate.cli.options import takes_config

app = typer.Typer(
    help="Check, export and read the sealed log.",
    callback=takes_config,
    no_args_is_help=True,
)
app.command()(story.show)
