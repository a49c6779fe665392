"""draftgate for the OpenAI Agents SDK."""

import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from copy import copy, deepcopy
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from draftgate.adapters import common
from draftgate.adapters.common import Adapter, Waiting, current_call
from draftgate.adapters.wording import told
from draftgate.authoring import Call
from draftgate.canonical import JsonObject, parse, plain
from draftgate.client import Answer, AsyncGate, ToolCall
from draftgate.errors import ConfigError, InvalidInput
from draftgate.extras import needed
from draftgate.views import ActionView

with needed("openai-agents"):
    from agents import Agent, FunctionTool, Handoff, ItemHelpers, RunContextWrapper, RunState, Tool
    from agents.function_schema import function_schema
    from agents.items import ToolApprovalItem
    from agents.result import RunResultBase
    from agents.tool import invoke_function_tool, set_function_tool_failure_error_function
    from agents.tool_context import ToolContext
    from openai.types.responses import ResponseFunctionToolCall

__all__ = ["Draftgate", "current_call"]

A = TypeVar("A", bound=Agent[Any])
S = TypeVar("S", bound=RunState[Any, Any])
Context = RunContextWrapper[Any]

_CUT_SHORT = "UNKNOWN: this call may or may not have had its effect. Do not repeat it."


class Draftgate(Adapter):
    """Gates the agents that it is installed on."""

    _RUN_ID_HINT = 'Pass context={"run_id": ...} to the Runner'

    def install(self, agent: A) -> A:
        """Gate the agent, its clones, and every agent that it hands off to or uses as a tool."""
        if hasattr(agent, "_draftgate"):
            raise ConfigError(f"draftgate is already installed on {agent.name}.")
        self._reach(agent)
        return agent

    async def waiting(self, result: RunResultBase) -> list[Waiting]:
        """What a run has paused for. The SDK's pause has no room for it, so this asks."""
        paused = await self._paused(result.context_wrapper, getattr(result, "interruptions", []))
        return [common.waiting_for(action) for _, action in paused if action]

    async def resume(self, state: S) -> S:
        """The state, for the Runner, in which only the calls that must still wait stay paused."""
        for item, action in await self._paused(state._context, state.get_interruptions()):
            is_declined = state._context and _is_rejected(state._context, item.call_id)
            if not (is_declined or Answer(item.name or "", action).is_held):
                state.approve(item)
        return state

    async def _paused(
        self, context: Any, items: list[ToolApprovalItem]
    ) -> list[tuple[ToolApprovalItem, ActionView | None]]:
        """A call has no action if the SDK paused on arguments that it could not read."""
        ours = [
            one
            for one in items
            if getattr(one.agent, "_draftgate", None) is self
            and isinstance(one.raw_item, ResponseFunctionToolCall)
            and self._is_gated(one.qualified_name or "")
        ]
        if not ours:
            return []
        actions = await AsyncGate(self._client_of(context)).actions(self._run_of(context))
        latest = {common.without_turn(one.call_id or ""): one for one in reversed(actions)}
        return [(one, latest.get(one.call_id or "")) for one in ours]

    def _default_run_id(self, context: Context) -> object:
        own = context.context
        return own.get("run_id") if isinstance(own, Mapping) else getattr(own, "run_id", None)

    def _reach(self, agent: Any) -> None:
        if hasattr(agent, "_draftgate"):
            return
        # A class of its own, for `clone` would drop anything less, and with it the gate.
        ungated = type(agent)
        agent.__class__ = type(ungated.__name__, (_GatedAgent, ungated), {"_draftgate": self})
        try:
            self._check(agent.tools)
            self._follow(vars(agent)["handoffs"])
        except ConfigError:
            agent.__class__ = ungated
            raise

    def _follow(self, handoffs: list[Any]) -> None:
        for one in handoffs:
            if not isinstance(one, Handoff):
                self._reach(one)
                continue
            self._require_free(one.tool_name, "a Handoff may run a callback")
            if one._agent_ref and (target := one._agent_ref()):
                self._reach(target)

    def _check(self, tools: list[Tool]) -> None:
        for tool in tools:
            if not isinstance(tool, FunctionTool):
                self._require_free(tool.name, "it is not a function tool")
                continue
            if tool.qualified_name in self._offered:
                raise common.clash(tool.qualified_name)
            if tool.needs_approval is not False:
                self._require_free(tool.qualified_name, "it asks for the SDK's own approval")
            if tool._agent_instance is not None:
                self._reach(tool._agent_instance)

    async def _tools(self, context: Context, own: list[Tool]) -> list[Tool]:
        self._check(own)
        await self._hear_rejections(context)
        return [*map(self._gated, own), *self._offers]

    def _gated(self, tool: Tool) -> Tool:
        if not isinstance(tool, FunctionTool) or tool._agent_instance is not None:
            return tool  # `_check` has found it free, or has gated the agent behind it
        return _GatedTool(self, tool).outer if self._is_gated(tool.qualified_name) else tool

    @cached_property
    def _offers(self) -> list[Tool]:
        nothing: Any = None  # to invoke, for the gateway runs them
        return [
            self._gated(FunctionTool(name, one.description, one.input_schema, nothing, False))
            for name, one in deepcopy(self._offered).items()
        ]

    async def _hear_rejections(self, context: Context) -> None:
        """The SDK answers a call that the app has rejected, and tells its tool nothing."""
        for record in context._approvals.values():
            for id in record.rejected if self._pause else ():
                known = context._tool_invocations.get(id)
                if known is None or known.completed:
                    continue
                if truth := await self._decline(context, _call_id(context, id)):
                    record.rejection_messages[id] = truth


class _GatedAgent(Agent[Any]):
    _draftgate: Draftgate

    async def get_all_tools(self, run_context: Context) -> list[Tool]:
        """The SDK asks on each turn and resume, so this sees MCP tools and those added later."""
        own = await super().get_all_tools(run_context)
        return await self._draftgate._tools(run_context, own)

    @property
    def handoffs(self) -> list[Any]:
        """On reading, since a resume may go straight to an agent that was added later."""
        handoffs: list[Any] = vars(self)["handoffs"]
        self._draftgate._follow(handoffs)
        return handoffs

    @handoffs.setter
    def handoffs(self, handoffs: list[Any]) -> None:
        vars(self)["handoffs"] = handoffs


class _GatedTool:
    """`outer` is what the SDK sees. The tool's time limit covers the tool, and not the wait."""

    def __init__(self, adapter: Draftgate, tool: FunctionTool) -> None:
        self._adapter, self._name = adapter, tool.qualified_name
        self._inner = set_function_tool_failure_error_function(copy(tool), None)
        self._inner.timeout_behavior = "raise_exception"
        self.outer = set_function_tool_failure_error_function(copy(tool), lambda *_: _CUT_SHORT)
        self.outer.on_invoke_tool = self._invoke
        self.outer.timeout_seconds = self.outer._output_type_adapter = None
        if adapter._pauses(self._name):
            self.outer.needs_approval = self._is_held

    async def _is_held(self, context: Context, given: JsonObject, id: str) -> bool:
        with suppress(InvalidInput):  # which `_invoke` answers
            gate = self._adapter._gate(AsyncGate, context, pauses=True)
            return (await gate.ask(self._propose(context, given, id))).is_held
        return False

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        async def run(call: Call) -> Any:
            approved = json.dumps(common.approved(call, self._read, given))
            context.tool_arguments = approved
            with common.running(call):
                return await invoke_function_tool(
                    function_tool=self._inner, context=context, arguments=approved
                )

        try:
            given = _parsed(arguments)
            call = self._propose(context, given, context.tool_call_id)
        except InvalidInput as problem:
            return self._reply(Answer(self._name, None, problem))
        # From here the SDK cannot pause, so a call that the app has approved too early waits.
        gate = self._adapter._gate(AsyncGate, context, pauses=False)
        return self._reply(await gate.run(call, run))

    def _propose(self, context: Context, given: JsonObject, id: str) -> ToolCall:
        input = common.proposed(self._read, given)
        return self._adapter._tool_call(context, self._name, _call_id(context, id), input)

    def _read(self, arguments: JsonObject) -> JsonObject:
        function = getattr(self._inner, "__wrapped__", None)
        if function is None:
            return arguments  # which the tool gets as they are
        model = _parameters_of(function if inspect.isroutine(function) else function.__call__)
        return dict(model.model_validate_json(json.dumps(arguments)))

    def _reply(self, answer: Answer) -> Any:
        result, remarks = answer.result, answer.remarks
        if self.outer.output_json_schema is not None:  # then the SDK takes nothing but an object
            is_plain = not (answer.is_error or remarks)
            return to_jsonable_python(result) if is_plain else {"message": told(answer)}
        if answer.is_error or self._name in self._adapter._offered:
            return told(answer)
        if not remarks:
            return result
        if ItemHelpers._convert_tool_output_as_structured(result) is None:
            return answer.text
        parts = result if isinstance(result, list | tuple) else [result]
        return [*({"type": "text", "text": one} for one in remarks), *parts]


def _is_rejected(context: Context, id: str | None) -> bool:
    return any(id in record.rejected for record in context._approvals.values())


@lru_cache(maxsize=1024)
def _parameters_of(function: Any) -> type[BaseModel]:
    schema = function_schema(function, use_docstring_info=False, strict_json_schema=False)
    return schema.params_pydantic_model


def _parsed(arguments: str) -> JsonObject:
    given = plain(parse(arguments.strip().encode(errors="surrogatepass") or b"{}"), "input")
    if not isinstance(given, dict):
        raise InvalidInput.at("input", "it must be a JSON object")
    return given


def _call_id(context: Context, id: str) -> str:
    """The SDK itself refuses an id that is used twice in one run, but not in the next."""

    def turn() -> object:
        items: list[Any] = context.turn_input
        asked = [one.get("content") for one in items if one.get("role") == "user"]
        return len(asked), asked[-1:]

    return common.call_id_of(id, turn)
