"""Applying a command within a transaction, and what follows from it for identical actions."""

from draftgate.core.action import Action
from draftgate.core.commands import Command, Echo, Supersede
from draftgate.core.transitions import transition
from draftgate.states import State
from draftgate.store import searches
from draftgate.store.batch import Batch

_HAPPENED = (State.EXECUTED, State.COMPLETED)


def apply(batch: Batch, action: Action, command: Command) -> Action:
    """Put a command through the transition function, keep what results, and raise any refusal."""
    result = transition(action, command, batch.now)
    batch.save(action, result)
    if result.refusal:
        raise result.refusal
    after = result.action
    was_doubted = action.state is not State.EXECUTING or action.has_happened
    if after.state in _HAPPENED and action.state not in _HAPPENED and was_doubted:
        # Identical actions were asked for while this one was in doubt. They would now repeat it.
        for twin in _open_twins(batch, after):
            apply(batch, twin, Supersede(after.id, is_sure=after.doubted_until is None))
    elif after.doubted_until and not action.doubted_until:
        # Those that a rule allowed were queued behind it, and would repeat it unseen.
        for twin in _open_twins(batch, after):
            if not twin.terms.required:
                apply(batch, twin, Supersede(after.id, is_sure=False))
    elif after.rejection and not action.rejection:
        for twin in _open_twins(batch, after):
            if twin.terms.requester == after.terms.requester:
                apply(batch, twin, Echo(after.id, after.rejection))
    return after


def _open_twins(batch: Batch, action: Action) -> list[Action]:
    ids = searches.open_twins(batch, action.terms.fingerprint)
    batch.actions.expect(ids)
    return list(filter(None, map(batch.actions.get, ids)))
