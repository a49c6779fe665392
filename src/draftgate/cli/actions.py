"""`draftgate list` and `draftgate show`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.options import AsJson, ConfigPath, Token, Url
from draftgate.cli.output import print_json, print_table, say
from draftgate.cli.remote import connect
from draftgate.diffs import first_changed_line
from draftgate.errors import InvalidInput, NotFound
from draftgate.states import State
from draftgate.views import ActionView

if TYPE_CHECKING:
    from draftgate.client import Client

START_OF_ID = r"act_[0-9a-f]{1,32}"
SEVERAL = "Several actions have an id that begins so. Give more of it."
_WHOLE_ID = len("act_") + 32
_LONGEST_SUMMARY = 100
_INBOX_WORDS = {
    "waiting": State.PENDING,
    "running": State.EXECUTING,
    "done": State.COMPLETED,
    "rejected": State.DENIED,
    "out-of-date": State.INVALIDATED,
}


def _named_state(text: str) -> State:
    word = text.lower().replace(" ", "-")
    try:
        return _INBOX_WORDS.get(word) or State(word)
    except ValueError:
        raise typer.BadParameter(f"give one of {', '.join([*State, *_INBOX_WORDS])}") from None


def list_actions(
    waiting: Annotated[bool, typer.Option("--waiting", help="Only what you can approve.")] = False,
    under_review: Annotated[
        bool, typer.Option("--under-review", help="Only uses of break-glass that need a review.")
    ] = False,
    search: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help="Only those that show these, such as an order number."),
    ] = None,
    state: Annotated[
        State | None,
        typer.Option(
            "--state",
            parser=_named_state,
            metavar="STATE",
            help="Only those in this state. The inbox's words work too, such as rejected.",
        ),
    ] = None,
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
            search=search,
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
    empty = "None so far." if page.next else "There are no such actions."
    hint = " To go by an order number, use --search." if run_id or tool else ""
    print_table(("ID", "State", "Requester", "Summary"), rows, empty=empty + hint)
    if page.next:
        say(f"There are more. Add --cursor {page.next}")


def show(
    action_id: Annotated[
        str, typer.Argument(metavar="ID", help="As `draftgate list` shows it, or its start.")
    ],
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Show the whole of one action."""
    from draftgate.cli.review import print_action

    with connect(url, token, config) as client:
        action = client.get(_whole_id(client, action_id))
    if as_json:
        print_json(action)
    else:
        print_action(action)


def _whole_id(client: "Client", start: str) -> str:
    if len(start) >= _WHOLE_ID or not re.fullmatch(START_OF_ID, start):
        return start
    ids, cursor = list[str](), None
    while True:
        page = client.actions(search=start, cursor=cursor)
        ids += (one.id for one in page.items if one.id.startswith(start))
        if ids[1:]:
            raise InvalidInput(SEVERAL)
        if not (cursor := page.next):
            break
    if not ids:
        raise NotFound
    return ids[0]


def _state(action: ActionView) -> str:
    remarks = {
        "checking": action.next_check_at,
        "needs a person": action.state is State.UNKNOWN and not action.next_check_at,
        "error": action.erred,
        "out of date": action.outdated,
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
