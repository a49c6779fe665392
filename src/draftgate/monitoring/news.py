"""What an operator cares about in a commit, worked out once for the log, metrics and spans."""

import logging
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from draftgate.core.action import Action
from draftgate.core.authority import unmet
from draftgate.core.tagging import tagged
from draftgate.states import HAS_RUN, OPEN, Code, State
from draftgate.store.batch import Batch

log = logging.getLogger("draftgate.actions")

_ENDS_OF_A_WAIT = {
    None: "approved",
    Code.APPROVAL_DENIED: "rejected",
    Code.APPROVAL_EXPIRED: "expired",
    Code.AMENDED: "amended",
    Code.CANCELLED: "cancelled",
}


class Spell(NamedTuple):
    """Time that an action spent outside the gateway: with people, or in its agent's own tool."""

    action: Action
    since: datetime
    ending: str


def outcomes(batch: Batch) -> Iterator[Action]:
    """The actions that have come to rest. One that is settled or retried does so again."""
    for action in batch.changed.values():
        before, state = batch.was[action.id], action.state
        has_moved = before is None or before.state is not state
        if has_moved and state not in OPEN and state is not State.EXECUTING:
            yield action


def waits(batch: Batch) -> Iterator[Spell]:
    for action in _leaving(batch, State.PENDING):
        since = _last_asked(batch.was[action.id] or action)
        code = None if action.approved_at else action.code
        yield Spell(action, since, _ENDS_OF_A_WAIT.get(code, "invalidated"))


def _last_asked(pending: Action) -> datetime:
    """A withdrawal may have sent it back to people, after it was approved."""
    for place, vote in reversed([*enumerate(pending.votes)]):
        if vote.decision == "withdraw" and not unmet(replace(pending, votes=pending.votes[:place])):
            return vote.at
    return pending.terms.created_at


def agents_runs(batch: Batch) -> Iterator[Spell]:
    for action in _leaving(batch, State.EXECUTING):
        if action.terms.by_agent and action.sent_at:
            yield Spell(action, action.sent_at, action.state.value)


def _leaving(batch: Batch, state: State) -> Iterator[Action]:
    for action in batch.changed.values():
        before = batch.was[action.id]
        if before and before.state is state and action.state is not state and not action.altered:
            yield action


def tell(batch: Batch) -> None:
    """Log a commit. A run id is an agent's text, so it goes into a field and never a message."""
    for action in outcomes(batch):
        level = _level(action)
        if log.isEnabledFor(level):
            state, code = action.state.value, action.code
            why = f": {code}" if code else ""
            fields = tagged(action, event=state, code=code)
            log.log(level, "%s is %s%s.", action.id, state, why, extra=fields)
    if not log.isEnabledFor(logging.INFO):
        return
    says_all = log.isEnabledFor(logging.DEBUG)
    for event, about, run_id in batch.recorded:
        if (is_refusal := event.type.endswith("_refused")) or says_all:
            code = event.data.get("code")
            where = {"tenant": batch.tenant, "run_id": run_id, "actor": event.actor}
            log.log(
                logging.INFO if is_refusal else logging.DEBUG,
                "%s%s.",
                event.type.replace("_", " ").capitalize(),
                f": {code}" if code else "",
                extra=tagged(about, event=event.type, code=code, **where),
            )


def _level(action: Action) -> int:
    if action.state is State.UNKNOWN:
        return logging.WARNING
    is_routine = action.is_read and action.state in HAS_RUN and not action.terms.required
    return logging.DEBUG if is_routine else logging.INFO
