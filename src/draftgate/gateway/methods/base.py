"""What the gateway's methods share: making a request, waiting, and showing the action."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from draftgate.canonical import JsonObject
from draftgate.core.action import Action, Event
from draftgate.core.commands import Look, Request
from draftgate.core.people import Actor, Caller
from draftgate.core.transitions import as_of
from draftgate.errors import (
    DraftRefused,
    Forbidden,
    InvalidInput,
    Problem,
    RateLimited,
    ToolDisabled,
    Unavailable,
    UnknownTool,
)
from draftgate.gateway import intake
from draftgate.gateway.applying import apply, seen_by, stored
from draftgate.gateway.candidates import Proposed
from draftgate.gateway.executor import HEAD_START
from draftgate.gateway.foresight import Looks, outdated
from draftgate.gateway.lifecycle import Lifecycle
from draftgate.gateway.presenting import action_view
from draftgate.gateway.proposals import Answer
from draftgate.gateway.signatures import signed
from draftgate.gateway.waiters import Watch
from draftgate.identity import actor_of, principal_keys
from draftgate.states import Code, State
from draftgate.store.batch import Batch
from draftgate.tools.aside import aside_if_many
from draftgate.views import ActionView

_QUEUED_PER_BACKLOG = 10
# The other refusals of a proposal are recorded with the action that they are about.
_WITHOUT_A_TRACE = (UnknownTool, ToolDisabled, Forbidden, InvalidInput, DraftRefused, RateLimited)


class Base(Lifecycle):
    @cached_property
    def _looks(self) -> Looks:
        return Looks()

    async def _disconnect(self) -> None:
        await self._looks.stop()
        await super()._disconnect()

    async def _taken_in(self, input: Any) -> JsonObject:
        return await aside_if_many(input, intake.tool_input, input, self.config.limits)

    async def _propose(self, call: Proposed, wait: float) -> ActionView:
        self._require_room(wait)
        try:
            with self.monitor.proposing(call.caller.tenant, call.run_id) as trace:
                call = replace(call, trace=trace) if trace else call
                answer = await self._proposals.propose(call, is_awaited=wait >= HEAD_START)
                self.monitor.proposed(answer.action)
        except _WITHOUT_A_TRACE as problem:
            await self._record_unproposed(call, problem)
            raise
        return await self._show_new(call.caller, answer, wait)

    async def _record_unproposed(self, call: Proposed, problem: Problem) -> None:
        """The name of a tool that is not served is the caller's own text, so it is left out."""
        caller = call.caller
        tool = call.tool if self._catalog.find(caller.tenant, call.tool) else None

        def job(batch: Batch) -> None:
            actor = actor_of(batch, caller)
            data = {"code": problem.code, "tool": tool, "requester": actor.requester.name}
            batch.record([Event("proposal_refused", actor.name, data)], run_id=call.run_id)

        with suppress(Problem):
            await self.store.write(caller.tenant, job, principals=principal_keys(caller))

    async def _show_new(self, caller: Caller, answer: Answer, wait: float) -> ActionView:
        with self._waiters.watch(caller.tenant, answer.action.id) as watch:
            # A new action can have changed only in a later commit, which is announced after this.
            may_be_stale = wait and answer.replayed and answer.action.in_progress
            latest = await self._read(caller, answer.action.id) if may_be_stale else answer
            view = await self._show(caller, latest, watch, wait)
        view.replayed = answer.replayed
        return view

    def _require_room(self, wait: float) -> None:
        """Outcomes and leases are never refused, so the writer's queue is bounded here."""
        intake.wait(wait, self.config.limits)
        if self.store.writer.backlog >= _QUEUED_PER_BACKLOG * self.config.limits.backlog:
            raise Unavailable("The gateway is overloaded. Nothing was stored. Try again soon.")

    async def _noted(
        self, request: type[Request], caller: Caller, action_id: str, note: str | None, wait: float
    ) -> ActionView:
        note = intake.note(note)
        return await self._request(caller, action_id, lambda by: request(by, note), wait)

    async def _request(
        self,
        caller: Caller,
        action_id: str,
        request: Callable[[Actor], Request],
        wait: float,
        passkey: str | None = None,
    ) -> ActionView:
        self._require_room(wait)
        action_id = intake.action_id(action_id)

        def job(batch: Batch) -> Answer:
            actor, action = actor_of(batch, caller), stored(batch, action_id)
            action = apply(batch, action, signed(batch, self.url, action, request(actor), passkey))
            return Answer(self._executor.advance(batch, action), actor)

        with self._waiters.watch(caller.tenant, action_id) as watch:
            answer = await self.store.write(
                caller.tenant, job, actions=[action_id], principals=principal_keys(caller)
            )
            return await self._show(caller, answer, watch, wait)

    async def _show(self, caller: Caller, answer: Answer, watch: Watch, wait: float) -> ActionView:
        async def read() -> Action:
            return (await self._read(caller, answer.action.id)).action

        action = await watch.settle(answer.action, wait, read) if wait else answer.action
        action = await self._judged(action)
        actor = answer.actor
        showing = (action, actor, self.clock(), self.url)
        view = await aside_if_many(action.terms.params, action_view, *showing)
        if not actor.agent and outdated(self._catalog, action):  # which spares most a second read
            view.outdated = await self.store.read(
                caller.tenant, lambda batch: self._outdated(batch, action)
            )
        return view

    def _outdated(self, batch: Batch, action: Action) -> Code | None:
        """During a deploy, another node may have the tool and the rules that it needs."""
        code = outdated(self._catalog, action)
        return code if code and not self._node.leaves_to_peers(batch, action) else None

    async def _read(self, caller: Caller, action_id: str) -> Answer:
        action_id = intake.action_id(action_id)

        def job(batch: Batch) -> Answer:
            actor = actor_of(batch, caller)
            return Answer(seen_by(batch, actor, action_id), actor)

        action, actor, _ = await self.store.read(
            caller.tenant, job, actions=[action_id], principals=principal_keys(caller)
        )
        return Answer(await self._judged(action), actor)

    async def _judged(self, action: Action) -> Action:
        """Only the writer may say "expired": its intent may be committing at this very moment."""

        def job(batch: Batch) -> Action:
            looked = apply(batch, stored(batch, action.id), Look())
            return self._executor.vet(batch, looked) if looked.terms.by_hand else looked

        judged = as_of(action, self.clock())
        has_expired = judged.state is State.EXPIRED and judged is not action
        if has_expired or (action.terms.by_hand and judged.state is State.APPROVED):
            return await self.store.write(action.terms.tenant, job, actions=[action.id])
        return judged
