"""`draftgate list` and `draftgate show`."""

from typing import Annotated

import typer

from draftgate.cli.options import ActionId, AsJson, ConfigPath, Token, Url
from draftgate.cli.output import print_json, print_table, say
from draftgate.cli.remote import connect
from draftgate.diffs import first_changed_line
from draftgate.states import State
from draftgate.views import ActionView

_LONGEST_SUMMARY = 100


def list_actions(
    waiting: Annotated[bool, typer.Option("--waiting", help="Only what you can approve.")] = False,
    under_review: Annotated[
        bool, typer.Option("--under-review", help="Only uses of break-glass that need a review.")
    ] = False,
    state: Annotated[State | None, typer.Option(help="Only actions in this state.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool's.")] = None,
    run_id: Annotated[str | None, typer.Option("--run", help="Only this run's.")] = None,
    limit: Annotated[int, typer.Option(help="How many to list.")] = 50,
    cursor: Annotated[str | None, typer.Option(help="Where the last list stopped.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """List the actions that you may see, newest first."""
    with connect(url, token, config) as client:
        page = client.actions(
            state=state,
            tool=tool,
            run_id=run_id,
            waiting_for_me=waiting,
            under_review=under_review,
            limit=limit,
            cursor=cursor,
        )
    if as_json:
        print_json(page)
        return
    rows = ((one.id, _state(one), one.requester, _gist(one)) for one in page.items)
    print_table(("ID", "State", "Requester", "Summary"), rows, empty="There are no such actions.")
    if page.next:
        say(f"There are more. Add --cursor {page.next}")


def show(
    action_id: ActionId,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Show the whole of one action."""
    from draftgate.cli.review import print_action

    with connect(url, token, config) as client:
        action = client.get(action_id)
    if as_json:
        print_json(action)
    else:
        print_action(action)


def _state(action: ActionView) -> str:
    remarks = {
        "checking": action.next_check_at,
        "needs a person": action.state is State.UNKNOWN and not action.next_check_at,
        "error": action.erred,
        "amended": action.replaced_by,
        "paused": action.paused,
        "by hand": action.by_hand,
        "under review": action.break_glass and not action.break_glass.closed_by,
    }
    said = ", ".join(remark for remark, holds in remarks.items() if holds)
    return f"{action.state} ({said})" if said else action.state


def _gist(action: ActionView) -> str:
    """A table may cut it short, for it holds no digest to approve."""
    summary, line = action.summary or action.tool, first_changed_line(action.changes)
    gist = summary if len(summary) <= _LONGEST_SUMMARY else f"{summary[:_LONGEST_SUMMARY]}…"
    return f"{gist} (at line {line})" if line else gist
