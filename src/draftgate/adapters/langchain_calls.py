"""One LangChain tool call: its arguments, its single run, and its result, live or replayed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import _get_all_injected_args
from langgraph.types import Command

from draftgate.adapters import common
from draftgate.adapters.wording import told
from draftgate.authoring import Call, Refused
from draftgate.canonical import JsonObject, plain, same
from draftgate.client import Answer, Report
from draftgate.errors import InvalidInput


class Passage:
    """One call. It stands in for the tool, where no retry or error handler can come between."""

    def __init__(self, request: ToolCallRequest) -> None:
        self.request, self._tool = request, request.tool
        self.name, self.id = request.tool_call["name"], request.tool_call["id"] or ""
        self.output: Any = None
        self._has_started = False
        self._raised: Exception | None = None
        self._handed_over: ParentCommand | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)

    def read(self, arguments: JsonObject) -> JsonObject:
        assert self._tool is not None
        injected = _get_all_injected_args(self._tool).all_injected_keys
        given = {key: one for key, one in arguments.items() if key not in injected}
        if not isinstance(self._tool.args_schema, type):
            return given  # which the tool gets unchecked
        schema: Any = self._tool.tool_call_schema if injected else self._tool.args_schema
        return dict(schema(**given))

    def start(self, call: Call) -> ToolCallRequest:
        assert self._tool is not None
        arguments = common.approved(call, self.read, self.request.tool_call["args"])
        unguarded = {"handle_tool_error": False, "handle_validation_error": False}
        self._tool, self._params = self._tool.model_copy(update=unguarded), call.params
        tool_call: Any = {**self.request.tool_call, "id": self.id, "args": arguments}
        return self.request.override(tool_call=tool_call, tool=self)  # type: ignore[arg-type]

    def invoke(self, call: JsonObject, config: Any) -> Any:
        with self._caught():
            return self._once(call).invoke(call, config)
        return self._message("It raised an exception.")

    async def ainvoke(self, call: JsonObject, config: Any) -> Any:
        with self._caught():
            return await self._once(call).ainvoke(call, config)
        return self._message("It raised an exception.")

    @contextmanager
    def handing_over(self) -> Iterator[None]:
        """A tool may end by raising a command for the parent graph."""
        try:
            yield
        except ParentCommand as command:
            self._handed_over, self.output = command, command.args[0]

    def outcome(self) -> Any:
        if self._raised:
            raise self._raised
        return self.output

    def reply(self, answer: Answer) -> Any:
        if self._handed_over:
            raise self._handed_over
        is_native = answer.action is not None and answer.action.execute == "agent"
        if answer.call and answer.has_result and answer.is_error:
            answer = replace(answer, result=report_of(answer.result).result)
        if answer.is_error or not is_native:
            return self._message(told(answer), answer.is_error)
        output = answer.result if answer.call else self._replay(answer)
        for message in _messages_in(output) if answer.remarks else ():
            if message.tool_call_id == self.id:
                message.content = _joined(answer.remarks, message.content)
        return output

    def _once(self, call: JsonObject) -> BaseTool:
        assert self._tool is not None
        if self._has_started:
            raise self._raised or RuntimeError("Middleware tried to run it a second time.")
        self._has_started = True
        if not same(common.proposed(self.read, call["args"]), self._params):
            raise Refused("Middleware changed its arguments after they were approved.")
        return self._tool

    @contextmanager
    def _caught(self) -> Iterator[None]:
        try:
            yield
        except ParentCommand:
            raise
        except Exception as error:  # an interrupt too, after which the tool would start again
            self._raised = error

    def _replay(self, answer: Answer) -> Any:
        kept = answer.result if isinstance(answer.result, dict) else {"content": answer.result}
        message = self._message(kept.get("content") or f"{self.name} has run.")
        message.artifact = kept.get("artifact")
        if "command" not in kept:
            return message
        command: Command[Any] = Command(**kept["command"])
        return replace(command, update={**(command.update or {}), "messages": [message]})

    def _message(self, content: Any, is_error: bool = False) -> ToolMessage:
        status = "error" if is_error else "success"
        return ToolMessage(content, name=self.name, tool_call_id=self.id, status=status)


def report_of(output: Any) -> Report:
    """Its message's content, with its artifact and its command as far as those are plain JSON."""
    message = next(reversed(_messages_in(output)), None)
    content = message.content if message else None
    more: JsonObject = {}
    if message and message.status == "error":
        return Report("erred", content)
    if message and message.artifact is not None:
        more |= _plain_of({"artifact": message.artifact})
    if isinstance(output, Command):
        update = _plain_of(output.update) if isinstance(output.update, dict) else {}
        update.pop("messages", None)
        more["command"] = _plain_of({"graph": output.graph, "goto": output.goto, "update": update})
    return Report("returned", {"content": content, **more} if more else content)


def _plain_of(values: JsonObject) -> JsonObject:
    kept = {}
    for key, value in values.items():
        with suppress(InvalidInput):
            if plain(value, key) == value:
                kept[key] = value
    return kept


def _messages_in(output: Any) -> list[ToolMessage]:
    match output:
        case ToolMessage():
            return [output]
        case Command():
            return _messages_in(output.update)
        case dict():
            return _messages_in([*output.values()])
        case list():
            return [message for one in output for message in _messages_in(one)]
    return []


def _joined(remarks: list[str], content: str | list[Any]) -> str | list[Any]:
    if isinstance(content, str):
        return "\n".join([*remarks, content])
    return [*({"type": "text", "text": one} for one in remarks), *content]


def turn_of(request: ToolCallRequest) -> object:
    """The message that made the call and the call's place in it, which outlast a checkpoint."""
    call, state = request.tool_call, request.state
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {"messages": state})
    lists = (one for one in fields.values() if isinstance(one, list))
    messages = [one for several in lists for one in several if isinstance(one, BaseMessage)]
    for place, message in reversed([*enumerate(messages)]):
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        if namesakes := [one for one in calls if one["id"] == call["id"]]:
            return message.id or place, namesakes.index(call) if call in namesakes else 0
    return getattr(request.runtime.execution_info, "task_id", None)
