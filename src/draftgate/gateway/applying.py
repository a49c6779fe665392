"""Applying a command within a transaction, and what follows from it for identical actions."""

from dataclasses import replace

from draftgate.core.action import Action
from draftgate.core.calls import NEVER_RAN, is_doubted
from draftgate.core.commands import Command, Echo, Link, Retry, Supersede
from draftgate.core.people import Principal, fold
from draftgate.core.transitions import transition
from draftgate.errors import NotFound
from draftgate.states import State
from draftgate.store import searches
from draftgate.store.batch import Batch

_HAPPENED = (State.EXECUTED, State.COMPLETED)


def apply(batch: Batch, action: Action, command: Command) -> Action:
    """Put a command through the transition function, keep what results, and raise any refusal."""
    if isinstance(command, Retry):
        command = replace(command, is_duplicate=_is_duplicate(batch, action))
    result = transition(action, command, batch.now)
    batch.save(action, result)
    if result.refusal:
        raise result.refusal
    after = result.action
    was_doubted = action.state is not State.EXECUTING or action.has_happened or action.resends
    if (
        after.state in _HAPPENED
        and action.state not in _HAPPENED
        and (was_doubted or after.may_double)
    ):
        # Identical actions were asked for while this one was in doubt, and would now repeat it.
        # After a timely error answer, those that a person approved are theirs to want.
        for twin in _open_twins(batch, after):
            if was_doubted or not twin.terms.required:
                apply(batch, twin, Supersede(after.id, is_sure=not after.erred))
    elif after.rejection and not action.rejection:
        for twin in _open_twins(batch, after):
            if twin.terms.requester == after.terms.requester:
                apply(batch, twin, Echo(after.id, after.rejection))
    has_run = after.state not in NEVER_RAN
    is_turned = has_run is (action.state in NEVER_RAN)
    if is_turned and after.terms.undoes and (original := batch.actions.get(after.terms.undoes)):
        apply(batch, original, Link(after.id, has_run))
    return after


def stored(batch: Batch, action_id: str) -> Action:
    if action := batch.actions.get(action_id):
        return action
    raise NotFound


def people_behind(batch: Batch, action: Action) -> dict[str, Principal]:
    """The requester, the agent and the approvers, if they are still active."""
    names = filter(None, (action.terms.requester, action.terms.agent, *action.approvers))
    found = (batch.principals.get(fold(name)) for name in names)
    return {principal.name: principal for principal in found if principal and principal.active}


def _is_duplicate(batch: Batch, action: Action) -> bool:
    twin = batch.doubted(action.terms.fingerprint)
    is_another = twin is not None and twin.id not in (action.id, action.terms.repeats)
    return bool(twin and is_another and twin.state in _HAPPENED and is_doubted(twin, batch.now))


def _open_twins(batch: Batch, action: Action) -> list[Action]:
    ids = searches.open_twins(batch, action.terms.fingerprint)
    batch.actions.expect(ids)
    return list(filter(None, map(batch.actions.get, ids)))
