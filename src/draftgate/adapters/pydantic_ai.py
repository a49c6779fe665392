"""draftgate for Pydantic AI."""

import inspect
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from draftgate.adapters import common
from draftgate.adapters.common import Adapter, Waiting, current_call
from draftgate.adapters.wording import told
from draftgate.authoring import Call, Refused
from draftgate.canonical import JsonObject, same
from draftgate.client import Answer, AsyncGate, Report
from draftgate.client.showing import shown
from draftgate.errors import InvalidInput
from draftgate.extras import needed

with needed("pydantic-ai"):
    from pydantic_ai import (
        ApprovalRequired,
        CallDeferred,
        CallToolsNode,
        DeferredToolRequests,
        DeferredToolResults,
        ModelRetry,
        RunContext,
        ToolDefinition,
        ToolDenied,
        ToolReturn,
    )
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ToolFailed, UsageLimitExceeded
    from pydantic_ai.messages import ModelResponse, ToolCallPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.output import OutputContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
    from pydantic_ai.toolsets._definition_gate import gate_group_of
    from pydantic_ai.toolsets.external import TOOL_SCHEMA_VALIDATOR

__all__ = ["Draftgate", "current_call"]

Context = RunContext[Any]

_KEY = "draftgate"
# The framework's own, which only show the model more tools.
_HARMLESS = ("tool-search", "tool_search", "capability-load")
_TOOL_RETURN = TypeAdapter(ToolReturn[Any])


class Draftgate(Adapter, AbstractCapability[Any]):
    """A capability that gates an agent's tools."""

    _RUN_ID_HINT = "Pass conversation_id=..."

    @staticmethod
    def waiting(output: object) -> list[Waiting]:
        """What a run has paused for, given its output."""
        said = output.metadata.values() if isinstance(output, DeferredToolRequests) else ()
        return [one[_KEY] for one in said if _KEY in one]

    @staticmethod
    def resume(requests: DeferredToolRequests) -> DeferredToolResults:
        """For `deferred_tool_results`. Each paused call then asks the gateway how it stands."""
        ours = (id for id, said in requests.metadata.items() if _KEY in said)
        return requests.build_results(approvals=dict.fromkeys(ours, True))

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a client, so no spec file can state it."""

    def get_ordering(self) -> CapabilityOrdering:
        # Next to the tools, where nothing can change their arguments or retry them.
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedTools(toolset, self)

    async def before_model_request(
        self, ctx: Context, request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        for native in parameters.native_tools:
            if native.kind not in _HARMLESS:
                self._require_free(native.unique_id, "the model's provider runs it")
        for name, tool in ((ctx.tool_manager and ctx.tool_manager.tools) or {}).items():
            if not _is_covered(tool):
                self._require_free(name, "a wrapper adds it outside the gate")
        return request_context

    async def before_output_process(
        self, ctx: Context, *, output_context: OutputContext, output: Any
    ) -> Any:
        if output_context.has_function:
            self._require_free(output_context.function_name or "output", "it is an output function")
        return output

    async def before_node_run(self, ctx: Context, *, node: Any) -> Any:
        """The framework answers a call that the app has denied, and tells its tool nothing."""
        results = node.tool_call_results if isinstance(node, CallToolsNode) else None
        for id, result in (results or {}).items():
            if not (results and self._pause and isinstance(result, ToolDenied)):
                continue
            if truth := await self._decline(ctx, _call_id(node.model_response, id)):
                results[id] = ToolDenied(truth)
        return node

    def _default_run_id(self, context: Context) -> object:
        return context.conversation_id  # since `run_id` changes on a resume


@dataclass
class _GatedTools(WrapperToolset[Any]):
    adapter: Draftgate

    async def get_tools(self, ctx: Context) -> dict[str, ToolsetTool[Any]]:
        tools = {**await super().get_tools(ctx)}
        for name in (name for name, one in tools.items() if one.tool_def.kind == "external"):
            self.adapter._require_free(name, "it runs outside the agent")
        for name, offered in self.adapter._offered.items():
            if name in tools:
                raise common.clash(name)
            definition = ToolDefinition(
                name=name,
                description=offered.description,
                parameters_json_schema=offered.input_schema,
            )
            tools[name] = ToolsetTool(
                toolset=self,
                tool_def=definition,
                max_retries=ctx.max_retries,
                args_validator=TOOL_SCHEMA_VALIDATOR,
            )
        return {name: replace(one, tool_def=_marked(one.tool_def)) for name, one in tools.items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: Context, tool: ToolsetTool[Any]
    ) -> Any:
        adapter = self.adapter
        if not adapter._is_gated(name) or tool.tool_def.tool_kind in _HARMLESS:
            return await super().call_tool(name, tool_args, ctx, tool)
        try:
            passage = _Passage(self.wrapped, name, tool_args, ctx, tool)
        except InvalidInput as problem:
            raise ToolFailed(Answer(name, None, problem).text) from None
        call = adapter._tool_call(ctx, name, passage.call_id, passage.input)
        pauses = adapter._pauses(name)
        answer = await adapter._gate(AsyncGate, ctx, pauses).run(call, passage.run, _report_of)
        if answer.action and answer.is_waiting and pauses:
            raise ApprovalRequired(metadata={_KEY: common.waiting_for(answer.action)})
        return _reply(answer)


class _Passage:
    def __init__(
        self,
        toolset: AbstractToolset[Any],
        name: str,
        arguments: dict[str, Any],
        ctx: Context,
        tool: ToolsetTool[Any],
    ) -> None:
        self._toolset, self._name, self._tool = toolset, name, tool
        # Or a tool that asks for approval itself would end there, after it has been claimed.
        self._ctx = replace(ctx, tool_call_approved=True)
        response, part = _origin(ctx)
        self.call_id = _call_id(response, ctx.tool_call_id or "")
        self._arguments, self._whole = arguments, self._shown(arguments)
        self._given, anew = self._made_anew(part)
        self.input = {key: one for key, one in self._whole.items() if key not in anew}

    async def run(self, call: Call) -> Any:
        # Nobody has approved a value that was left out, and a resume may have put it there.
        is_whole = same(call.params, self._whole)
        arguments = self._arguments if is_whole else await self._approved(call)
        try:
            with common.running(call):
                return await self._toolset.call_tool(self._name, arguments, self._ctx, self._tool)
        except (ToolFailed, CallDeferred) as ending:  # the tool is over, and never runs again
            return ending

    async def _approved(self, call: Call) -> dict[str, Any]:
        arguments = self._validated(common.approved(call, self._read, self._given))
        if check := self._tool.args_validator_func:
            try:
                if inspect.isawaitable(checked := check(self._ctx, **arguments)):
                    await checked
            except (ModelRetry, ToolFailed, ValueError) as error:
                raise Refused(f"{self._name} does not take the approved values: {error}") from None
        return arguments

    def _made_anew(self, part: ToolCallPart | None) -> tuple[JsonObject, set[str]]:
        """The model's own arguments, and the defaults that differ each time."""
        if part is not None and part.tool_name == self._name:
            with suppress(InvalidInput, ValueError):  # a hook has mended the model's arguments
                given = part.args_as_dict()
                return given, self._read(given).keys() - common.proposed(self._read, given).keys()
        return {}, set()

    def _validated(self, arguments: JsonObject) -> dict[str, Any]:
        validator, context = self._tool.args_validator, self._ctx.validation_context
        valid: dict[str, Any] = validator.validate_json(json.dumps(arguments), context=context)
        return valid

    def _read(self, arguments: JsonObject) -> JsonObject:
        return self._shown(self._validated(arguments))

    def _shown(self, arguments: dict[str, Any]) -> JsonObject:
        """A tool's only parameter, if it is a model, is offered as its fields."""
        input = shown(arguments)
        if not isinstance(input, dict):
            raise InvalidInput.at("input", "it must be a JSON object")
        offered = self._tool.tool_def.parameters_json_schema.get("properties", {})
        match [*arguments.items()]:
            case [(key, value)] if key not in offered and not isinstance(value, dict):
                return input[key] if isinstance(input[key], dict) else input
        return input


def _report_of(result: Any) -> Report:
    if isinstance(result, CallDeferred):
        return Report("returned", message="It has left its result to the agent's app.")
    if isinstance(result, ToolFailed):
        return Report("erred", result.message)
    return Report("returned", result)


def _reply(answer: Answer) -> Any:
    result = answer.result
    if isinstance(answer.raised, UsageLimitExceeded):
        raise answer.raised
    if isinstance(result, CallDeferred):
        raise result
    if isinstance(result, ToolFailed):
        answer = replace(answer, result=result.message)
    if answer.is_error:
        raise ToolFailed(told(answer))
    is_stored = answer.call is None and answer.action and answer.action.execute == "agent"
    if is_stored and isinstance(result, dict) and result.get("kind") == "tool-return":
        with suppress(ValueError):
            result = _TOOL_RETURN.validate_python(result)
    if not answer.remarks:
        return result
    if isinstance(result, ToolReturn):
        return replace(result, return_value=[*answer.remarks, result.return_value])
    return answer.text if result is None or isinstance(result, str) else [*answer.remarks, result]


def _marked(tool: ToolDefinition) -> ToolDefinition:
    return replace(tool, metadata={**(tool.metadata or {}), _KEY: True})


def _is_covered(tool: ToolsetTool[Any]) -> bool:
    """Whether a call of it comes through the gate, or needs none."""
    definition = tool.tool_def
    is_harmless = definition.kind == "output" or definition.tool_kind in _HARMLESS
    is_a_relay = gate_group_of(tool) is not None  # to the tools of a toolset of low authority
    return is_harmless or is_a_relay or _KEY in (definition.metadata or {})


def _origin(ctx: Context) -> tuple[ModelResponse | None, ToolCallPart | None]:
    """The response whose calls are being answered, and this call as the model made it."""
    response = next((one for one in reversed(ctx.messages) if isinstance(one, ModelResponse)), None)
    calls = response.tool_calls if response else []
    return response, next((one for one in calls if one.tool_call_id == ctx.tool_call_id), None)


def _call_id(response: ModelResponse | None, id: str) -> str:
    return common.call_id_of(id, lambda: response.timestamp.timestamp() if response else None)
