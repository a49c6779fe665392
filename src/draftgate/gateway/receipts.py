"""Giving a person an action's receipt."""

from draftgate.audit.issuing import issue
from draftgate.core.access import may_see
from draftgate.core.action import Action
from draftgate.core.commands import Look
from draftgate.core.people import Caller
from draftgate.errors import Forbidden, NotFound
from draftgate.gateway import intake
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.lifecycle import Lifecycle
from draftgate.identity import actor_of
from draftgate.store.batch import Batch


class Receipts(Lifecycle):
    async def receipt(self, caller: Caller, action_id: str) -> bytes:
        """A JSON file for `draftgate receipt verify`. It withholds terms with sensitive values."""
        action_id = intake.action_id(action_id)

        def find(batch: Batch) -> Action:
            actor, action = actor_of(batch, caller), stored(batch, action_id)
            if not may_see(actor, action):
                raise NotFound
            if actor.agent:  # the terms hold the draft's facts
                raise Forbidden("Only a person may have a receipt.")
            return apply(batch, action, Look())  # which records its expiry

        return (await issue(self.store, caller.tenant, find)).file()
