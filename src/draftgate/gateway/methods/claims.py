"""For an action that its agent runs: claim, renew and report."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, get_args

from msgspec.structs import replace

from draftgate.canonical import JsonObject, copy
from draftgate.core import claims
from draftgate.core.access import is_proposer, may_see
from draftgate.core.action import Action
from draftgate.core.commands import Renew, Take, TimeOut
from draftgate.core.drafts import Drafted
from draftgate.core.people import Caller
from draftgate.errors import Forbidden, NotFinished, NotFound, Problem
from draftgate.gateway import intake
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.drafting import draft_again
from draftgate.gateway.methods.reads import Reads
from draftgate.gateway.performing import reported
from draftgate.gateway.presenting import action_view
from draftgate.gateway.proposals import Answer
from draftgate.identity import actor_of, principal_keys
from draftgate.states import Ending, State
from draftgate.store.batch import Batch
from draftgate.tools.agents import described
from draftgate.views import ActionView, ClaimView


class Claims(Reads):
    async def claim(
        self,
        caller: Caller,
        action_id: str,
        *,
        key: str,
        state: JsonObject | None = None,
        renews: bool = True,
    ) -> ClaimView:
        """Check an approved action again, and hand it to the one caller who is to run it.

        `key` is a secret that the caller makes up for this claim. `state` is what the target is
        like now. If the caller never `renews`, its lease covers the tool's whole time limit.
        """
        self._require_room(0)
        holder = claims.holder_of(intake.claim_key(key))
        seen = intake.within_limits(state or {}, "state", self.config.limits)
        found = (await self._read(caller, action_id)).action
        fresh, lease = await self._draft_again(found, seen), self.config.execution.lease
        if not renews:
            lease += timedelta(seconds=self._timeout(found))

        def job(batch: Batch) -> Answer:
            actor = actor_of(batch, caller)
            action = apply(batch, stored(batch, found.id), Take(actor, holder=holder))
            return Answer(self._executor.hand_out(batch, action, holder, fresh, lease), actor)

        action, actor, _ = await self.store.write(
            caller.tenant, job, actions=[found.id], principals=principal_keys(caller)
        )
        view = action_view(action, actor, self.clock(), self.url)
        if view.code:
            raise Problem.for_action(view.id, view.code, view.error)
        if view.state is not State.EXECUTING:
            raise NotFinished("It is approved, and may not start yet. Claim it again later.")
        return ClaimView(view, copy(action.terms.params), lease.total_seconds())

    async def renew(
        self, caller: Caller, action_id: str, *, key: str, wait: float = 0
    ) -> ActionView:
        """Say that the tool is still running. Past its time limit the outcome is `unknown`."""

        def say(batch: Batch, action: Action, attempt: int) -> Action:
            until = max(batch.now + self.config.execution.lease, action.lease_until or batch.now)
            action = apply(batch, action, Renew(attempt, until))
            is_late = claims.has_overrun(action, self._timeout(action), batch.now)
            return apply(batch, action, TimeOut(attempt)) if is_late else action

        return await self._hear(caller, action_id, key, say, wait)

    async def report(
        self,
        caller: Caller,
        action_id: str,
        *,
        key: str,
        ending: Ending,
        result: Any = None,
        message: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Say how the tool ended. That counts also after the lease has lapsed."""
        intake.one_of(ending, "ending", get_args(Ending))
        message = intake.note(message, "message")

        def say(batch: Batch, action: Action, attempt: int) -> Action:
            served = self._catalog.find(caller.tenant, action.terms.tool)
            may_repeat = bool(served and served.tool.spec.open_ended)
            outcome = reported(action, ending, result, message, may_repeat, self.config.limits)
            finish = self._executor.finish(action, outcome, batch.now)
            return apply(batch, action, replace(finish, attempt=attempt))

        return await self._hear(caller, action_id, key, say, wait)

    async def _hear(
        self,
        caller: Caller,
        action_id: str,
        key: str,
        say: Callable[[Batch, Action, int], Action],
        wait: float,
    ) -> ActionView:
        """Word of a running tool is never refused for want of room, or for older rules."""
        intake.wait(wait, self.config.limits)
        action_id, holder = intake.action_id(action_id), claims.holder_of(intake.claim_key(key))

        def job(batch: Batch) -> Answer:
            actor, action = actor_of(batch, caller), stored(batch, action_id)
            if not may_see(actor, action):
                raise NotFound
            if not is_proposer(actor, action):
                raise Forbidden("Only whoever claimed this action may report on it.")
            return Answer(say(batch, action, claims.attempt_of(action, holder)), actor)

        with self._waiters.watch(caller.tenant, action_id) as watch:
            answer = await self.store.write(
                caller.tenant, job, actions=[action_id], principals=principal_keys(caller)
            )
            return await self._show(caller, answer, watch, wait)

    async def _draft_again(self, action: Action, state: JsonObject) -> Drafted | str:
        served = self._catalog.find(action.terms.tenant, action.terms.tool)
        if served is None or not served.tool.spec.by_agent:
            return "The tool has changed."
        fresh = await draft_again(served.tool, action.terms)
        return fresh if isinstance(fresh, str) else described(fresh, {"state": state})

    def _timeout(self, action: Action) -> float:
        served = self._catalog.find(action.terms.tenant, action.terms.tool)
        return served.tool.spec.timeout if served else 0
