"""When a proposal is one that the gateway has seen before."""

from collections.abc import Iterable
from datetime import datetime

from draftgate.canonical import JsonObject, same
from draftgate.core.action import REJECTION_HOLDS, Action
from draftgate.core.commands import Echo
from draftgate.core.masking import masks_of
from draftgate.errors import ApprovalMismatch
from draftgate.states import OPEN, Code, State

_NO_NEWS = (State.EXPIRED, State.CANCELLED, State.DENIED)
NEVER_RAN = (*_NO_NEWS, State.INVALIDATED)


def still_answers(action: Action, now: datetime) -> bool:
    """Whether the same call again gets this action, rather than a new one."""
    if action.altered:  # it may have run, whatever its row now says
        return True
    if action.terms.undoes:  # the original names its undo, whoever asks
        return False
    if action.code is Code.AMENDED and action.terms.call_id is None:
        return action.terms.names_run or _is_lately_amended(action, now)
    if action.is_read:
        return action.state in (OPEN if action.terms.by_agent else (State.PENDING,))
    if action.terms.call_id is not None:
        return True
    if action.terms.until_delivered:
        # A rejection answers for as long as it stands, which `standing_rejection` knows.
        return action.state not in _NO_NEWS and not action.delivered
    return not is_void(action) or action.answers_twins


def is_void(action: Action) -> bool:
    """Whether it has not run, and has no approval to run or retry under."""
    return action.state in NEVER_RAN or action.code is Code.LOST_IN_RESTORE


def may_be_respelled(action: Action) -> bool:
    """Of a denied draft, even "those are its parameters" is more than an agent may learn."""
    return action.code is not Code.POLICY_DENIED


def standing_rejection(
    twins: Iterable[Action], requester: str, run_id: str, now: datetime
) -> Action | None:
    """A rejection of this requester's: for good in its run, and for an hour in any other."""
    for twin in twins:
        rejection, terms = twin.rejection, twin.terms
        if rejection is None or twin.reopened or terms.requester != requester:
            continue
        if terms.run_id == run_id or now < rejection.at + REJECTION_HOLDS:
            return twin
    return None


def standing_amendment(twins: Iterable[Action], run_id: str | None, now: datetime) -> Action | None:
    """An amendment answers the original for good in its run. Where no run is named, for an hour."""
    for twin in twins:
        is_in_run = twin.terms.run_id == run_id if run_id else _is_lately_amended(twin, now)
        if twin.code is Code.AMENDED and is_in_run:
            return twin
    return None


def _is_lately_amended(action: Action, now: datetime) -> bool:
    return action.replaced_at is not None and now < action.replaced_at + REJECTION_HOLDS


def echo_of(rejected: Action) -> Echo:
    vote = rejected.votes[-1]
    said = f': "{vote.note}"' if vote.note else "."
    return Echo(f"{vote.by} rejected the same request as {rejected.id}{said}", rejected.id)


def never_ran(action: Action, now: datetime) -> bool:
    """Whether it has not run, and never can."""
    is_spent = action.state is State.FAILED and not action.may_be_retried(now)
    return not action.altered and (action.state in NEVER_RAN or is_spent)


def is_doubted(action: Action | None, now: datetime) -> bool:
    """Whether a write identical to this one is a likely duplicate."""
    return bool(action and action.doubted_until and now < action.doubted_until)


def differences(action: Action, tool: str, run_id: str, input: JsonObject) -> list[JsonObject]:
    """How a call differs from the action's, in the caller's own words.

    Drafted values stay out: the caller's draft has not been past policy.
    """
    terms = action.terms
    pairs = {"tool": (terms.tool, tool), "run_id": (terms.run_id, run_id)}
    found = [
        {"field": name, "approved": then, "given": now}
        for name, (then, now) in pairs.items()
        if then != now
    ]
    if action.erased_at:  # there is nothing to compare its input with
        return found
    masks = {"approved": terms.input_masks, "given": masks_of(terms.sensitive, input)}
    for name in sorted(terms.input.keys() | input.keys()):
        sides = {"approved": terms.input, "given": input}
        values = {side: source[name] for side, source in sides.items() if name in source}
        if len(values) == 1 or not same(*values.values()):
            shown = {side: masks[side].member(name, value) for side, value in values.items()}
            found.append({"field": f"input.{name}", **shown})
    return found


def mismatch(action: Action, found: list[JsonObject]) -> ApprovalMismatch:
    fields = ", ".join(difference["field"] for difference in found)
    return ApprovalMismatch(
        f"This call differs from action {action.id} in {fields}. Send what was proposed, "
        "or propose this as a new call.",
        action_id=action.id,
        differences=found,
    )
