"""A tool call, from its proposal up to the claim."""

import inspect
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from draftgate.authoring import Call, Description
from draftgate.client.answers import Answer, is_ready
from draftgate.client.channel import BlockingChannel, Channel
from draftgate.client.holding import Hold, Report, tell_later
from draftgate.client.operations import Operations
from draftgate.client.proposing import BRIEFLY
from draftgate.client.reading import Input
from draftgate.client.retries import Pacer
from draftgate.errors import Problem, Unavailable
from draftgate.states import OPEN, State
from draftgate.views import ActionView, ClaimView

_CONFLICT = 409
_NEVER_STARTED = Report("refused", message="Its agent was stopped before it could run it.")


@dataclass(frozen=True, slots=True)
class ToolCall:
    tool: str
    input: Input
    run_id: str
    call_id: str | None
    """Both ids must be the same whenever the framework replays the call."""
    by_agent: bool = True
    """False for one of the gateway's own tools."""
    describe: Callable[[], Description | Awaitable[Description]] | None = None
    """Asked on proposing, and again on claiming, when its `state` must be the same."""
    rationale: str | None = None


class Passage:
    """With `renews` left out, it claims nothing."""

    action: ActionView
    hold: Hold
    lease: float

    def __init__(
        self,
        channel: Channel,
        call: ToolCall,
        wait: float,
        withdraws: bool,
        renews: bool | None = None,
    ) -> None:
        self._channel, self._requests, self._call = channel, Operations(channel), call
        self._patience, self._withdraws, self._renews = Pacer(channel, wait), withdraws, renews

    async def answer(self) -> Answer:
        tool = self._call.tool
        try:
            await self._propose()
            claim = await self._follow()
        except Problem as problem:
            return Answer(tool, getattr(self, "action", None), problem)
        if claim is None:
            return Answer(tool, self.action, result=self.action.result)
        self.action, self.lease = claim.action, claim.lease
        return Answer(tool, claim.action, call=_call_of(claim), hold=self.hold)

    async def _propose(self) -> None:
        call = self._call
        self.action = await self._requests.propose(
            call.tool,
            call.input,
            run_id=call.run_id,
            call_id=call.call_id,
            rationale=call.rationale,
            execute="agent" if call.by_agent else "auto",
            description=await self._describe(),
            wait=0 if call.by_agent else min(self._patience.left, BRIEFLY),
        )

    async def _follow(self) -> ClaimView | None:
        requests, patience = self._requests, self._patience
        while True:
            action = self.action
            is_the_agents = action.execute == "agent" and not action.by_hand
            if action.replaced_by:
                self.action = await requests.get(action.replaced_by)
            elif is_the_agents and action.state is State.APPROVED:
                if self._renews is None:
                    return None
                if claim := await self._claim():
                    return claim
                if self.action.state is State.APPROVED and not await self._stays():
                    return None
            elif not action.in_progress:
                return None
            elif action.state is State.EXECUTING or (is_ready(action) and not action.error):
                # Nobody need be waited for, so this is no reason to pause an agent.
                self.action = await requests.wait(action, timeout=self._channel.retry_for + 1)
            elif patience.left:
                self.action = await requests.wait(action, timeout=patience.left)
            elif not await self._stays():
                return None

    async def _stays(self) -> bool:
        """Whether to look again at an action that may not start yet."""
        if self._patience.left:
            await self._patience.pause()
            return True
        is_being_done = self.action.by_hand and self.action.state is State.APPROVED
        if not self._withdraws or is_being_done:
            return False
        self._withdraws = False
        self.action = await withdraw(self._requests, self.action, "It could not start in time.")
        return True

    async def _claim(self) -> ClaimView | None:
        described, was_granted = await self._describe(), False
        self.hold = hold = Hold(self.action.id, secrets.token_urlsafe(24))
        try:
            while True:
                asked = time.monotonic()
                claim = await self._requests.claim(
                    hold.action_id,
                    key=hold.key,
                    state=described.state if described else None,
                    renews=bool(self._renews),
                )
                if time.monotonic() - asked < claim.lease:
                    return claim
                was_granted = True  # but it may have lapsed on its way, and gone to another caller
        except BaseException as error:
            if was_granted or isinstance(error, Unavailable) or not isinstance(error, Problem):
                tell_later(self._channel, hold, _NEVER_STARTED)  # in case the claim has arrived
            if not isinstance(error, Problem) or error.status != _CONFLICT:
                raise
        self.action = await self._requests.get(self.action)
        return None

    async def _describe(self) -> Description | None:
        describe = self._call.describe
        return await finished(describe(), self._channel) if describe else None


async def withdraw(requests: Operations, action: ActionView, why: str) -> ActionView:
    """Cancel it unless it has started, and return it as it then stands."""
    if action.state in OPEN:
        with suppress(Problem):  # it has started or ended in the meantime
            await requests.cancel(action, note=why)
    return await requests.get(action)


async def finished(result: Any, channel: Channel) -> Any:
    """A plain decorator around an async function hands back work that has not been done yet."""
    while inspect.isawaitable(result):
        if isinstance(channel, BlockingChannel):
            raise TypeError("this gave an awaitable, so it must be gated as an async function")
        result = await result
    return result


def _call_of(claim: ClaimView) -> Call:
    action = claim.action
    return Call(
        action_id=action.id,
        idempotency_key=action.idempotency_key,
        tool=action.tool,
        params=claim.params,
        tenant=action.tenant,
        requester=action.requester,
        agent=action.agent,
        run_id=action.run_id,
        call_id=action.call_id,
        approvers=tuple(dict.fromkeys(name for need in action.required for name in need.votes)),
    )
