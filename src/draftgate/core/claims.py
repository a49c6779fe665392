"""Actions that their agent runs. These are steps, as in `steps`.

Whoever claims one stands where a worker would: it holds the lease under an attempt number, and its
reports go through the same steps. Its name in `Action.node` is made from a key that it chose.
"""

from datetime import datetime, timedelta

from draftgate.canonical import digest
from draftgate.core import commands
from draftgate.core.action import Action
from draftgate.core.steps import Stepped
from draftgate.errors import AlreadyClaimed, Forbidden, PreviewOnly
from draftgate.states import State


def holder_of(key: str) -> str:
    return f"claim_{digest(key.encode())[7:39]}"


def take(action: Action, command: commands.Take, now: datetime) -> Stepped:
    """Only says that it may. `Claim` and `Start` follow, as they do for a worker."""
    if not action.terms.by_agent:
        raise Forbidden(f"The gateway runs {action.terms.tool} itself, so nobody claims it.")
    if action.terms.by_hand:
        raise PreviewOnly(action_id=action.id)
    if action.state is State.APPROVED:
        # Or a late copy of the first claim would start a retry that nobody is there to run.
        if action.node == command.holder:
            raise AlreadyClaimed("This key has been used. Claim it with a new one.")
        return action, []
    if action.state is State.EXECUTING and action.node == command.holder:  # its reply was lost
        return action, []
    raise AlreadyClaimed(action_id=action.id)


def attempt_of(action: Action, holder: str) -> int:
    """The attempt that a holder may report on, also after it was given up for lost."""
    if action.node == holder:
        return action.attempt
    for straggler in action.stragglers:
        if straggler.node == holder:
            return straggler.attempt
    raise Forbidden("That is not the key that this action was claimed with.")


def has_overrun(action: Action, timeout: float, now: datetime) -> bool:
    return action.sent_at is not None and now >= action.sent_at + timedelta(seconds=timeout)
