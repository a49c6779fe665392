"""One tool call's way through the gateway: what the decorator and every adapter stand on.

    propose -> wait -> claim -> run -> report

A framework may replay a call at any point, in any number of processes. So each time it starts
from the top, and only the gateway's record says how far the call has come.
"""

import inspect
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from draftgate.authoring import Call, Description, Refused
from draftgate.client.answers import Answer, is_ready
from draftgate.client.channel import AsyncChannel, BlockingChannel, Channel, run_blocking
from draftgate.client.holding import Hold, Report, renewing, tell, tell_later
from draftgate.client.operations import Operations
from draftgate.client.reading import Input, seconds_of
from draftgate.client.retries import Pacer
from draftgate.errors import Problem, Unavailable
from draftgate.states import Code, State
from draftgate.views import ActionView, ClaimView, ToolView

Function = Callable[[Call], Any]
ReportOf = Callable[[Any], Report]

_CONFLICT = 409
_LONGEST_MESSAGE = 2000
_NEVER_STARTED = Report("refused", message="Its agent was stopped before it could run it.")
# How an action stands after each ending, for when the gateway cannot be told just now.
_STANDING: dict[str, dict[str, Any]] = {
    "returned": {"state": State.EXECUTED},
    "erred": {"state": State.EXECUTED, "erred": True},
    "refused": {"state": State.FAILED, "code": Code.EXECUTION_REFUSED},
    "raised": {"state": State.UNKNOWN, "code": Code.RESULT_UNKNOWN},
}


class Connected(Protocol):
    """Either client."""

    @property
    def _channel(self) -> Channel: ...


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


class AsyncGate:
    """Its methods answer whatever the gateway does. What stopped a call is in the `Answer`.

    A call waits for up to `wait` seconds for its turn to start, by default until it expires. If
    it `withdraws`, it is then cancelled, for a caller that would never come back to it.
    """

    _kind: type[Channel] = AsyncChannel

    def __init__(
        self, client: Connected, *, wait: float | None = None, withdraws: bool = False
    ) -> None:
        self._channel, self._withdraws = client._channel, withdraws
        self._wait = seconds_of(wait, "wait")

    async def tools(self) -> list[ToolView]:
        """The gateway's own, to offer to a model. This alone raises a `Problem`."""
        async with self._connected() as channel:
            return [one for one in await Operations(channel).tools() if not one.by_agent]

    async def ask(self, call: ToolCall) -> Answer:
        """Propose and wait, but claim nothing. One of the gateway's tools runs once approved."""
        async with self._connected() as channel:
            return await _Passage(channel, call, self._wait, self._withdraws).answer()

    async def run(
        self, call: ToolCall, function: Function, report_of: ReportOf | None = None
    ) -> Answer:
        """As `ask`, and then call the function if this caller is the one to get the claim.

        It must take its values from `Call.params`, and raise `Refused` only if it did nothing.
        `report_of` says how what it returned is to be recorded.
        """
        async with self._connected() as channel:
            passage = _Passage(channel, call, self._wait, self._withdraws, renews=True)
            answer = await passage.answer()
            if not (answer.action and answer.call and answer.hold):
                return answer
            with renewing(channel, answer.hold, passage.lease):
                try:
                    result = await _finished(function(answer.call), channel)
                    report = report_of(result) if report_of else Report("returned", result)
                    answer = replace(answer, result=result)
                except Exception as error:
                    report, answer = _report_of(error), replace(answer, raised=error)
                except BaseException as error:
                    tell_later(channel, passage.hold, _report_of(error))
                    raise
                told = await tell(channel, passage.hold, report)
            return replace(answer, action=told or _as_reported(passage.action, report))

    async def claim(self, call: ToolCall) -> Answer:
        """As `run`, for a hook that only lets a tool start. The lease covers its time limit."""
        async with self._connected() as channel:
            return await _Passage(channel, call, self._wait, self._withdraws, renews=False).answer()

    async def report(self, hold: Hold, report: Report) -> ActionView | None:
        """What follows `claim`. None if the gateway could not be told."""
        async with self._connected() as channel:
            return await tell(channel, hold, report)

    async def unclaimed(self, run_id: str) -> list[ActionView]:
        """The run's open actions, oldest first. None are found if the gateway cannot say."""
        found: list[ActionView] = []
        async with self._connected() as channel:
            with suppress(Problem):
                for state in (State.PENDING, State.APPROVED):  # in the order that they pass them
                    found += (await Operations(channel).actions(run_id=run_id, state=state)).items
        return sorted({one.id: one for one in found}.values(), key=lambda one: one.id)

    async def give_up(self, action: ActionView, why: str) -> None:
        """Withdraw a call that nobody will come back to. If that fails, it expires instead."""
        async with self._connected() as channel:
            with suppress(Problem):
                await Operations(channel).cancel(action, note=why)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Channel]:
        if isinstance(self._channel, self._kind):
            yield self._channel
        else:
            async with self._channel.twin(self._kind) as twin:
                yield twin


class _NeverSuspending(AsyncGate):
    _kind = BlockingChannel


class Gate:
    """`AsyncGate`, for blocking code. Both take either client."""

    def __init__(
        self, client: Connected, *, wait: float | None = None, withdraws: bool = False
    ) -> None:
        self._gate = _NeverSuspending(client, wait=wait, withdraws=withdraws)

    def tools(self) -> list[ToolView]:
        return run_blocking(self._gate.tools())

    def ask(self, call: ToolCall) -> Answer:
        return run_blocking(self._gate.ask(call))

    def run(self, call: ToolCall, function: Function, report_of: ReportOf | None = None) -> Answer:
        return run_blocking(self._gate.run(call, function, report_of))

    def claim(self, call: ToolCall) -> Answer:
        return run_blocking(self._gate.claim(call))

    def report(self, hold: Hold, report: Report) -> ActionView | None:
        return run_blocking(self._gate.report(hold, report))


class _Passage:
    """From the proposal up to the claim. With `renews` left out, it claims nothing."""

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
        with suppress(Problem):  # it has started or ended in the meantime
            await self._requests.cancel(self.action, note="It could not start in time.")
        self.action = await self._requests.get(self.action)
        return True

    async def _claim(self) -> ClaimView | None:
        described = await self._describe()
        self.hold = hold = Hold(self.action.id, secrets.token_urlsafe(24))
        try:
            return await self._requests.claim(
                hold.action_id,
                key=hold.key,
                state=described.state if described else None,
                renews=bool(self._renews),
            )
        except BaseException as error:
            if isinstance(error, Unavailable) or not isinstance(error, Problem):
                tell_later(self._channel, hold, _NEVER_STARTED)  # in case the claim has arrived
            if not isinstance(error, Problem) or error.status != _CONFLICT:
                raise
        self.action = await self._requests.get(self.action)
        return None

    async def _describe(self) -> Description | None:
        describe = self._call.describe
        return await _finished(describe(), self._channel) if describe else None


async def _finished(result: Any, channel: Channel) -> Any:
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


def _report_of(error: BaseException) -> Report:
    said = str(error)[:_LONGEST_MESSAGE]
    if isinstance(error, Refused):
        return Report("refused", message=said)
    return Report("raised", message=f"{type(error).__name__}: {said}")


def _as_reported(action: ActionView, report: Report) -> ActionView:
    error = report.message if report.ending == "refused" else None
    return replace(action, error=error, in_progress=False, **_STANDING[report.ending])
