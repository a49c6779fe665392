"""The commands that decide about an action. Each is one request to the API."""

from typing import Annotated

import typer

from draftgate.cli.consent import confirmed, require_open, require_reader
from draftgate.cli.options import ActionId, AsJson, ConfigPath, Digest, Note, Token, Url, Wait
from draftgate.cli.outcomes import raise_if_it_went_wrong, report
from draftgate.cli.output import say
from draftgate.cli.remote import connect
from draftgate.errors import DraftgateError
from draftgate.states import Resolution, State


def approve(
    action_id: ActionId,
    digest: Digest = None,
    note: Note = None,
    wait: Wait = 0,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Read the whole action, and approve exactly that."""
    require_reader(digest)
    with connect(url, token, config) as client:
        if digest is None:
            shown = client.get(action_id)
            require_open(shown, "approve")
            digest = confirmed(shown, "Approve exactly this?")
        action = client.approve(action_id, digest=digest, note=note, wait=wait)
    report(action, as_json)
    raise_if_it_went_wrong(action)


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
        report(client.reject(action_id, note=note), as_json)


def withdraw(
    action_id: ActionId,
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Take back your vote, until the action starts."""
    with connect(url, token, config) as client:
        report(client.withdraw(action_id, note=note), as_json)


def veto(
    action_id: ActionId,
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Reject an approved action, until it starts."""
    with connect(url, token, config) as client:
        report(client.veto(action_id, note=note), as_json)


def cancel(
    action_id: ActionId,
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Call off an action that has not run."""
    with connect(url, token, config) as client:
        report(client.cancel(action_id, note=note), as_json)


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
    report(action, as_json)
    raise_if_it_went_wrong(action)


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
        report(client.reopen(action_id, note=note), as_json)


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
        report(client.resolve(action, outcome=outcome, note=note, attempt=attempt), as_json)


def mark_done(
    action_id: ActionId,
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Say that a person has done a preview-only tool's write by hand."""
    with connect(url, token, config) as client:
        report(client.mark_done(action_id, note=note), as_json)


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
    report(action, as_json)
    raise_if_it_went_wrong(action)
