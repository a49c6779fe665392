"""Applying a command within a transaction, and what follows from it for identical actions."""

from msgspec.structs import replace

from draftgate.core.access import may_see, unseen
from draftgate.core.action import Action
from draftgate.core.calls import echo_of, is_doubted, is_void, standing_rejection
from draftgate.core.commands import (
    Amend,
    BreakGlass,
    Command,
    Conclude,
    Echo,
    Link,
    Retry,
    Start,
    Supersede,
    Veto,
    Withdraw,
)
from draftgate.core.people import Actor, Principal
from draftgate.core.transitions import transition
from draftgate.errors import NotFound
from draftgate.gateway import grants, remnants, strikes
from draftgate.gateway.judging import twins_of
from draftgate.gateway.signatures import passkeys_behind
from draftgate.identity.people import current
from draftgate.states import HAS_RUN, State
from draftgate.store import searches
from draftgate.store.batch import Batch


def apply(batch: Batch, action: Action, command: Command) -> Action:
    """Put a command through the transition function, keep what results, and raise any refusal."""
    result = transition(action, _informed(batch, action, command), batch.now)
    batch.save(action, result)
    if result.refusal:
        raise result.refusal
    after = result.action
    if after.erased_at and after is not action:
        remnants.drop(batch, action, after)
    if after.has_made_grant and isinstance(command, Withdraw | Veto | Amend):
        grants.take_back(batch, after, command.by)
    is_unapproved = action.state is State.APPROVED and after.state is State.PENDING
    if after.state in HAS_RUN and action.state not in HAS_RUN:
        _supersede_twins(batch, action, after)
    elif after.rejection and not action.rejection:
        strikes.recount(batch, after)
        for twin in _open_twins(batch, after):
            if twin.terms.requester == after.terms.requester:
                apply(batch, twin, echo_of(after))
    elif after.reopened and not (action.reopened or action.erased_at):
        strikes.recount(batch, after)
    elif is_unapproved and (echo := _standing_echo(batch, after)):
        # Its approval was all that kept an identical action's rejection from answering it.
        return apply(batch, after, echo)
    has_run = not is_void(after)
    is_turned = has_run is is_void(action)
    if is_turned and after.terms.undoes and (original := batch.actions.get(after.terms.undoes)):
        apply(batch, original, Link(after.id, has_run))
    return after


def stored(batch: Batch, action_id: str) -> Action:
    if action := batch.actions.get(action_id):
        return action
    raise NotFound


def seen_by(batch: Batch, actor: Actor, action_id: str) -> Action:
    if not may_see(actor, action := stored(batch, action_id)):
        raise unseen(actor, action)
    return action


def people_behind(batch: Batch, action: Action) -> dict[str, Principal]:
    """Those of its people who are still active."""
    found = (current(batch, name) for name in action.people)
    return {principal.name: principal for principal in found if principal and principal.active}


def _informed(batch: Batch, action: Action, command: Command) -> Command:
    """The command, with what its step must know of other rows."""
    if isinstance(command, Retry):
        over = tuple(one.budget for one in action.terms.charges if one.exceeds(batch.taken(one)))
        echo, is_duplicate = _standing_echo(batch, action), _is_duplicate(batch, action)
        rejection = action.terms.masks.text(echo.error) if echo else None
        return replace(command, is_duplicate=is_duplicate, over_budget=over, rejection=rejection)
    if isinstance(command, BreakGlass):
        return replace(command, overdue=_overdue_review(batch, command.by.name))
    if isinstance(command, Start | Conclude) and action.signers:
        return replace(command, passkeys=passkeys_behind(batch, action))
    return command


def _standing_echo(batch: Batch, action: Action) -> Echo | None:
    terms = action.terms
    twins = twins_of(batch, terms.fingerprint)
    rejected = standing_rejection(twins, terms.requester, terms.run_id, batch.now)
    return echo_of(rejected) if rejected else None


def _overdue_review(batch: Batch, name: str) -> str | None:
    ids = searches.under_review(batch, name)
    batch.actions.expect(ids)
    for action in filter(None, map(batch.actions.get, ids)):
        if action.under_review and batch.now >= action.under_review.review_by:
            return action.id
    return None


def _supersede_twins(batch: Batch, before: Action, after: Action) -> None:
    """Identical actions that were asked for while this one was in doubt would now repeat it.

    After a timely error answer, those that a person approves are theirs to want.
    """
    was_doubted = before.state is not State.EXECUTING or before.has_happened or before.resends
    # By what it was: an erased action drops its fingerprint as its last attempt answers.
    for twin in _open_twins(batch, before) if was_doubted or after.may_double else ():
        if was_doubted or not twin.terms.required or twin.terms.grant:
            apply(batch, twin, Supersede(after.id, is_sure=not after.erred))


def _is_duplicate(batch: Batch, action: Action) -> bool:
    twin = batch.doubted(action.terms.fingerprint)
    is_another = twin is not None and twin.id not in (action.id, action.terms.repeats)
    return bool(twin and is_another and twin.state in HAS_RUN and is_doubted(twin, batch.now))


def _open_twins(batch: Batch, action: Action) -> list[Action]:
    ids = searches.open_twins(batch, action.terms.fingerprint)
    batch.actions.expect(ids)
    return list(filter(None, map(batch.actions.get, ids)))
