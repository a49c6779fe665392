"""`draftgate break-glass` and `draftgate close-review`."""

from typing import Annotated

import typer

from draftgate.cli.consent import confirmed, require_open, require_reader
from draftgate.cli.options import ActionId, AsJson, ConfigPath, Digest, Token, Url, Wait
from draftgate.cli.outcomes import raise_if_it_went_wrong, report
from draftgate.cli.output import say
from draftgate.cli.remote import connect
from draftgate.display import moment

_CONSEQUENCE = "Its approvers are skipped, and someone else must review your having done so."


def break_glass(
    action_id: ActionId,
    reason: Annotated[str, typer.Option(help="Why it cannot wait for its approvers.")],
    digest: Digest = None,
    wait: Wait = 0,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """In an emergency, read the whole action, and let it run without its approvers."""
    require_reader(digest)
    with connect(url, token, config) as client:
        if digest is None:
            shown = client.get(action_id)
            require_open(shown, "break_glass")
            more = {"Your reason": [reason], "Then": [_CONSEQUENCE]}
            digest = confirmed(shown, "Break the glass for exactly this?", more)
        action = client.break_glass(action_id, reason=reason, digest=digest, wait=wait)
    report(action, as_json)
    if not as_json and (glass := action.break_glass) and not glass.closed_by:
        say(f"Someone else must close its review by {moment(glass.review_by)}.")
    raise_if_it_went_wrong(action)


def close_review(
    action_id: ActionId,
    note: Annotated[str, typer.Option(help="What you found.")],
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Close the review of someone else's breaking the glass."""
    with connect(url, token, config) as client:
        report(client.close_review(action_id, note=note), as_json)
    if not as_json:
        say("Its review is closed.")
