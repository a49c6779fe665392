"""`draftgate audit`. Each command is in a file for its subject, and is registered here."""

import typer

from draftgate.cli import books, exporting, log_keys, story, verifying
from draftgate.cli.options import takes_config

app = typer.Typer(
    help="Check, export and read the sealed log.",
    callback=takes_config,
    no_args_is_help=True,
)
app.command()(story.show)
app.command()(verifying.verify)
app.command()(exporting.export)
app.command()(books.reconcile)
for command in (log_keys.key, log_keys.checkpoint, log_keys.rotate, log_keys.repair):
    app.command()(command)
