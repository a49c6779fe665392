"""Saying how an action stands after a command."""

import typer

from draftgate.cli.output import print_json
from draftgate.display import visible
from draftgate.states import State
from draftgate.views import ActionView


def report(action: ActionView, as_json: bool) -> None:
    from draftgate.cli.review import standing
    from draftgate.sheet.essentials import needs

    if as_json:
        print_json(action)
        return
    lifted = " The rejection is lifted." if action.reopened else ""
    typer.echo(f"{action.id} is {standing(action)}.{lifted}")
    if action.state is State.PENDING:
        for need in action.required:
            typer.echo(f"  {visible(needs(need))}")


def raise_if_it_went_wrong(action: ActionView) -> None:
    from draftgate.client.reasons import reason

    if action.code or action.erred:
        raise reason(action)
