"""The safeguards of every command that can let a write run.

Each names the digest of a view that a person has read whole: the one that it shows and asks about
in a terminal, or the one in `--digest`.
"""

import sys
from typing import TYPE_CHECKING

import typer

from draftgate.cli.output import say
from draftgate.errors import DraftgateError, RevealRequired
from draftgate.states import State
from draftgate.views import ActionView

if TYPE_CHECKING:
    from draftgate.sheet.lines import Fields

_NOT_THEIRS = {
    "approve": "This action waits for someone else. `draftgate show` says for whom.",
    "amend": "You may not amend this. Its requester and approvers may, unless it is an undo.",
    "break_glass": "You may not break the glass for this action. `draftgate show` says who may.",
    "grant": "You cannot make a grant from this action. Its rules must allow one, and you approve.",
}


def require_reader(digest: str | None) -> None:
    if digest is None and not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise DraftgateError(
            "There is no terminal to show the action on. Read it with `draftgate show`, "
            "and pass its digest as --digest."
        )


def require_open(action: ActionView, verb: str) -> None:
    """Nobody is asked a question whose answer the gateway would refuse."""
    from draftgate.cli.review import standing

    if verb in action.can:
        if action.must_reveal and verb != "amend":
            raise RevealRequired(f"{RevealRequired.advice()} {action.url}")
        return
    if action.state is State.PENDING or (verb, action.state) == ("amend", State.APPROVED):
        raise DraftgateError(_NOT_THEIRS[verb])
    successor = f" {action.replaced_by} replaces it." if action.replaced_by else ""
    raise DraftgateError(f"It is too late: this action is {standing(action)}.{successor}")


def confirmed(action: ActionView, question: str, more: "Fields | None" = None) -> str:
    """Show the action and then `more`, and return the digest that was shown if they say yes."""
    from draftgate.cli.layout import print_fields
    from draftgate.cli.review import print_action

    print_action(action, stderr=True)  # beside the question, wherever the output is piped
    if more:
        say("")
        print_fields(more, stderr=True)
    if not typer.confirm(f"\n{question}", err=True):
        say("Nothing was changed.")
        raise typer.Exit(1)
    return action.digest
