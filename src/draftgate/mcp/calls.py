"""Calling a tool: propose, hold the answer for a while, and say how things stand."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from mcp import MCPError, types

from draftgate import telling, traceparent
from draftgate.canonical import JsonObject, digest, encode, plain
from draftgate.core.people import Caller
from draftgate.errors import Problem, UnknownTool
from draftgate.gateway import Gateway
from draftgate.mcp import shapes
from draftgate.mcp.deliveries import Deliveries
from draftgate.mcp.exchanges import Answer, Exchange
from draftgate.mcp.receipts import LAST_RETRY
from draftgate.mcp.visits import Visit, given_id, visit_of
from draftgate.names import CANCEL, PREVIEW, WAIT
from draftgate.states import State
from draftgate.tools.schemas import InputSchema
from draftgate.views import ActionView

# Seconds. A call that is over by the first tick needs no progress at all.
_FIRST_TICK, _TICK = 0.3, 2
_CHECK_TICK = 0.5
_STILL_A_RETRY = timedelta(seconds=LAST_RETRY)


def _own(name: str, description: str, is_read: bool, **fields: JsonObject) -> JsonObject:
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": fields, "required": [next(iter(fields))]},
        "annotations": {"readOnlyHint": is_read, "destructiveHint": False, "idempotentHint": True},
    }


_ACTION_ID = {"type": "string", "description": "As an earlier answer gave it, such as act_1f…"}
OWN_TOOLS = [
    _own(
        PREVIEW,
        "See what a call to another tool would do, whether it needs a person's approval, and "
        "whether a person could undo it afterwards. Nothing runs, and nobody is asked.",
        True,
        tool={"type": "string"},
        arguments={"type": "object"},
    ),
    _own(
        WAIT,
        "Wait for an action that is pending, in progress or still being checked, and get its "
        "result. Call it again for as long as it says so. It never runs anything twice.",
        True,
        action_id=_ACTION_ID,
    ),
    _own(CANCEL, "Withdraw an action of yours that has not run.", False, action_id=_ACTION_ID),
]
_SCHEMAS = {tool["name"]: InputSchema(tool["inputSchema"]) for tool in OWN_TOOLS}


class Calls:
    def __init__(self, gateway: Gateway, deliveries: Deliveries) -> None:
        self._gateway, self._deliveries = gateway, deliveries
        self._hold = gateway.config.mcp.hold.total_seconds()
        self._longest_wait = gateway.config.limits.wait.total_seconds()
        self._own: dict[str, Callable[..., Awaitable[Answer]]] = {
            PREVIEW: self._preview,
            WAIT: self._wait,
            CANCEL: self._cancel,
        }

    async def call(self, name: str, exchange: Exchange) -> Answer:
        """What a model can put right is the tool's error, and not the protocol's."""
        visit, monitor = visit_of(exchange.context), self._gateway.monitor
        try:
            if name not in self._own:
                in_meta = (exchange.context.meta or {}).get(traceparent.HEADER)
                with monitor.continuing(in_meta, visit.headers.get(traceparent.HEADER)):
                    return await self._propose(exchange, visit.caller, name, visit.arguments())
            arguments = visit.arguments()
            _SCHEMAS[name].complete(plain(arguments, "input"), "input")
            return await self._own[name](exchange, visit.caller, **arguments)
        except Problem as problem:
            monitor.refused("mcp", problem.code)
            if isinstance(problem, UnknownTool) and name not in self._own:
                return Answer(MCPError(types.INVALID_PARAMS, problem.detail))
            return Answer(shapes.text(f"{problem.code}: {problem.detail}", is_error=True))

    async def _propose(self, exchange: Exchange, caller: Caller, name: str, input: Any) -> Answer:
        deadline, context = time.monotonic() + self._hold, exchange.context
        call_id = given_id(context, "call")
        if isinstance(call_id, str) and exchange.line.answers:  # each round is a call of its own
            call_id += f"#{digest(encode(exchange.line.answers))[-8:]}"
        action = await self._gateway.call(
            caller,
            self._own_name(caller, name),
            input,
            run_id=given_id(context, "run"),
            call_id=call_id,
            line=exchange.line,
            wait=min(_FIRST_TICK, self._hold, self._longest_wait),
        )
        has_joined = action.replayed and call_id is None and action.effect != "read"
        would_mislead = has_joined and await self._would_mislead(visit_of(context), action)
        action = await self._held(exchange, caller, action, deadline)
        if has_joined and not action.in_progress and not action.amendment:
            said = shapes.already_done(action, would_mislead) or shapes.joined(action)
            return Answer(said, action)
        return Answer(shapes.outcome(action), action)

    async def _would_mislead(self, visit: Visit, action: ActionView) -> bool:
        """Whether its result may pass for a second write's, or no longer be true of the target."""
        if self._deliveries.may_have_arrived(visit, action):
            return True
        if action.finished_at and self._gateway.clock() - action.finished_at > _STILL_A_RETRY:
            return True
        is_verified = action.state is State.COMPLETED
        return is_verified and not await self._gateway.still_shows(visit.caller, action.id)

    async def _wait(self, exchange: Exchange, caller: Caller, action_id: str) -> Answer:
        deadline = time.monotonic() + self._hold
        action = await self._gateway.get(caller, action_id)
        action = await self._held(exchange, caller, action, deadline, through_checks=True)
        return Answer(shapes.outcome(action), action)

    async def _preview(
        self, exchange: Exchange, caller: Caller, tool: str, arguments: JsonObject | None = None
    ) -> Answer:
        preview = await self._gateway.preview(caller, self._own_name(caller, tool), arguments or {})
        return Answer(
            shapes.value({key: one for key, one in asdict(preview).items() if one is not None})
        )

    async def _cancel(self, exchange: Exchange, caller: Caller, action_id: str) -> Answer:
        action = await self._gateway.cancel(caller, action_id)
        return Answer(
            shapes.about(action, shapes.text(f"{action.id} is withdrawn. It will not run."))
        )

    async def _held(
        self,
        exchange: Exchange,
        caller: Caller,
        action: ActionView,
        deadline: float,
        through_checks: bool = False,
    ) -> ActionView:
        action = await self._latest(caller, action)
        while action.in_progress or (through_checks and action.next_check_at):
            if self._gateway.stopping.is_set():
                break
            if exchange.questions:  # the time that the client takes to answer is its own
                deadline = time.monotonic() + _TICK + self._hold
            if (left := deadline - time.monotonic()) <= 0:
                break
            await exchange.tick(telling.status(action))
            seconds = min(_TICK, left, self._longest_wait)
            if not action.in_progress:  # the gateway holds no wait for a check
                await asyncio.sleep(min(_CHECK_TICK, left))
            action = await self._gateway.get(caller, action.id, wait=seconds)
            action = await self._latest(caller, action)
        return action

    async def _latest(self, caller: Caller, action: ActionView) -> ActionView:
        while action.replaced_by:
            action = await self._gateway.get(caller, action.replaced_by)
        return action

    def _own_name(self, caller: Caller, name: str) -> str:
        tool = self._gateway.listed_as(caller.tenant, name)
        return tool.name if tool else name
