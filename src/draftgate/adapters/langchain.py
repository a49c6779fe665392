"""draftgate for LangChain's `create_agent`, and for a `ToolNode` in a graph of your own."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, NoReturn

from draftgate.adapters import common
from draftgate.adapters.common import Adapter, Waiting, current_call
from draftgate.authoring import Call
from draftgate.client import Answer, AsyncGate, Gate, ToolCall
from draftgate.errors import InvalidInput
from draftgate.extras import needed

with needed("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
    from langchain_core.tools import BaseTool, StructuredTool
    from langgraph.prebuilt import ToolNode
    from langgraph.types import interrupt

    from draftgate.adapters.langchain_calls import Passage, report_of, turn_of

__all__ = ["Draftgate", "current_call"]

Handler = Callable[[ToolCallRequest], Any]
Pause = Callable[[list[Waiting]], None]

_held: ContextVar[list[Waiting]] = ContextVar("draftgate_held")


def _pause(held: list[Waiting]) -> NoReturn:
    while True:  # it returns each value that the run was resumed with, and those count for nothing
        interrupt({"draftgate": held})


class Draftgate(Adapter, AgentMiddleware):
    """Middleware that gates an agent's tools. Resume a paused run with `invoke(None, config)`."""

    _RUN_ID_HINT = 'Pass config={"configurable": {"thread_id": ...}}'

    @cached_property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        """The gateway's own, as offered. They have no function, for the gateway runs them."""
        return [
            StructuredTool(name=name, description=tool.description, args_schema=tool.input_schema)
            for name, tool in self._offered.items()
        ]

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """A `ToolNode` of these tools, gated, and of the offered ones."""
        node = _PausingNode(
            [*self.tools, *tools],
            wrap_tool_call=partial(self.wrap_tool_call, pause=_pause_later),
            awrap_tool_call=partial(self.awrap_tool_call, pause=_pause_later),
            **options,
        )
        self._check([*node.tools_by_name.values()])
        return node

    @staticmethod
    def waiting(result: Mapping[str, Any]) -> list[Waiting]:
        """What a run has paused for, given its result or its last streamed update."""
        values = (one.value for one in result.get("__interrupt__", ()))
        ours = (value.get("draftgate", ()) for value in values if isinstance(value, dict))
        return [one for several in ours for one in several]

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[Any], Any]) -> Any:
        self._check(request.tools)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        self._check(request.tools)
        return await handler(request)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Handler, pause: Pause = _pause
    ) -> Any:
        if not self._is_gated(name := request.tool_call["name"]):
            return handler(request)
        passage = Passage(request)
        if isinstance(call := self._propose(passage), Answer):
            return passage.reply(call)

        def run(approved: Call) -> Any:
            with common.running(approved), passage.handing_over():
                passage.output = handler(passage.start(approved))
            return passage.outcome()

        gate = self._gate(Gate, request.runtime, self._pauses(name))
        return self._conclude(passage, gate.run(call, run, report_of), pause)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Handler, pause: Pause = _pause
    ) -> Any:
        if not self._is_gated(name := request.tool_call["name"]):
            return await handler(request)
        passage = Passage(request)
        if isinstance(call := self._propose(passage), Answer):
            return passage.reply(call)

        async def run(approved: Call) -> Any:
            with common.running(approved), passage.handing_over():
                passage.output = await handler(passage.start(approved))
            return passage.outcome()

        gate = self._gate(AsyncGate, request.runtime, self._pauses(name))
        return self._conclude(passage, await gate.run(call, run, report_of), pause)

    def _default_run_id(self, context: Any) -> object:
        return context.config.get("configurable", {}).get("thread_id")

    def _check(self, tools: Sequence[BaseTool | dict[str, Any]]) -> None:
        for tool in tools:
            if isinstance(tool, dict):
                name = tool.get("name") or tool.get("type") or min(tool, default="")
                self._require_free(name, "the model's provider runs it")
            elif tool.name in self._offered and not any(tool is one for one in self.tools):
                raise common.clash(tool.name)

    def _propose(self, passage: Passage) -> ToolCall | Answer:
        request, name = passage.request, passage.name
        try:
            if request.tool is None:
                raise InvalidInput.at("tool", f"this agent has no tool named {name}")
            input = common.proposed(passage.read, request.tool_call["args"])
        except InvalidInput as problem:
            return Answer(name, None, problem)
        call_id = common.call_id_of(passage.id, lambda: turn_of(request))
        return self._tool_call(request.runtime, name, call_id, input)

    def _conclude(self, passage: Passage, answer: Answer, pause: Pause) -> Any:
        if answer.action and answer.is_waiting and self._pauses(passage.name):
            pause([common.waiting_for(answer.action)])
        return passage.reply(answer)


class _PausingNode(ToolNode):
    """Pauses once all its calls have ended. A `ToolNode` would abandon the others in mid-write."""

    def invoke(self, *args: Any, **kwargs: Any) -> Any:
        with _pausing_afterwards():
            return super().invoke(*args, **kwargs)

    async def ainvoke(self, *args: Any, **kwargs: Any) -> Any:
        with _pausing_afterwards():
            return await super().ainvoke(*args, **kwargs)


@contextmanager
def _pausing_afterwards() -> Iterator[None]:
    held: list[Waiting] = []
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)
    if held:
        _pause(held)


def _pause_later(held: list[Waiting]) -> None:
    _held.get().extend(held)
