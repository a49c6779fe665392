"""What other rows hold of an erased action, removed in the transaction that changes it."""

from draftgate.core.action import Action
from draftgate.core.erasing import needs
from draftgate.gateway import grants, strikes
from draftgate.store import wiping
from draftgate.store.batch import COPY, Batch


def drop(batch: Batch, before: Action, erased: Action) -> None:
    needed = needs(erased, batch.now)
    for key in batch.calls.naming(erased.id):
        if key.startswith(strikes.PREFIX):
            if not needed.strikes:
                strikes.remove(batch, key, erased.id)
        elif not key.startswith(COPY):
            is_needed = needed.doubt if key == before.terms.fingerprint else needed.calls
            if not is_needed:
                batch.calls.put(key, None)
    for source in before.copies:
        batch.calls.discard(batch.copy_key(source, erased.id))
    if erased.has_made_grant:
        grants.erase(batch, erased)
    if before.terms.charges:
        batch.forget_charges(before.terms.charges)
    batch.once(wiping.owe)
