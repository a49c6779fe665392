"""The gateway's public face. Every door, and any program that embeds it, calls these methods."""

import secrets
from collections.abc import Mapping
from functools import partial
from typing import Any, get_args

from draftgate.authoring import Description, Proposal
from draftgate.core import calls
from draftgate.core.access import is_owner
from draftgate.core.commands import (
    Approve,
    Cancel,
    Deliver,
    Execute,
    Reject,
    Reopen,
    Resolve,
    Retry,
    Undo,
)
from draftgate.core.people import Caller
from draftgate.errors import Problem
from draftgate.gateway import intake
from draftgate.gateway.applying import apply
from draftgate.gateway.candidates import Proposed
from draftgate.gateway.drafting import draft
from draftgate.gateway.methods.claims import Claims
from draftgate.gateway.methods.controls import Controls
from draftgate.gateway.methods.oversight import Oversight
from draftgate.gateway.methods.several import Several
from draftgate.gateway.performing import call_of, look
from draftgate.gateway.presenting import preview_view, tool_view
from draftgate.states import ATTEMPTED, ExecuteMode, Resolution, State
from draftgate.store.batch import Batch
from draftgate.tools.line import Line
from draftgate.tools.undoing import undo_input, undo_name
from draftgate.views import ActionView, Preview, ToolView


class Gateway(Controls, Claims, Several, Oversight):
    """Use it as `async with Gateway() as gateway`.

    Each method takes the `Caller` first, and raises a `Problem` when it refuses. With `wait`, it
    holds its answer for up to that many seconds while the action is in progress.
    """

    # Proposing

    async def tools(self, caller: Caller) -> list[ToolView]:
        """The tools that the caller can propose, with their input schemas."""
        actor = await self.identify(caller)
        return [tool_view(served) for served in self._proposals.offered(caller.tenant, actor)]

    def listed_as(self, tenant: str, name: str) -> ToolView | None:
        """The tool that MCP clients know by this name."""
        served = self._catalog.listed_as(tenant, name)
        return tool_view(served) if served else None

    async def preview(self, caller: Caller, tool: str, input: Mapping[str, Any]) -> Preview:
        """The draft and policy's decision. Nothing is stored."""
        actor, now = await self.identify(caller), self.clock()
        given = await self._taken_in(input)
        served = self._proposals.served(
            caller.tenant, actor, intake.identifier(tool, "tool"), given
        )
        proposal = Proposal(caller.tenant, actor.requester.name, actor.agent, None, now)
        drafted = await draft(served.tool, given, proposal)
        judged = await self._proposals.foresee(caller.tenant, actor, served.policy, drafted)
        return preview_view(served.policy, given, drafted, judged, actor)

    async def propose(
        self,
        caller: Caller,
        tool: str,
        input: Mapping[str, Any],
        *,
        run_id: str,
        call_id: str | None = None,
        rationale: str | None = None,
        execute: ExecuteMode = "auto",
        description: Description | None = None,
        wait: float = 0,
    ) -> ActionView:
        """A new action or, marked `replayed`, the one that already answers this call."""
        intake.one_of(execute, "execute", get_args(ExecuteMode))
        call = Proposed(
            caller,
            intake.identifier(tool, "tool"),
            await self._taken_in(input),
            intake.identifier(run_id, "run_id"),
            intake.optional_identifier(call_id, "call_id"),
            intake.note(rationale, "rationale"),
            execute,
            description=intake.description(description, execute, self.config.limits),
        )
        return await self._propose(call, wait)

    async def call(
        self,
        caller: Caller,
        tool: str,
        input: Mapping[str, Any],
        *,
        run_id: str | None = None,
        call_id: str | None = None,
        line: Line | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Propose for a caller that may have no ids, and that repeats a call when it times out.

        With no `call_id`, the same call gets the same action until `deliver`, and then a new one.
        """
        call = Proposed(
            caller,
            intake.identifier(tool, "tool"),
            await self._taken_in(input),
            intake.optional_identifier(run_id, "run_id") or f"run_{secrets.token_hex(12)}",
            intake.optional_identifier(call_id, "call_id"),
            names_run=run_id is not None,
            until_delivered=call_id is None,
            line=line,
        )
        return await self._propose(call, wait)

    def deliver(self, tenant: str, action_id: str, state: State, has_arrived: bool = True) -> None:
        """Note that its caller has been told of this state. Later calls on this node see that."""

        def job(batch: Batch) -> None:
            if action := batch.actions.get(action_id):
                apply(batch, action, Deliver(state, has_arrived))

        # If the note is lost, the same call collects the outcome again, which is safe.
        self.store.write_soon(tenant, job, actions=[action_id])

    async def still_shows(self, caller: Caller, action_id: str) -> bool:
        """Whether the target shows a completed action's effect now."""
        action = (await self._read(caller, action_id)).action
        served = self._catalog.find(caller.tenant, action.terms.tool)
        if served is None or served.tool.spec.version != action.terms.tool_version:
            return False
        if action.erased_at:  # its verify step would not know what to look for
            return False
        found = await look(served.tool, action, action.result, self.config.limits)
        return found.verdict == "there"

    async def undo(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Propose the write that compensates for an action. It is an action like any other."""
        await self._request(caller, action_id, Undo, 0)  # refuses whoever may not, and says why
        original = (await self._read(caller, action_id)).action
        terms, call = original.terms, call_of(original, original.result, original.evidence)
        input, run_id = undo_input(call, terms), terms.run_id
        undo = Proposed(
            caller, undo_name(terms.tool), input, run_id, None, intake.note(note), undoes=terms.id
        )
        return await self._propose(undo, wait)

    async def execute(
        self,
        caller: Caller,
        action_id: str,
        input: Mapping[str, Any],
        *,
        run_id: str,
        wait: float = 0,
    ) -> ActionView:
        """Run an approved action, if this is the call that was approved."""
        given = await self._taken_in(input)
        run_id = intake.identifier(run_id, "run_id")
        action, actor, _ = await self._read(caller, action_id)
        tool, found = action.terms.tool, []
        if is_owner(actor, action) and not action.altered:
            given = action.terms.unmasked(given)
            found = calls.differences(action, tool, run_id, given)
            may_be_respelled = found and run_id == action.terms.run_id
            if may_be_respelled and await self._proposals.drafts_alike(action, actor, tool, given):
                found = []
        view = await self._request(
            caller, action_id, lambda by: Execute(by, differences=found), wait
        )
        if view.code and view.state not in ATTEMPTED:
            raise Problem.for_action(view.id, view.code, view.error, view.replaced_by)
        return view

    # Deciding

    async def approve(
        self,
        caller: Caller,
        action_id: str,
        *,
        digest: str,
        note: str | None = None,
        passkey: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Vote for the action whose digest the person was shown. For `passkey`, see `passkeys`."""
        note = intake.note(note)
        return await self._request(
            caller, action_id, lambda by: Approve(by, note, digest=digest), wait, passkey
        )

    async def reject(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Reject it. The same request is not put to people again."""
        return await self._noted(Reject, caller, action_id, note, wait)

    async def cancel(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Call off an action that has not run. The same request may be proposed again."""
        return await self._noted(Cancel, caller, action_id, note, wait)

    async def retry(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Run a failed action again, under the same approval and key."""
        return await self._noted(Retry, caller, action_id, note, wait)

    async def reopen(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Lift a rejection, so that the same request may be proposed again."""
        return await self._noted(Reopen, caller, action_id, note, wait)

    async def resolve(
        self,
        caller: Caller,
        action_id: str,
        *,
        outcome: Resolution,
        note: str,
        attempt: int | None = None,
        passkey: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Say what became of an action whose outcome is unknown, in the `attempt` that was seen."""
        intake.one_of(outcome, "outcome", get_args(Resolution))
        said = intake.required_note(note, "note", "say what you found in the target")
        request = partial(Resolve, note=said, outcome=outcome, attempt=attempt)
        return await self._request(caller, action_id, request, wait, passkey)
