"""The commands that decide about an action. Each is one request to the API."""

import sys
from typing import Annotated

import typer

from draftgate.cli.options import ActionId, AsJson, ConfigPath, Token, Url
from draftgate.cli.output import print_json, say
from draftgate.cli.remote import connect
from draftgate.display import visible
from draftgate.errors import DraftgateError
from draftgate.states import Resolution, State
from draftgate.views import ActionView

Note = Annotated[str | None, typer.Option(help="Why. The agent can read it.")]
Wait = Annotated[
    float,
    typer.Option(min=0, metavar="SECONDS", help="Wait this long for the action to finish."),
]


def approve(
    action_id: ActionId,
    digest: Annotated[
        str | None, typer.Option(help="The digest that `show` printed. Nothing is then asked.")
    ] = None,
    note: Note = None,
    wait: Wait = 0,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Read the whole action, and approve exactly that."""
    if digest is None and not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise DraftgateError(
            "There is no terminal to show the action on. Read it with `draftgate show`, "
            "and pass its digest as --digest."
        )
    with connect(url, token, config) as client:
        if digest is None:
            digest = _confirmed(client.get(action_id))
        action = client.approve(action_id, digest=digest, note=note, wait=wait)
    _report(action, as_json)
    _raise_if_it_went_wrong(action)


def reject(
    action_id: ActionId,
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Reject an action. The same request is not put to people again."""
    with connect(url, token, config) as client:
        _report(client.reject(action_id, note=note), as_json)


def cancel(
    action_id: ActionId,
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Withdraw an action that has not run."""
    with connect(url, token, config) as client:
        _report(client.cancel(action_id, note=note), as_json)


def retry(
    action_id: ActionId,
    note: Note = None,
    wait: Wait = 0,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Run a failed action again, under the same approval."""
    with connect(url, token, config) as client:
        action = client.retry(action_id, note=note, wait=wait)
    _report(action, as_json)
    _raise_if_it_went_wrong(action)


def reopen(
    action_id: ActionId,
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Lift a rejection, so that the same request may be proposed again."""
    with connect(url, token, config) as client:
        _report(client.reopen(action_id, note=note), as_json)


def resolve(
    action_id: ActionId,
    outcome: Annotated[Resolution, typer.Option(help="Whether the write happened.")],
    note: Annotated[str, typer.Option(help="What you found in the target.")],
    attempt: Annotated[int | None, typer.Option(help="The attempt that `show` printed.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Say what became of an action whose outcome is unknown."""
    with connect(url, token, config) as client:
        action = client.get(action_id)
        was_resolved = any(note.verb == "resolve" for note in action.notes)
        if attempt is None and was_resolved and action.state is State.UNKNOWN:
            raise DraftgateError(
                "This action has been tried again since it was last resolved. Read it with "
                "`draftgate show`, look in the target, and pass its attempt as --attempt."
            )
        _report(client.resolve(action, outcome=outcome, note=note, attempt=attempt), as_json)


def undo(
    action_id: ActionId,
    note: Note = None,
    wait: Wait = 0,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Propose the write that undoes an action. It is a new action, under its own rules."""
    with connect(url, token, config) as client:
        action = client.undo(action_id, note=note, wait=wait)
    if not as_json:
        say(f"{'There already is an' if action.replayed else 'This is the'} undo of {action_id}:")
    _report(action, as_json)
    _raise_if_it_went_wrong(action)


def _confirmed(action: ActionView) -> str:
    """Show the action, and return the digest of what was shown if the person says yes."""
    from draftgate.cli.review import print_action, standing

    if action.state is not State.PENDING:
        raise DraftgateError(f"There is nothing to approve: this action is {standing(action)}.")
    if "approve" not in action.can:
        raise DraftgateError("This action waits for someone else. `draftgate show` says for whom.")
    print_action(action, stderr=True)  # beside the question, wherever the output is piped
    if not typer.confirm("\nApprove exactly this?", err=True):
        say("Nothing was approved.")
        raise typer.Exit(1)
    return action.digest


def _report(action: ActionView, as_json: bool) -> None:
    from draftgate.cli.review import needs, standing

    if as_json:
        print_json(action)
        return
    lifted = " The rejection is lifted." if action.reopened else ""
    typer.echo(f"{action.id} is {standing(action)}.{lifted}")
    if action.state is State.PENDING:
        for need in action.required:
            typer.echo(f"  {visible(needs(need))}")


def _raise_if_it_went_wrong(action: ActionView) -> None:
    from draftgate.client.reasons import reason

    if action.code or action.erred:
        raise reason(action)
