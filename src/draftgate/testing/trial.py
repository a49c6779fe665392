"""What the checks work with: an agent, an approver, the sample, and the count of the target."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from draftgate.canonical import JsonObject
from draftgate.core.drafts import ToolSpec
from draftgate.core.people import ADMIN, Caller
from draftgate.errors import Problem
from draftgate.gateway import intake
from draftgate.states import ExecuteMode
from draftgate.testing.scratch import ROLE, ScratchGateway
from draftgate.views import ActionView

Count = Callable[[], int | Awaitable[int]]


class Fault(Exception):
    """Why a check fails. The message goes into the report, and its cause only to the test."""


@dataclass(frozen=True, slots=True)
class Sample:
    """What the user gave."""

    input: Mapping[str, Any]
    changed: Mapping[str, Any] | None
    count: Count
    effects: int
    settle: float

    def __post_init__(self) -> None:
        if not callable(self.count):
            raise TypeError("`count` must be a function, for it is called after every step.")
        if not isinstance(self.effects, int) or not self.effects:
            raise ValueError("`effects` must be a whole number other than 0.")


class Trial:
    def __init__(self, gateway: ScratchGateway, agent: Caller, sample: Sample) -> None:
        self.gateway, self.agent, self.sample = gateway, agent, sample
        self.approver = Caller("test-approver", tenant=agent.tenant)
        self.input: JsonObject = intake.tool_input(sample.input, gateway.config.limits)
        self.tool: ToolSpec = gateway.tool(self.input).spec
        if self.tool.undoes:
            raise ValueError(f"{self.tool.name} is an undo, which no agent can propose.")
        if self.tool.by_agent:
            raise ValueError(f"{self.tool.name} runs in an agent, so the gateway cannot try it.")
        if self.tool.effect == "read":
            raise ValueError(
                f"This call of {self.tool.name} only reads: it has no effect to count."
            )
        self.counts: list[int] = []
        """Every count so far."""

    @classmethod
    async def begin(cls, gateway: ScratchGateway, agent: Caller, sample: Sample) -> Self:
        trial, people, tenant = cls(gateway, agent, sample), gateway.people, agent.tenant
        await people.add_agent(agent.name, tenant=tenant)
        await people.add(trial.approver.name, [ROLE, ADMIN], tenant=tenant)
        if agent.acts_for:  # who holds the role, and still may not approve their own request
            await people.add(agent.acts_for, [ROLE], tenant=tenant)
        return trial

    # The gateway

    async def propose(
        self, run_id: str, call_id: str | None = None, execute: ExecuteMode = "manual"
    ) -> ActionView:
        return await self.gateway.propose(
            self.agent, self.tool.name, self.input, run_id=run_id, call_id=call_id, execute=execute
        )

    async def approve(self, action: ActionView, by: Caller | None = None) -> ActionView:
        return await self.gateway.approve(by or self.approver, action.id, digest=action.digest)

    async def execute(self, action: ActionView, input: JsonObject | None = None) -> ActionView:
        given = self.input if input is None else input
        return await self.gateway.execute(self.agent, action.id, given, run_id=action.run_id)

    async def whole(self, action: ActionView) -> ActionView:
        """The action as it stands, with what an agent is not shown."""
        return await self.gateway.get(self.approver, action.id)

    async def expect(self, code: str, what: str, request: Awaitable[ActionView]) -> None:
        """Require that a request is refused with this code, or leads to an action that has it."""
        try:
            action = await request
            answer: str = action.code or action.state
        except Problem as problem:
            if problem.code != code:
                raise Fault(f"{what} got {problem.code}, not {code}. {problem.detail}") from problem
            return
        if answer != code:
            raise Fault(f"{what} got {answer}, not {code}.")

    async def catch_up(self) -> None:
        """Let the gateway do all that it would by itself, and the target show it."""
        await self.gateway.sweep()
        await self.gateway.drain()
        await asyncio.sleep(self.sample.settle)

    # The target

    async def count(self) -> int:
        try:
            counted = self.sample.count()
            number = await counted if inspect.isawaitable(counted) else counted
        except Exception as error:
            raise Fault(f"The count function raised {type(error).__name__}.") from error
        if not isinstance(number, int):
            kind = type(number).__name__
            raise Fault(f"The count function must return a whole number, and not a {kind}.")
        self.counts.append(number)
        return number

    async def moved(self) -> int:
        """How far the count has moved since it was last taken."""
        await self.catch_up()
        last = self.counts[-1]
        return await self.count() - last

    async def expect_no_effect(self, during: str, culprit: str | None = None) -> None:
        if moved := await self.moved():
            step = "The draft step" if self.tool.has_draft_step else "A validator or a default"
            advice = f"{culprit or step} must only read, and nothing else may write meanwhile."
            raise Fault(f"The count moved by {moved:+} {during}. {advice}")
