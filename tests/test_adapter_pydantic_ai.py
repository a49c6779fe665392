"""What is Pydantic AI's own."""

import asyncio
import json
from functools import partial
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from gated import gated
from pydantic import BaseModel, Field
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    CodeExecutionTool,
    ExternalToolset,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolDefinition,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, NativeTool, Toolset
from pydantic_ai.exceptions import ToolFailed, UsageLimitExceeded
from pydantic_ai.toolsets import CombinedToolset
from rigs import Asks, Books, PydanticAI, asks
from world import FINANCE_1

from draftgate import Caller
from draftgate.errors import ConfigError

NOTE, CREDIT = asks("note", text="Hello"), asks("credit", account="A", amount=50)


@pytest.fixture
async def site(lone):
    async with gated(lone) as site:
        yield site


def raising(fault, runs):
    async def note(text: str) -> str:
        runs.append(text)
        if fault:
            raise fault
        await asyncio.Event().wait()

    return Tool(note, timeout=0.1)


@pytest.mark.parametrize(
    ("fault", "word", "state"),
    [
        (ModelRetry("Try again"), "UNKNOWN", "unknown"),
        (None, "UNKNOWN", "unknown"),
        (ApprovalRequired(), "UNKNOWN", "unknown"),
        (ToolFailed("Declined"), "ERROR", "executed"),
    ],
    ids=["retry", "time limit", "approval", "failed"],
)
async def test_no_ending_of_a_tool_invites_a_retry(site, fault, word, state):
    runs = []
    agent = PydanticAI(site.client, [raising(fault, runs)], [NOTE])
    [live], [replayed] = [(await agent.start()).told for _ in range(2)]
    assert live == replayed and live.startswith(word) and "Try again" not in live
    [action] = await site.actions()
    assert (runs, action.state, action.erred) == (["Hello"], state, word == "ERROR")


async def test_a_tool_may_defer_its_result_or_end_the_run(site):
    runs = []
    agent = PydanticAI(site.client, [raising(CallDeferred(), runs)], [NOTE])
    assert (await agent.start()).waiting == []
    assert [one.tool_call_id for one in agent.output.calls] == [NOTE.id]
    assert (await agent.start()).told[0].startswith("EXECUTED")

    agent = PydanticAI(site.client, [raising(UsageLimitExceeded("Spent"), runs)], [NOTE])
    with pytest.raises(UsageLimitExceeded):
        await agent.start("another")
    assert ([one.state for one in await site.actions()], len(runs)) == (["executed", "unknown"], 2)


async def test_malformed_json_is_answered_and_never_run(site):
    books = Books()
    agent = PydanticAI(site.client, books.tools, [Asks("credit", '{"account": ', "a")])
    assert "JSON" in str((await agent.start()).told)
    assert (books.writes, await site.actions()) == ([], [])


class Credit(BaseModel):
    account: str
    amount: int


async def test_an_only_parameter_is_proposed_as_its_fields_and_checked_when_amended(site):
    def check(ctx, order):
        if order.amount < 5:
            raise ModelRetry("Too little")

    def credit(ctx: RunContext, order: Credit) -> str:
        return f"{order.amount} {ctx.tool_call_approved}"

    for amount, ending in (5, "5 True"), (4, "Too little"):
        agent = PydanticAI(site.client, [Tool(credit, args_validator=check)], [CREDIT])
        running = asyncio.create_task(agent.start(ending))
        [action] = await site.pending()
        assert action.params == {"account": "A", "amount": 50}
        amended = await site.gateway.amend(
            FINANCE_1, action.id, action.input | {"amount": amount}, digest=action.digest
        )
        await site.gateway.people.add(f"approver-{amount}", ["approver"])
        await site.world.approve(amended, by=Caller(f"approver-{amount}"), wait=0)
        assert ending in (await running).told[0]


async def test_a_replay_gets_a_tool_return_whole(site):
    def note(text: str) -> ToolReturn:
        return ToolReturn({"page": 1}, content="See page 1", metadata={"case": 7})

    agent = PydanticAI(site.client, [note], [NOTE])
    for _ in range(2):
        ran = await agent.start()
        assert ran.told == [{"page": 1}]
        assert b"See page 1" in ran.saved and b'{"case":7}' in ran.saved
    assert len(await site.actions()) == 1


async def test_a_toolset_given_to_one_run_is_gated(site):
    books, rig = Books(), PydanticAI(site.client, [], [CREDIT], pause=True)
    result = await rig.build().run("Go on.", toolsets=[FunctionToolset(books.tools)])
    assert (len(rig.gate.waiting(result.output)), books.writes) == (1, [])


async def test_the_frameworks_own_approval_comes_first_and_is_left_to_the_app(site):
    books = Books()
    agent = PydanticAI(site.client, [Tool(books.credit, requires_approval=True)], [CREDIT])
    assert (await agent.start()).waiting == []
    assert agent.output.approvals and agent.gate.resume(agent.output).approvals == {}


class Adding(AbstractCapability):
    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, FunctionToolset([Books().balance])])


def send(text: str) -> str:
    return text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("code_execution", {"capabilities": [NativeTool(CodeExecutionTool())]}),
        ("pay", {"toolsets": [ExternalToolset([ToolDefinition(name="pay")])]}),
        ("balance", {"capabilities": [Adding()]}),
        ("send", {"output_type": send}),
    ],
)
async def test_what_cannot_be_gated_is_refused_unless_it_is_free(site, name, options):
    script = [[asks("final_result", text="Hello")]] if name == "send" else []
    refusing, letting = (PydanticAI(site.client, [], *script, free=one) for one in ([], [name]))
    for agent in refusing, letting:
        agent.build = partial(agent.build, **options)
    with pytest.raises(ConfigError, match=f"cannot gate {name}"):
        await refusing.start()
    await letting.start()
    assert letting.output in ("Done.", "Hello")


async def test_a_tool_that_is_found_by_search_is_gated_and_the_search_is_not(site):
    books, search = Books(), asks("search_tools", queries=["credit"])
    tools = [Tool(books.credit, defer_loading=True)]
    paused = await PydanticAI(site.client, tools, [search], [CREDIT], pause=True).start()
    assert ([one["tool"] for one in paused.waiting], books.writes) == (["credit"], [])


async def test_a_toolset_of_low_authority_is_gated_behind_its_shared_tool(site):
    books, rig = Books(), PydanticAI(site.client, [], pause=True)
    lowered = Toolset(FunctionToolset(books.tools), id="books").with_authority("user")
    rig.build = partial(rig.build, [lowered])
    await rig.start()
    rig.script = [[asks(*rig.offered, tool_name="credit", args_json=json.dumps(CREDIT.arguments))]]
    paused = await rig.start()
    await site.approve(*await site.pending())
    assert "Credited 50 to A" in str((await rig.resume(paused)).told)

    await rig.resume(await rig.start("another"), says="no")
    assert [one.state for one in await site.actions()] == ["executed", "cancelled"]


async def test_a_resume_cannot_fill_in_a_default_that_is_made_anew(site):
    def credit(amount: int, account: Annotated[str, Field(default_factory=lambda: uuid4().hex)]):
        return account

    agent = PydanticAI(site.client, [credit], [asks("credit", amount=5)], pause=True)
    paused = await agent.start()
    await site.approve(*await site.pending())
    [account] = (await agent.resume(paused, says={"amount": 5, "account": "other"})).told
    assert UUID(account)
