"""What is the OpenAI Agents SDK's own."""

import asyncio
import json
import sys

import pytest
from agents import (
    Agent,
    Runner,
    SQLiteSession,
    ToolOutputImage,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents._tool_invocation import tool_invocation_identity
from agents.mcp import MCPServerStdio
from agents.testing import function_call
from gated import gated
from pydantic import BaseModel
from rigs import Asks, Books, OpenAIAgents, asks

from draftgate.errors import ConfigError

NOTE, CREDIT = asks("note", text="Hello"), asks("credit", account="A", amount=50)
SERVER = """
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("books")

@server.tool()
def credit(account: str, amount: int) -> str:
    with open(sys.argv[1], "a") as ledger:
        print(account, amount, file=ledger)
    return "Credited"

server.run()
"""


@pytest.fixture
async def site(lone):
    async with gated(lone) as site:
        yield site


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize("arguments", ['{"account": ', "[]", '{"amount": 1, "amount": 2}'])
async def test_malformed_arguments_are_answered_and_never_run(site, arguments, pause):
    books = Books()
    agent = OpenAIAgents(site.client, books.tools, [Asks("credit", arguments, "a")], pause=pause)
    ran = await agent.start()
    if not ran.told:  # the SDK has paused by itself
        assert ran.waiting == []
        ran = await agent.resume(ran)
    assert ran.told[0].startswith("NOT RUN (invalid_input)")
    assert (books.writes, await site.actions()) == ([], [])


@pytest.mark.parametrize("fault", [OSError, asyncio.CancelledError, None], ids=str)
async def test_no_error_function_or_time_limit_hides_a_possible_write(site, fault):
    @function_tool(failure_error_function=lambda *_: "Try again", timeout=0.1)
    async def note(text: str) -> str:
        if fault:
            raise fault
        await asyncio.Event().wait()

    [told] = (await OpenAIAgents(site.client, [note], [NOTE]).start()).told
    assert told.startswith("UNKNOWN")
    assert (await site.world.get(*await site.actions(), wait=30)).state == "unknown"


async def test_a_tools_time_limit_leaves_out_the_wait_for_people(site):
    @function_tool(timeout=0.2)
    async def credit(account: str, amount: int) -> str:
        return "Credited"

    running = asyncio.create_task(OpenAIAgents(site.client, [credit], [CREDIT]).start())
    [action] = await site.pending()
    await asyncio.wait([running], timeout=0.4)
    await site.approve(action)
    assert (await running).told == ["Credited"]


@pytest.mark.parametrize("way", ["handoff", "Handoff", "later handoff", "tool", "clone", "later"])
async def test_every_way_to_a_tool_is_gated(site, way):
    books, to_billing = Books(), [asks("transfer_to_billing")]
    script = [[CREDIT]] if way in ("clone", "later") else [to_billing, [CREDIT]]
    free = ["transfer_to_billing"] if way == "Handoff" else []
    rig = OpenAIAgents(site.client, books.tools, *script, pause=True, free=free)

    def build():
        billing, front = rig.agent("billing"), Agent("front", model=rig.model())
        billing.handoffs.append(front)
        if way == "tool":
            billing = OpenAIAgents(site.client, books.tools, [CREDIT]).agent("billing")
            rig.script = [[asks("billing", "call_0", input="Credit A.")]]
            front.tools.append(billing.as_tool("billing", "Bills."))
        elif way in ("handoff", "Handoff"):
            front.handoffs.append(billing if way == "handoff" else handoff(billing))
        rig.gate.install(front)
        if way == "later handoff":
            front.handoffs.append(billing)
        elif way == "later":
            front.tools += billing.tools
        return front.clone(tools=billing.tools) if way == "clone" else front

    rig.build = build
    paused = await rig.start()
    [action] = await site.pending()
    assert ([one["action_id"] for one in paused.waiting], books.writes) == ([action.id], [])
    await site.amend(action, amount=5)
    await rig.resume(paused)
    await rig.resume(paused, says="yes")
    assert books.writes == [("A", 5, True)]


async def test_an_mcp_servers_tools_are_gated(site, tmp_path):
    command = {"command": sys.executable, "args": ["-c", SERVER, str(tmp_path / "ledger")]}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        rig = OpenAIAgents(site.client, [], [CREDIT], pause=True)
        rig.build = lambda: rig.gate.install(rig.agent(mcp_servers=[server]))
        paused = await rig.start()
        await site.amend(*await site.pending(), amount=5)
        live, replayed = [(await rig.resume(paused)).told for _ in range(2)]
    [[remark, result]] = live
    assert remark["text"].startswith("AMENDED") and result["text"] == "Credited"
    assert (replayed, (tmp_path / "ledger").read_text()) == (live, "A 5\n")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("web_search", {"tools": [WebSearchTool()]}),
        ("credit", {"tools": [function_tool(Books().credit, needs_approval=True)]}),
        ("transfer_to_b", {"handoffs": [handoff(Agent("b"), on_handoff=lambda _: None)]}),
        ("web_search", {"handoffs": [Agent("b", tools=[WebSearchTool()])]}),
    ],
)
async def test_what_cannot_be_gated_is_refused_unless_it_is_free(site, name, options):
    agent = Agent("a", **options)
    with pytest.raises(ConfigError, match=f"cannot gate {name}"):
        OpenAIAgents(site.client, []).gate.install(agent)
    gate = OpenAIAgents(site.client, [], free=[name]).gate
    with pytest.raises(ConfigError, match="already installed"):
        gate.install(gate.install(agent))


async def test_a_resume_never_gives_the_sdks_own_approval(site):
    books = Books()
    tools = [function_tool(books.balance, needs_approval=True)]
    turn = [asks("balance", account="A")]
    agent = OpenAIAgents(site.client, tools, turn, free=["balance"], pause=True)
    paused = await agent.start()
    assert (await agent.resume(paused)).told == []
    assert (await agent.resume(paused, says="yes")).told == ["A has 0"]


async def test_arguments_that_are_edited_in_the_saved_state_never_run(site):
    books = Books()
    agent = OpenAIAgents(site.client, books.tools, [CREDIT], pause=True)
    paused = await agent.start()
    await site.approve(*await site.pending())
    # The SDK's own check of saved arguments is a digest with no key, which can be edited too.
    saved, arguments = paused.saved[0], {**CREDIT.arguments, "amount": 9999}
    calls = [function_call("credit", one, call_id=CREDIT.id) for one in (CREDIT[1], arguments)]
    saved = saved.replace(*(json.dumps(one.arguments) for one in calls))
    saved = saved.replace(*(tool_invocation_identity(one)[2] for one in calls))
    [told] = (await agent.resume(paused._replace(saved=[saved]))).told
    assert told.startswith("NOT RUN (approval_mismatch)") and books.writes == []


async def test_reused_ids_stay_apart_and_steady_in_a_session(site):
    books, call = Books(), CREDIT._replace(id="call_0")
    agent = OpenAIAgents(site.client, books.tools, [call], None, [call], pause=True)
    agent.session = SQLiteSession("chat")
    for count in (1, 2):
        paused = await agent.start()
        await site.approve(*await site.pending())
        await agent.resume(paused)
        assert len(books.writes) == len(await site.actions()) == count


class Receipt(BaseModel):
    number: int


@pytest.mark.parametrize(
    ("result", "options"),
    [
        (ToolOutputImage(image_url="data:image/png;base64,AAAA"), {}),
        (Receipt(number=1), {"output_type": Receipt, "allowed_callers": ["direct"]}),
    ],
)
async def test_a_replay_gets_the_result_in_its_shape(site, result, options):
    @function_tool(**options)
    def note(text: str):
        return result

    agent = OpenAIAgents(site.client, [note], [NOTE])
    [live], [replayed] = [(await agent.start()).told for _ in range(2)]
    assert live == replayed and len(await site.actions()) == 1
    assert json.loads(live) == {"number": 1} if options else live[0]["type"] == "input_image"


async def test_a_run_id_may_be_an_attribute_of_the_context(site):
    class Context(BaseModel):
        run_id: str

    rig = OpenAIAgents(site.client, Books().tools, [CREDIT], wait=0)
    await Runner.run(rig.build(), "Go on.", context=Context(run_id="chat-81"))
    assert [one.run_id for one in await site.actions()] == ["chat-81"]
