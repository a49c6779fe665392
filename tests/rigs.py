"""Each framework's real agent loop behind one face, with a model that follows a script.

A script has one entry for each of the model's turns: a list of calls, or None to end the run.
"""

import asyncio
import json
from copy import deepcopy
from itertools import groupby, takewhile
from typing import Any, NamedTuple
from uuid import uuid4

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command
from pydantic import TypeAdapter
from pydantic_ai.conversation import Conversation
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from draftgate.adapters import langchain, openai_agents
from draftgate.adapters import pydantic_ai as pydantic_adapter

agents.set_tracing_disabled(True)


class Asks(NamedTuple):
    name: str
    arguments: dict | str
    id: str


def asks(name, id=None, **arguments):
    return Asks(name, arguments, id or f"call_{uuid4().hex}")


class Ran(NamedTuple):
    told: list
    """Every tool's answer, as the model last saw them."""
    waiting: list
    saved: Any


class Rig:
    """`entry` is "async", "sync" or "stream". A resume says nothing, "yes", "no" or new values."""

    def __init__(self, client, tools, *script, entry="async", **options):
        self.gate = self.adapter.Draftgate(client, **options)
        self.tools, self.script, self.entry = tools, script, entry
        self.told, self.offered = [], []

    def turn(self, number, told, offered):
        self.told, self.offered = told, offered
        return self.script[number] if number < len(self.script) else None


class ScriptedChat(BaseChatModel):
    rig: Any
    offered: list = []  # noqa: RUF012
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return ScriptedChat(rig=self.rig, offered=[getattr(one, "name", one) for one in tools])

    def _generate(self, messages, *_, **__):
        told = [one.content for one in messages if isinstance(one, ToolMessage)]
        turn = self.rig.turn(sum(one.type == "ai" for one in messages), told, self.offered)
        calls = [{"name": name, "args": args, "id": id} for name, args, id in turn or ()]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


class LangChain(Rig):
    adapter, before, after = langchain, (), ()

    def graph(self, saver):
        middleware = [*self.before, self.gate, *self.after]
        model = ScriptedChat(rig=self)
        return create_agent(model, self.tools, middleware=middleware, checkpointer=saver)

    async def start(self, run="chat", after=None):
        saver = deepcopy(after.saved[0]) if after else run and InMemorySaver()
        return await self._run({"messages": [("user", "Go on.")]}, saver, run)

    async def resume(self, paused, says=None):
        saver, run, interrupts = paused.saved
        input = Command(resume={one.id: says for one in interrupts}) if says else None
        return await self._run(input, deepcopy(saver), run)

    async def _run(self, input, saver, run):
        graph, config = self.graph(saver), {"configurable": {"thread_id": run}} if run else None
        if self.entry == "sync":
            self.result = await asyncio.to_thread(graph.invoke, input, config)
        elif self.entry == "stream":
            updates = [one async for one in graph.astream(input, config, stream_mode="updates")]
            pauses = [pause for one in updates for pause in one.get("__interrupt__", ())]
            self.result = {"__interrupt__": pauses}
        else:
            self.result = await graph.ainvoke(input, config)
        saved = saver, run, self.result.get("__interrupt__")
        return Ran(self.told, self.gate.waiting(self.result), saved)


class LangGraph(LangChain):
    def graph(self, saver):
        node = self.gate.tool_node(self.tools, handle_tool_errors=True)
        model = ScriptedChat(rig=self).bind_tools(node.tools_by_name.values())
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", node)
        graph.add_edge(START, "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition).compile(checkpointer=saver)


class OpenAIAgents(Rig):
    adapter, session = openai_agents, None

    def model(self):
        def respond(call):
            kinds = [one.get("type") or one["role"] for one in call.input]
            # Of calls that share an id the SDK shows only one, so count from the user's last word.
            ends = [0, *(place + 1 for place, one in enumerate(self.script) if one is None)]
            since = takewhile(lambda kind: kind != "user", reversed(kinds))
            turns = ends[kinds.count("user") - 1]
            turns += sum(kind == "function_call_output" for kind, _ in groupby(since))
            told = [one["output"] for one in call.input if "output" in one]
            turn = self.turn(turns, told, [one.name for one in call.tools])
            calls = [function_call(name, args, call_id=id) for name, args, id in turn or ()]
            return calls or [assistant_message("Done.")]

        return ScriptedModel([ModelStep.respond(respond)] * 10)

    def agent(self, name="helpdesk", **options):
        """Not yet gated."""
        is_a_tool = lambda one: type(one).__module__ == "agents.tool"  # noqa: E731
        tools = [one if is_a_tool(one) else agents.function_tool(one) for one in self.tools]
        return agents.Agent(name, model=self.model(), tools=tools, **options)

    def build(self):
        return self.gate.install(self.agent())

    async def start(self, run="chat", after=None):
        earlier = after.saved[1] if after and not self.session else []
        input = [*earlier, {"role": "user", "content": "Go on."}]
        return await self._run(self.build(), input, context={"run_id": run})

    async def resume(self, paused, says=None):
        state = await agents.RunState.from_string(agent := self.build(), paused.saved[0])
        for one in state.get_interruptions() if says else ():
            state.reject(one) if says == "no" else state.approve(one)
        return await self._run(agent, await self.gate.resume(state))

    async def _run(self, agent, input, **options):
        options["session"] = self.session
        if self.entry == "sync":
            result = await asyncio.to_thread(agents.Runner.run_sync, agent, input, **options)
        elif self.entry == "stream":
            result = agents.Runner.run_streamed(agent, input, **options)
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(agent, input, **options)
        saved = result.to_state().to_string(), result.to_input_list()
        return Ran(self.told, await self.gate.waiting(result), saved)


class PydanticAI(Rig):
    adapter, saving = pydantic_adapter, TypeAdapter(Conversation)

    def build(self, capabilities=(), output_type=str, **options):
        def turn(messages, info):
            parts = [part for one in messages for part in one.parts]
            told = [one.content for one in parts if one.part_kind == "tool-return"]
            turns = sum(one.kind == "response" for one in messages)
            return self.turn(turns, told, [one.name for one in info.function_tools]) or ()

        def respond(messages, info):
            calls = [pydantic_ai.ToolCallPart(*one) for one in turn(messages, info)]
            return pydantic_ai.ModelResponse(calls or [pydantic_ai.TextPart("Done.")])

        async def stream(messages, info):
            calls = enumerate(turn(messages, info))
            yield {
                place: DeltaToolCall(name, json.dumps(args), tool_call_id=id)
                for place, (name, args, id) in calls
            } or "Done."

        return pydantic_ai.Agent(
            FunctionModel(respond, stream_function=stream),
            tools=self.tools,
            capabilities=[self.gate, *capabilities],
            output_type=[output_type, pydantic_ai.DeferredToolRequests],
            **options,
        )

    async def start(self, run="chat", after=None):
        if after:
            return await self._run("Go on.", conversation=self.saving.validate_json(after.saved))
        return await self._run("Go on.", conversation_id=run)

    async def resume(self, paused, says=None):
        conversation = self.saving.validate_json(paused.saved)
        results = self.gate.resume(conversation.deferred_tool_requests)
        if says:
            is_plain = isinstance(says, str)
            said = says == "yes" if is_plain else pydantic_ai.ToolApproved(override_args=says)
            results.approvals = dict.fromkeys(results.approvals, said)
        return await self._run(conversation=conversation, deferred_tool_results=results)

    async def _run(self, *prompt, **options):
        agent = self.build()
        if self.entry == "sync":
            result = await asyncio.to_thread(agent.run_sync, *prompt, **options)
        elif self.entry == "stream":
            async with agent.run_stream_events(*prompt, **options) as events:
                result = [one async for one in events][-1].result
        else:
            result = await agent.run(*prompt, **options)
        self.output, saved = result.output, self.saving.dump_json(result.conversation)
        return Ran(self.told, self.gate.waiting(result.output), saved)


RIGS = (LangChain, LangGraph, OpenAIAgents, PydanticAI)


class Books:
    """A target that takes every write, and the tools that `gated.CONFIG` names."""

    def __init__(self):
        self.writes, self.keys, self.fault = [], [], None

        def credit(account: str, amount: int, notify: bool = True) -> str:
            """Credit an account."""
            self.writes.append((account, amount, notify))
            self.keys.append(langchain.current_call().idempotency_key)
            if self.fault:
                raise self.fault
            return f"Credited {amount} to {account}"

        def balance(account: str) -> str:
            """Read a balance."""
            return f"{account} has 0"

        self.credit, self.balance, self.tools = credit, balance, [credit, balance]
