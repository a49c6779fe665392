"""What an agent does: proposing an action, and following it to its outcome."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from typing import Any

from draftgate.authoring import Description
from draftgate.canonical import plain, same
from draftgate.client import wire
from draftgate.client.reading import RECENT, Input, Look, Reading, seconds_of, watch
from draftgate.client.reasons import amended, has_succeeded, reason
from draftgate.client.retries import Pacer
from draftgate.errors import Amended
from draftgate.states import ATTEMPTED, Code, ExecuteMode, State
from draftgate.views import ActionView, Page, Preview, ToolView

BRIEFLY = 0.25
"""The most seconds for which a proposal itself waits. A quick tool then takes one request."""
_CHECKS_WITHIN = 15  # seconds, which hold the gateway's first three checks on an unknown outcome


class Proposing(Reading):
    async def tools(self) -> list[ToolView]:
        """The tools that this caller can propose, with their input schemas."""
        return (await self._ask(Page[ToolView], "tools")).items

    async def preview(self, tool: str, input: Input) -> Preview:
        """The draft and policy's decision. Nothing is stored."""
        return await self._ask(Preview, "previews", wire.encode({"tool": tool, "input": input}))

    async def propose(
        self,
        tool: str,
        input: Input,
        *,
        run_id: str,
        call_id: str | None = None,
        rationale: str | None = None,
        execute: ExecuteMode = "auto",
        description: Description | None = None,
        wait: float = 0,
    ) -> ActionView:
        """A new action or, marked `replayed`, the one that already answers this call.

        A denial is an action too, and raises nothing.
        With `wait`, it follows an amended action on to its replacement.
        """
        patience = Pacer(self._channel, seconds_of(wait, "wait"))
        call = {"tool": tool, "input": input, "run_id": run_id, "call_id": call_id}
        said = {"rationale": rationale, "description": description}
        action = await self._submit({**call, **said, "execute": execute}, wait)
        if not (wait and (action.replaced_by or (action.in_progress and patience.left))):
            return action
        return replace(await self.wait(action, timeout=patience.left), replayed=action.replayed)

    async def call(
        self,
        tool: str,
        input: Input,
        *,
        run_id: str,
        call_id: str | None = None,
        rationale: str | None = None,
        timeout: float | None = None,
        accept_amended: bool = False,
    ) -> ActionView:
        """Propose, wait, and return the action once it has run, or raise the reason why not.

        If a person changes the values, it waits for the replacement. Once that has run it raises
        `Amended`, so that nobody takes the result for that of their own values, or with
        `accept_amended` returns it. An unknown outcome raises only after up to 15 seconds, within
        `timeout`, in which the gateway's own checks may settle it.
        """
        seconds = seconds_of(timeout, "timeout")
        whole_call = Pacer(self._channel, seconds)
        call = {"tool": tool, "input": input, "run_id": run_id, "call_id": call_id}
        proposing = Proposing(self._channel, seconds)
        own = action = await proposing._submit({**call, "rationale": rationale}, seconds)
        if own.replaced_by or (own.in_progress and whole_call.left):
            action = await self.wait(own, timeout=whole_call.left)
        if action.state is State.UNKNOWN:
            action = await self._await_checks(action, whole_call)
        if action is not own:
            action = replace(action, replayed=own.replayed)
        if not has_succeeded(action):
            raise reason(action)
        if action.id != own.id and not accept_amended:
            raise amended(own.id, action)
        return action

    async def execute(
        self,
        action: ActionView | str,
        input: Input,
        *,
        run_id: str,
        wait: float = 0,
        accept_amended: bool = False,
    ) -> ActionView:
        """Run an approved `execute="manual"` action, if this is the call that was approved.

        If a person has changed the values it raises `Amended`, which holds the replacement, or
        with `accept_amended` runs that.
        """
        try:
            view = await self._request(action, "execute", wait, input=input, run_id=run_id)
            if view.code and view.state not in ATTEMPTED:
                raise reason(view)
        except Amended:
            own = await self.get(action)
            latest = await self._latest(own)
            if not accept_amended:
                raise amended(own.id, latest) from None
            if latest.state is State.PENDING or (latest.code and latest.state not in ATTEMPTED):
                raise reason(latest) from None  # which, unlike the gateway's, tells of the change
        else:
            return view
        return await self.execute(
            latest, latest.input, run_id=run_id, wait=wait, accept_amended=True
        )

    async def _submit(self, proposal: dict[str, Any], wait: float) -> ActionView:
        body, arrived = wire.encode(proposal), None
        # Making up a call_id would be simpler, but an agent that restarted would then write twice.
        if proposal["call_id"] is None:
            arrived = await self._watch_twins(*itemgetter("tool", "input", "run_id")(proposal))
        send = partial(self._poll, ActionView, "actions?", min(wait, BRIEFLY), body)
        return await Pacer(self._channel, self._retry_for).persist(send, arrived)

    async def _await_checks(self, action: ActionView, whole_call: Pacer) -> ActionView:
        """Look again while the gateway's checks are near. One may send the write again."""
        checks = Pacer(self._channel, min(_CHECKS_WITHIN, whole_call.left))
        while action.state is State.UNKNOWN and action.next_check_at and checks.left:
            if (action.next_check_at - datetime.now(UTC)).total_seconds() > _CHECKS_WITHIN:
                break
            await checks.pause()
            action = await self.wait(action, timeout=whole_call.left)
        return action

    async def _latest(self, action: ActionView) -> ActionView:
        """The end of its chain of amendments."""
        while action.replaced_by:
            action = await self.get(action.replaced_by)
        return action

    async def _watch_twins(self, tool: str, input: Input, run_id: str) -> Look:
        """A check for whether this call's action has, since now, ended without running.

        The gateway would take the same call again as a new one, and ask people afresh.
        """
        sent = plain(input, "input")

        async def ended_twin() -> ActionView | None:
            recent = await self.actions(tool=tool, run_id=run_id, limit=RECENT)
            twins = (one for one in recent.items if one.call_id is None and same(one.input, sent))
            newest = next(twins, None)
            return newest if newest and _may_be_asked_afresh(newest) else None

        return await watch(ended_twin)


def _may_be_asked_afresh(action: ActionView) -> bool:
    is_rejected = action.code is Code.APPROVAL_DENIED and not action.reopened
    return action.code is not None and action.state not in ATTEMPTED and not is_rejected
