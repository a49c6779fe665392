"""One request of a client's, from its arrival to its answer.

Its work runs apart from the SDK's handler, so a client that gives up interrupts nothing. If an
upstream asks the client for input, this also bridges the two ways of asking: the handshake
revisions send a request in the middle of the call, and the modern one ends the call and has the
client repeat it with the answers.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from mcp import MCPError, types
from mcp.shared.message import ServerMessageMetadata
from pydantic import RootModel

from draftgate.canonical import JsonObject
from draftgate.mcp.deliveries import Deliveries
from draftgate.mcp.visits import Context, is_modern, visit_of
from draftgate.tools.line import Line
from draftgate.upstreams.answers import asks_for_input
from draftgate.views import ActionView

_MOST_ROUNDS = 10
_OUR_STATE = "draftgate:"
_QUESTION = "question"
_AsItCame = RootModel[JsonObject]
_Request: Any = types.Request[JsonObject | None, str]


@dataclass(frozen=True, slots=True)
class Answer:
    result: JsonObject | MCPError
    tells_of: ActionView | None = None


Work = Callable[["Exchange"], Awaitable[Answer]]


class Exchanges:
    def __init__(self, deliveries: Deliveries, explain: Callable[[Exception], MCPError]) -> None:
        self._deliveries, self._explain = deliveries, explain
        self._running: set[asyncio.Task[Answer]] = set()
        self._parked: dict[str, Exchange] = {}  # by the state that the client was given

    async def answer(self, context: Context, work: Work) -> JsonObject:
        began, state = time.monotonic(), (context.params or {}).get("requestState")
        is_ours = isinstance(state, str) and state.startswith(_OUR_STATE)
        exchange = self._resume(context, str(state)) if is_ours else self._start(context, work)
        either: list[asyncio.Future[Any]] = [exchange.task, exchange.asked]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not exchange.task.done():
            return self._park(exchange)
        answer = exchange.task.result()
        # Nothing is awaited from here on, so a cancellation cannot come between note and answer.
        if answer.tells_of:
            result = {} if isinstance(answer.result, MCPError) else answer.result
            self._deliveries.sending(context, answer.tells_of, result, time.monotonic() - began)
        if isinstance(answer.result, MCPError):
            raise answer.result
        return answer.result

    async def finish(self, seconds: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)

    def _start(self, context: Context, work: Work) -> "Exchange":
        exchange = Exchange(context)
        exchange.task = asyncio.create_task(self._run(exchange, work))
        self._running.add(exchange.task)
        exchange.task.add_done_callback(self._running.discard)
        return exchange

    async def _run(self, exchange: "Exchange", work: Work) -> Answer:
        try:
            return await exchange.do(work, self._deliveries.told)
        except Exception as error:
            return Answer(self._explain(error))

    def _park(self, exchange: "Exchange") -> JsonObject:
        state = _OUR_STATE + secrets.token_hex(16)
        self._parked[state] = exchange
        exchange.task.add_done_callback(lambda _: self._parked.pop(state, None))
        requests = {_QUESTION: exchange.asked.result()[0]}
        return {"resultType": "input_required", "inputRequests": requests, "requestState": state}

    def _resume(self, context: Context, state: str) -> "Exchange":
        exchange = self._parked.get(state)
        if exchange is None or visit_of(exchange.context).caller != visit_of(context).caller:
            raise MCPError(types.INVALID_PARAMS, "That requestState is unknown or has lapsed.")
        del self._parked[state]
        exchange.resume(context)
        return exchange


class Exchange:
    task: asyncio.Task[Answer]

    def __init__(self, context: Context) -> None:
        self.context = context
        self.asked: asyncio.Future[tuple[JsonObject, asyncio.Future[JsonObject]]] = asyncio.Future()
        """A question for a modern client, and where its answer goes."""
        self.questions = 0
        """How many the client has yet to answer."""
        self._ticks, self._is_relaying = 0, False
        declared, params = context.session.client_capabilities, context.params or {}
        self.line = Line(
            progress=self._relay_progress,
            ask=self._ask,
            capabilities=declared.model_dump(by_alias=True, exclude_none=True) if declared else {},
            answers={
                key: params[key] for key in ("inputResponses", "requestState") if key in params
            },
        )

    async def do(self, work: Work, on_told: Callable[[ActionView], None]) -> Answer:
        for _ in range(_MOST_ROUNDS):
            answer = await work(self)
            result = answer.result
            if (
                isinstance(result, MCPError)
                or is_modern(self.context)
                or not asks_for_input(result)
            ):
                return answer
            if answer.tells_of:
                on_told(answer.tells_of)
            asked = result.get("inputRequests", {})
            answers = {"inputResponses": {key: await self._ask(one) for key, one in asked.items()}}
            state = {key: result[key] for key in ("requestState",) if key in result}
            self.line = replace(self.line, answers=answers | state)
        raise MCPError(types.INTERNAL_ERROR, f"The server asked for input {_MOST_ROUNDS} times.")

    async def tick(self, message: str) -> None:
        """Tell the client how things stand, unless the upstream is doing so."""
        if not self._is_relaying:
            self._ticks += 1
            await self.context.session.report_progress(self._ticks, None, message)

    def resume(self, context: Context) -> None:
        self.context = context
        given = ((context.params or {}).get("inputResponses") or {}).get(_QUESTION)
        if given is not None:  # else it is asked again
            _, answered = self.asked.result()
            self.asked = asyncio.Future()
            if not answered.done():
                answered.set_result(given)

    async def _relay_progress(self, done: float, total: float | None, message: str | None) -> None:
        self._is_relaying = True
        start = self._ticks and self._ticks + 1  # progress must only ever rise
        await self.context.session.report_progress(start + done, total and start + total, message)

    async def _ask(self, request: JsonObject) -> JsonObject:
        self.questions += 1
        try:
            if is_modern(self.context):
                answered: asyncio.Future[JsonObject] = asyncio.Future()
                self.asked.set_result((request, answered))
                return await answered
            related = ServerMessageMetadata(related_request_id=self.context.request_id)
            sent = _Request(method=request["method"], params=request.get("params"))
            answer = await self.context.session.send_request(sent, _AsItCame, metadata=related)
            return answer.root
        finally:
            self.questions -= 1
