"""The command line: a thin door onto the gateway. Commands import what they need when they run."""

import io
import json
import logging
import sys
import traceback
from pathlib import Path

import typer

from draftgate.cli import actions, db, decisions, inbox, init, mcp, nodes, serve, tokens, users
from draftgate.cli.amending import amend
from draftgate.cli.audit import app as audit
from draftgate.cli.channels import app as channels
from draftgate.cli.contract import contract
from draftgate.cli.erasing import erase
from draftgate.cli.glass import break_glass, close_review
from draftgate.cli.grants import app as grants
from draftgate.cli.hook import app as hook
from draftgate.cli.options import takes_config
from draftgate.cli.pauses import list_pauses, pause, resume
from draftgate.cli.policy import app as policy
from draftgate.cli.receipts import app as receipts
from draftgate.cli.slack import app as slack
from draftgate.display import visible
from draftgate.errors import ConfigError, DraftgateError, Problem

app = typer.Typer(
    help="Agents propose writes, people approve them, and each runs at most once.",
    callback=takes_config,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so tokens
)
for command in (init.init, serve.serve, serve.stop, serve.demo):
    app.command(rich_help_panel="Run a gateway")(command)
app.add_typer(mcp.app, name="mcp", rich_help_panel="Run a gateway")
app.add_typer(hook, name="hook", rich_help_panel="Run a gateway")
app.add_typer(db.app, name="db", rich_help_panel="Run a gateway")
app.add_typer(nodes.app, name="node", rich_help_panel="Run a gateway")
app.add_typer(channels, name="channel", rich_help_panel="Run a gateway")
app.command(rich_help_panel="Work with actions")(inbox.inbox)
app.command("list", rich_help_panel="Work with actions")(actions.list_actions)
for request in (
    actions.show,
    decisions.approve,
    amend,
    decisions.withdraw,
    decisions.reject,
    decisions.veto,
    decisions.cancel,
    decisions.retry,
    decisions.reopen,
    decisions.resolve,
    decisions.undo,
    decisions.mark_done,
    break_glass,
    close_review,
):
    app.command(rich_help_panel="Work with actions")(request)
app.add_typer(grants, name="grant", rich_help_panel="Work with actions")
app.command(rich_help_panel="Stop writes")(pause)
app.command(rich_help_panel="Stop writes")(resume)
app.command("pauses", rich_help_panel="Stop writes")(list_pauses)
app.add_typer(audit, name="audit", rich_help_panel="Prove what happened")
app.add_typer(receipts, name="receipt", rich_help_panel="Prove what happened")
app.command(rich_help_panel="Prove what happened")(erase)
app.command(rich_help_panel="Manage access")(contract)
app.add_typer(policy, name="policy", rich_help_panel="Manage access")
app.add_typer(users.app, name="user", rich_help_panel="Manage access")
app.add_typer(slack, name="slack", rich_help_panel="Manage access")
app.add_typer(tokens.app, name="token", rich_help_panel="Manage access")


def main() -> None:
    if sys.argv[1:3] == ["hook", "run"]:  # at every tool call, so it is spared Typer's start-up
        from draftgate.cli.hook import running

        raise SystemExit(running.main(sys.argv[3:]))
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
