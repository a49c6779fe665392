"""What a client can do, written once for both kinds.

A reply can be lost after its request has had its effect. So:

- a request that changes something never waits. It returns at once with the action, and waiting is
  done by reading that action, which is harmless however often it is repeated;
- approve, reject, cancel, reopen, execute and a proposal with a `call_id` are simply sent again,
  because the gateway takes a repeat as the same request;
- a proposal without a `call_id`, a retry, a resolution and an undo can mean something new by the
  time that they are repeated. Each notes how things stood, and looks again before it is sent again.
"""

import math
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter

from draftgate.canonical import plain, same
from draftgate.client import wire
from draftgate.client.channel import Channel
from draftgate.client.reasons import reason
from draftgate.client.retries import Pacer
from draftgate.errors import InvalidInput, NotFound, Problem
from draftgate.states import ATTEMPTED, Code, ExecuteMode, Resolution, State
from draftgate.views import ActionView, EventView, Page, Preview, ToolView

T = TypeVar("T")
Input = Mapping[str, Any] | BaseModel
_Look = Callable[[], Awaitable[ActionView | None]]

_ACTION, _ACTIONS = TypeAdapter(ActionView), TypeAdapter(Page[ActionView])
_EVENTS, _TOOLS = TypeAdapter(Page[EventView]), TypeAdapter(Page[ToolView])
_PREVIEW = TypeAdapter(Preview)

_LONGEST_HOLD = 25.0  # seconds; proxies often drop a request that is silent for 30
_HOLD_GRACE = 10.0  # how much longer than its hold a reply may take
_RECENT = 20  # how many of a run's actions are searched for a proposal whose reply was lost


class Operations:
    """Each raises a `Problem` when the gateway refuses.

    With `wait`, it holds its answer for up to that many seconds while the action is in progress.
    """

    def __init__(self, channel: Channel, patience: float = math.inf) -> None:
        self._channel = channel
        self._retry_for = min(channel.retry_for, patience)
        self._longest_hold = _LONGEST_HOLD

    async def close(self) -> None:
        await self._channel.close()

    # Proposing

    async def tools(self) -> list[ToolView]:
        """The tools that this caller can propose, with their input schemas."""
        return (await self._ask(_TOOLS, "tools")).items

    async def preview(self, tool: str, input: Input) -> Preview:
        """The draft and policy's decision. Nothing is stored."""
        return await self._ask(_PREVIEW, "previews", wire.encode({"tool": tool, "input": input}))

    async def propose(
        self,
        tool: str,
        input: Input,
        *,
        run_id: str,
        call_id: str | None = None,
        rationale: str | None = None,
        execute: ExecuteMode = "auto",
        wait: float = 0,
    ) -> ActionView:
        """A new action or, marked `replayed`, the one that already answers this call."""
        _check_seconds(wait, "wait")
        call = {"tool": tool, "input": input, "run_id": run_id, "call_id": call_id}
        body = wire.encode(call | {"rationale": rationale, "execute": execute})
        # Making up a call_id would be simpler, but an agent that restarted would then write twice.
        arrived = await self._watch_twins(tool, input, run_id) if call_id is None else None
        return await self._held(await self._ask(_ACTION, "actions", body, arrived), wait)

    async def call(
        self,
        tool: str,
        input: Input,
        *,
        run_id: str,
        call_id: str | None = None,
        rationale: str | None = None,
        timeout: float | None = None,
    ) -> ActionView:
        """Propose, wait, and return the action once it has run, or raise the reason why not."""
        seconds = math.inf if timeout is None else _check_seconds(timeout, "timeout")
        whole_call = Pacer(self._channel, seconds)
        action = await Operations(self._channel, seconds).propose(
            tool, input, run_id=run_id, call_id=call_id, rationale=rationale
        )
        action = await self._held(action, whole_call.left)
        if action.erred or action.state not in (State.EXECUTED, State.COMPLETED):
            raise reason(action)
        return action

    async def execute(
        self, action: ActionView | str, input: Input, *, run_id: str, wait: float = 0
    ) -> ActionView:
        """Run an approved action, if this is the call that was approved."""
        view = await self._request(action, "execute", wait, input=input, run_id=run_id)
        if view.code and view.state not in ATTEMPTED:
            raise reason(view)
        return view

    # Deciding

    async def approve(
        self,
        action: ActionView | str,
        *,
        digest: str | None = None,
        note: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Vote for exactly this view of an action or, given an id, for the one with this digest."""
        if digest is None:
            if isinstance(action, str):
                raise InvalidInput.at("digest", "pass the action that was shown, or its digest")
            digest = action.digest
        return await self._request(action, "approve", wait, digest=digest, note=note)

    async def reject(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Reject it. The same request is not put to people again."""
        return await self._request(action, "reject", note=note)

    async def cancel(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Withdraw an action that has not run."""
        return await self._request(action, "cancel", note=note)

    async def reopen(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Lift a rejection, so that the same request may be proposed again."""
        return await self._request(action, "reopen", note=note)

    async def retry(
        self, action: ActionView | str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Run a failed action again, under the same approval and key."""
        arrived = await self._watch_attempts(action)
        return await self._request(action, "retry", wait, arrived, note=note)

    async def resolve(
        self,
        action: ActionView | str,
        *,
        outcome: Resolution,
        note: str,
        attempt: int | None = None,
    ) -> ActionView:
        """Say what became of an unknown action's `attempt`. A view brings its own."""
        arrived = await self._watch_attempts(action)
        if attempt is None and not isinstance(action, str):
            attempt = action.attempt
        finding = {"outcome": outcome, "note": note, "attempt": attempt}
        return await self._request(action, "resolve", 0, arrived, **finding)

    async def undo(
        self, action: ActionView | str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """A new action that undoes this one or, marked `replayed`, the one that already does."""
        arrived = await self._watch_undos(action)
        return await self._request(action, "undo", wait, arrived, note=note)

    # Reading

    async def get(self, action: ActionView | str) -> ActionView:
        """The action as it stands now."""
        return await self._ask(_ACTION, _path(action))

    async def wait(self, action: ActionView | str, *, timeout: float | None = None) -> ActionView:
        """The action once it is no longer in progress or, after `timeout` seconds, as it stands.

        It waits through a restart or an outage, however long.
        """
        seconds = math.inf if timeout is None else _check_seconds(timeout, "timeout")
        path, pacer = _path(action), Pacer(self._channel, seconds)
        try:
            while True:
                asked = time.monotonic()
                action = await pacer.persist(lambda: self._poll(path, pacer.left))
                if not action.in_progress or not pacer.left:
                    return action
                if time.monotonic() - asked < self._longest_hold / 2:
                    await pacer.pause()  # a gateway that is stopping answers every wait at once
                else:
                    pacer.reset()
        except Problem as problem:
            problem.action = None if isinstance(action, str) else action
            raise

    async def actions(
        self,
        *,
        state: State | str | None = None,
        tool: str | None = None,
        run_id: str | None = None,
        waiting_for_me: bool = False,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[ActionView]:
        """The actions that this caller may see, newest first."""
        wanted = wire.query(state=state, tool=tool, run_id=run_id, waiting_for_me=waiting_for_me)
        page = wire.query(limit=limit, cursor=cursor)
        return await self._ask(_ACTIONS, f"actions?{wanted}&{page}")

    async def events(
        self,
        run_id: str,
        *,
        action_id: str | None = None,
        limit: int = 200,
        cursor: str | None = None,
    ) -> Page[EventView]:
        """The events of the run's actions that this caller may see, oldest first."""
        page = wire.query(action_id=action_id, limit=limit, cursor=cursor)
        return await self._ask(_EVENTS, f"runs/{wire.segment(run_id)}/events?{page}")

    async def _ask(
        self,
        view: TypeAdapter[T],
        path: str,
        body: bytes | None = None,
        arrived: Callable[[], Awaitable[T | None]] | None = None,
    ) -> T:
        async def attempt() -> T:
            return wire.decode(await self._channel.send(path, body), view)

        return await Pacer(self._channel, self._retry_for).persist(attempt, arrived)

    async def _request(
        self,
        action: ActionView | str,
        verb: str,
        wait: float = 0,
        arrived: _Look | None = None,
        **body: Any,
    ) -> ActionView:
        _check_seconds(wait, "wait")
        view = await self._ask(_ACTION, f"{_path(action)}/{verb}", wire.encode(body), arrived)
        return await self._held(view, wait)

    async def _held(self, action: ActionView, wait: float) -> ActionView:
        if not wait or not action.in_progress:
            return action
        return replace(await self.wait(action, timeout=wait), replayed=action.replayed)

    async def _poll(self, path: str, seconds: float) -> ActionView:
        hold = min(seconds, self._longest_hold)
        reply = await self._channel.send(f"{path}?wait={hold}", timeout=hold + _HOLD_GRACE)
        try:
            return wire.decode(reply, _ACTION)
        except InvalidInput as problem:
            if problem.extra.get("most", hold) >= hold:
                raise
            self._longest_hold = problem.extra["most"]
        return await self._poll(path, seconds)

    async def _watch_twins(self, tool: str, input: Input, run_id: str) -> _Look:
        """A check for whether this call's action has, since now, ended without running.

        The gateway would take the same call again as a new one, and ask people afresh.
        """
        sent = plain(input, "input")

        async def ended_twin() -> ActionView | None:
            recent = await self.actions(tool=tool, run_id=run_id, limit=_RECENT)
            twins = (one for one in recent.items if one.call_id is None and same(one.input, sent))
            newest = next(twins, None)
            return newest if newest and _may_be_asked_afresh(newest) else None

        return await _watch(ended_twin)

    async def _watch_attempts(self, action: ActionView | str) -> _Look:
        """A check for whether the action has, since now, been tried again."""
        earlier = await self.get(action)

        async def arrived() -> ActionView | None:
            now = await self.get(action)
            return now if now.attempt > earlier.attempt else None

        return arrived

    async def _watch_undos(self, action: ActionView | str) -> _Look:
        """A check for whether the action has, since now, got an undo, even one that has ended."""
        original = await self.get(action)
        tool, run_id = f"{original.tool}.undo", original.run_id

        async def newest() -> ActionView | None:  # `undo_id` forgets one that never ran
            recent = await self.actions(tool=tool, run_id=run_id, limit=_RECENT)
            return next((one for one in recent.items if one.undoes == original.id), None)

        return await _watch(newest)


async def _watch(find: _Look) -> _Look:
    """A look that finds only what `find` does not find now."""
    earlier = await find()

    async def arrived() -> ActionView | None:
        found = await find()
        return None if found and earlier and found.id == earlier.id else found

    return arrived


def _path(action: ActionView | str) -> str:
    action_id = action if isinstance(action, str) else action.id
    # Escaping is not enough: the server routes an escaped slash like a real one.
    if not re.fullmatch(r"\w+", action_id, re.ASCII):
        raise NotFound
    return f"actions/{action_id}"


def _check_seconds(seconds: float, field: str) -> float:
    if not seconds >= 0:  # NaN fails this too
        raise InvalidInput.at(field, "it must be 0 or more seconds")
    return seconds


def _may_be_asked_afresh(action: ActionView) -> bool:
    is_rejected = action.code is Code.APPROVAL_DENIED and not action.reopened
    return action.code is not None and action.state not in ATTEMPTED and not is_rejected
