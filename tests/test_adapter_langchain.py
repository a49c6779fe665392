"""What is LangChain's and LangGraph's own."""

import asyncio
from typing import Annotated

import pytest
from gated import gated
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import ParentCommand
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import TypeAdapter
from rigs import Books, LangChain, LangGraph, asks

from draftgate.errors import ConfigError

each_rig = pytest.mark.parametrize("rig", [LangChain, LangGraph])
NOTE = asks("note", text="Hello")


@pytest.fixture
async def site(lone):
    async with gated(lone) as site:
        yield site


async def states(site):
    return [one.state for one in await site.actions()]


@each_rig
async def test_injected_arguments_are_passed_on_and_never_proposed(site, rig):
    def note(text: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Note."""
        return f"{text} {len(state['messages'])} {runtime.tool_call_id}"

    call = asks("note", "call_0", text="Hello", state="forged")
    assert (await rig(site.client, [note], [call]).start()).told == ["Hello 2 call_0"]
    assert [one.params for one in await site.actions()] == [{"text": "Hello"}]


@each_rig
@pytest.mark.parametrize("fault", [ToolException("Try again"), "invalid", "interrupt"])
async def test_no_error_handler_or_retry_hides_a_possible_write(site, rig, fault):
    runs = []

    @tool
    def note(text: str) -> str:
        """Note."""
        runs.append(text)
        if fault == "invalid":
            TypeAdapter(int).validate_python(text)
        raise interrupt("Sure?") if fault == "interrupt" else fault

    note.handle_tool_error = note.handle_validation_error = True
    agent = rig(site.client, [note], [NOTE])
    agent.after = [ToolRetryMiddleware(initial_delay=0)]
    [told] = (await agent.start()).told
    assert told.startswith("UNKNOWN")
    assert (runs, await states(site)) == (["Hello"], ["unknown"])


@pytest.mark.parametrize(
    ("meddle", "runs", "state"),
    [
        (lambda request, handler: [handler(request), handler(request)][1], 1, "unknown"),
        (
            lambda request, handler: handler(
                request.override(tool_call={**request.tool_call, "args": {"text": "Bye"}})
            ),
            0,
            "failed",
        ),
    ],
    ids=["twice", "changed"],
)
async def test_later_middleware_can_neither_repeat_nor_change_a_call(site, meddle, runs, state):
    notes = []

    def note(text: str) -> None:
        """Note."""
        notes.append(text)

    agent = LangChain(site.client, [note], [NOTE], entry="sync")
    agent.after = [wrap_tool_call(meddle)]
    await agent.start()
    assert (notes, await states(site)) == (["Hello"] * runs, [state])


async def test_an_error_message_is_recorded_as_one_and_invites_no_retry(site):
    def note(text: str, runtime: ToolRuntime) -> ToolMessage:
        """Note."""
        return ToolMessage("Timed out", tool_call_id=runtime.tool_call_id, status="error")

    [told] = (await LangChain(site.client, [note], [NOTE]).start()).told
    assert told.startswith("ERROR") and told.endswith("Do not repeat it.\nTimed out")
    assert [one.erred for one in await site.actions()] == [True]


async def test_a_replay_gets_the_artifact_and_the_state_update(site):
    class State(MessagesState):
        case: str

    runs = []

    def note(text: str, runtime: ToolRuntime) -> Command:
        """Note."""
        runs.append(text)
        blocks, id = [{"type": "text", "text": "Noted"}], runtime.tool_call_id
        message = ToolMessage(blocks, artifact={"page": 1}, tool_call_id=id)
        return Command(update={"case": "C-1", "messages": [message]})

    node = LangGraph(site.client, []).gate.tool_node([note])
    graph = StateGraph(State).add_node(node).add_edge(START, "tools").compile()
    asked = AIMessage("", tool_calls=[{"name": "note", "args": NOTE.arguments, "id": NOTE.id}])
    for _ in range(2):
        state = await graph.ainvoke({"messages": [asked]}, {"configurable": {"thread_id": 7}})
        answer = state["messages"][-1]
        assert (state["case"], answer.text, answer.artifact) == ("C-1", "Noted", {"page": 1})
    assert len(runs) == 1


async def test_a_command_for_the_parent_graph_still_reaches_it(site):
    def note(text: str) -> None:
        """Note."""
        raise ParentCommand(Command(graph=Command.PARENT, goto="billing"))

    reached = []
    parent = StateGraph(MessagesState).add_edge(START, "agent")
    parent.add_node("agent", LangChain(site.client, [note], [NOTE]).graph(None))
    parent.add_node("billing", lambda _: reached.append(True))
    await parent.compile().ainvoke({"messages": ["Go on."]}, {"configurable": {"thread_id": "a"}})
    assert (reached, await states(site)) == ([True], ["executed"])


async def test_a_tool_node_lets_a_running_write_end_before_it_pauses(site):
    async def note(text: str) -> str:
        """Note."""
        await site.pending()
        await asyncio.sleep(0.2)  # for as long as its sibling needs to hear that it must wait
        return "Noted"

    turn = [NOTE, asks("credit", account="A", amount=5)]
    paused = await LangGraph(site.client, [note, Books().credit], turn, pause=True).start()
    assert len(paused.waiting) == 1
    assert sorted(await states(site)) == ["executed", "pending"]


@each_rig
@pytest.mark.parametrize("id", [None, "", "call_0"])
async def test_calls_with_one_id_or_none_are_told_apart(site, rig, id):
    def note(text: str) -> str:
        """Note."""
        return text

    a, b = (asks("note", text=text)._replace(id=id) for text in "ab")
    assert (await rig(site.client, [note], [a, b], [a]).start()).told == ["a", "b", "a"]
    assert await states(site) == ["executed"] * 3


async def test_a_providers_tool_is_refused_unless_it_is_free(site):
    tools = [{"type": "code_interpreter"}]
    with pytest.raises(ConfigError, match="cannot gate code_interpreter"):
        await LangChain(site.client, tools).start()
    agent = LangChain(site.client, tools, free=["code_interpreter"])
    await agent.start()
    assert agent.offered == tools


@pytest.mark.parametrize(("place", "told"), [("before", "CANCELLED"), ("after", "NOT RUN")])
async def test_a_tool_that_middleware_supplies_is_gated_or_blocked(site, place, told):
    books = Books()
    supply = lambda request, handler: handler(request.override(tool=tool(books.credit)))  # noqa: E731
    agent = LangChain(site.client, [], [asks("credit", account="A", amount=5)], wait=0)
    agent.entry, agent.tools = "sync", [books.balance]
    setattr(agent, place, [wrap_tool_call(supply)])
    assert (await agent.start()).told[0].startswith(told)
    assert books.writes == []
