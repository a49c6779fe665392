"""One tool call's way through the gateway: what the decorator and every adapter stand on.

    propose -> wait -> claim -> run -> report

A framework may replay a call at any point, in any number of processes. So each time it starts
from the top, and only the gateway's record says how far the call has come.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from draftgate.authoring import Call, Refused
from draftgate.client.answers import Answer
from draftgate.client.channel import AsyncChannel, BlockingChannel, Channel, run_blocking
from draftgate.client.holding import Hold, Report, renewing, tell, tell_later
from draftgate.client.operations import Operations
from draftgate.client.passage import Passage, ToolCall, finished, withdraw
from draftgate.client.reading import seconds_of
from draftgate.errors import Problem
from draftgate.states import HAS_RUN, Code, State
from draftgate.views import ActionView

Function = Callable[[Call], Any]
ReportOf = Callable[[Any], Report]

_LONGEST_MESSAGE = 2000
# How an action stands after each ending, for when the gateway's record does not show it.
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


class AsyncGate:
    """Whatever the gateway does, a call is answered. What stopped it is in the `Answer`.

    A call waits for up to `wait` seconds for its turn to start, by default until it expires. If
    it `withdraws`, it is then cancelled, for a caller that would never come back to it.
    """

    _kind: type[Channel] = AsyncChannel

    def __init__(
        self, client: Connected, *, wait: float | None = None, withdraws: bool = False
    ) -> None:
        self._channel, self._withdraws = client._channel.twin(self._kind), withdraws
        self._wait = seconds_of(wait, "wait")

    async def sleep(self, seconds: float) -> None:
        """Blocking or not, as its requests are."""
        await self._channel.sleep(seconds)

    async def ask(self, call: ToolCall) -> Answer:
        """Propose and wait, but claim nothing. One of the gateway's tools runs once approved."""
        return await Passage(self._channel, call, self._wait, self._withdraws).answer()

    async def run(
        self, call: ToolCall, function: Function, report_of: ReportOf | None = None
    ) -> Answer:
        """As `ask`, and then call the function if this caller is the one to get the claim.

        It must take its values from `Call.params`, and raise `Refused` only if it did nothing.
        `report_of` says how what it returned is to be recorded.
        """
        passage = Passage(self._channel, call, self._wait, self._withdraws, renews=True)
        answer = await passage.answer()
        if not (answer.action and answer.call and answer.hold):
            return answer
        with renewing(self._channel, answer.hold, passage.lease):
            try:
                result = await finished(function(answer.call), self._channel)
                report = report_of(result) if report_of else Report("returned", result)
                answer = replace(answer, result=result)
            except Exception as error:
                report, answer = _report_of(error), replace(answer, raised=error)
            except BaseException as error:
                tell_later(self._channel, passage.hold, _report_of(error))
                raise
            told = await tell(self._channel, passage.hold, report)
        return replace(answer, action=_as_reported(told, passage.action, report))

    async def claim(self, call: ToolCall) -> Answer:
        """As `run`, for a hook that only lets a tool start. The lease covers its time limit."""
        return await Passage(
            self._channel, call, self._wait, self._withdraws, renews=False
        ).answer()

    async def report(self, hold: Hold, report: Report) -> ActionView | None:
        """What follows `claim`. None if the gateway could not be told."""
        return await tell(self._channel, hold, report)

    async def actions(self, run_id: str, state: State | None = None) -> list[ActionView]:
        """Newest first, and of an amended one only its replacement. This may raise a `Problem`."""
        requests = Operations(self._channel)
        page = await requests.actions(run_id=run_id, state=state)
        found = [*page.items]
        while page.next:
            page = await requests.actions(run_id=run_id, state=state, cursor=page.next)
            found += page.items
        return [one for one in found if not one.replaced_by]

    async def unclaimed(self, run_id: str) -> list[ActionView]:
        """The run's open actions, oldest first. None are found if the gateway cannot say."""
        found: list[ActionView] = []
        with suppress(Problem):
            for state in (State.PENDING, State.APPROVED):  # in the order that they pass them
                found += await self.actions(run_id, state)
        return sorted({one.id: one for one in found}.values(), key=lambda one: one.id)

    async def give_up(self, action: ActionView, why: str) -> Answer:
        """Withdraw a call that nobody will come back to, unless it has started."""
        try:
            action = await withdraw(Operations(self._channel), action, why)
        except Problem as problem:
            return Answer(action.tool, action, problem)
        return Answer(action.tool, action, result=action.result)


class NeverSuspending(AsyncGate):
    """For `run_blocking`."""

    _kind = BlockingChannel


class Gate:
    """`AsyncGate`, for blocking code. Both take either client."""

    def __init__(
        self, client: Connected, *, wait: float | None = None, withdraws: bool = False
    ) -> None:
        self._gate = NeverSuspending(client, wait=wait, withdraws=withdraws)

    def ask(self, call: ToolCall) -> Answer:
        return run_blocking(self._gate.ask(call))

    def run(self, call: ToolCall, function: Function, report_of: ReportOf | None = None) -> Answer:
        return run_blocking(self._gate.run(call, function, report_of))

    def claim(self, call: ToolCall) -> Answer:
        return run_blocking(self._gate.claim(call))

    def report(self, hold: Hold, report: Report) -> ActionView | None:
        return run_blocking(self._gate.report(hold, report))


def _report_of(error: BaseException) -> Report:
    said = str(error)[:_LONGEST_MESSAGE]
    if isinstance(error, Refused):
        return Report("refused", message=said)
    return Report("raised", message=f"{type(error).__name__}: {said}")


def _as_reported(told: ActionView | None, claimed: ActionView, report: Report) -> ActionView:
    """A tool that has returned has run, also if its action has moved on without it."""
    standing = _STANDING[report.ending]
    if told and (told.state in HAS_RUN or standing["state"] not in HAS_RUN):
        return told
    error = report.message if report.ending == "refused" else None
    return replace(claimed, error=error, in_progress=False, **standing)
