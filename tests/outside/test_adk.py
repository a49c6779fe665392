"""The decorator in real ADK agents, with the code of docs/adk.md."""

import pytest
from gated import TROUBLES, gated, troubled
from hosted import IMPATIENT, KILLED, credit, hosted, kill, lapse
from manual import blocks

[AGENT] = blocks("adk", "python")
BLOCKING = {"async def": "def"}
WITH_THE_CALL = {"import Client": "import Call, Client", "amount: int": "amount: int, call: Call"}
# As when the context's type is imported only for a type checker, which ADK allows.
HINTS_AS_TEXT = {
    "import ledger": "from __future__ import annotations\nimport ledger",
    "from google.adk.tools import ToolContext": "",
}


@pytest.fixture
async def agent(tmp_path):
    async with hosted("adk", "run_adk.py", tmp_path) as host:
        host.write(AGENT)
        yield host


@pytest.fixture
async def site(lone):
    async with gated(lone) as site:
        yield site


@pytest.mark.parametrize(
    "edits",
    [{}, BLOCKING | WITH_THE_CALL, HINTS_AS_TEXT | WITH_THE_CALL],
    ids=["async", "sync", "hints as text"],
)
async def test_each_call_of_a_turn_gets_its_own_answer(site, agent, edits):
    agent.write(AGENT, edits)
    accounts = "A", "B", "C", "silent"
    turns = [[credit(account) for account in accounts], [credit("B"), credit("silent")]]
    process = await agent.start(site.url, site.token, turns=turns, threads="async def" in edits)
    asked = {action.params["account"]: action for action in await site.pending(4)}
    assert (asked["A"].run_id, asked["A"].params) == ("chat-81", credit("A")["args"])
    assert agent.writes == []
    await site.approve(asked["A"])
    await site.reject(asked["B"], note="Offer a voucher")
    await site.amend(asked["C"], amount=50)
    await site.approve(asked["silent"])

    found = await agent.finish(process)
    [offered] = found["offered"]
    assert [*offered["parameters_json_schema"]["properties"]] == ["account", "amount"]
    assert offered["description"] == "Credit an account, in cents."
    assert [asked[account].call_id for account in accounts] == found["call_ids"][:4]
    approved, *others = found["told"]
    rejected, amended, unknown, rejected_again, unknown_again = (one["result"] for one in others)
    assert approved == {"credited": 500, "by_process": process.pid}
    assert rejected.startswith("REJECTED") and "Offer a voucher" in rejected
    assert amended.startswith("AMENDED") and '"credited":50,' in amended
    assert unknown.startswith("UNKNOWN") and "Do not repeat" in unknown
    assert rejected_again.startswith("REJECTED") and "Do not repeat" in unknown_again
    assert sorted(agent.writes) == [("A", 500), ("C", 50), ("silent", 500)]


async def test_a_resumed_call_finds_its_action_and_then_its_result_and_a_new_one_waits(site, agent):
    waiting = await agent.start(site.url, site.token, turns=[[credit("A")]])
    [action] = await site.pending()
    await kill(waiting)
    await site.approve(action)

    writing = await agent.start(site.url, site.token, dies_after_the_tool=True)
    assert await writing.wait() == KILLED

    last = await agent.start(site.url, site.token, turns=[[credit("A")]])
    [second] = await site.pending()
    assert agent.writes == [("A", 500)]
    await site.approve(second)
    told = (await agent.finish(last))["told"]
    assert [one["by_process"] for one in told] == [writing.pid, last.pid]
    assert agent.writes == [("A", 500)] * 2


async def test_an_agent_killed_just_after_the_write_does_not_write_again(site, agent):
    agent.write(AGENT, BLOCKING)
    process = await agent.start(site.url, site.token, turns=[[credit("fatal")]])
    await site.approve(*await site.pending())
    assert await process.wait() == KILLED
    await lapse(site)
    [told] = (await agent.run(site.url, site.token))["told"]
    assert told["result"].startswith("UNKNOWN")
    assert agent.writes == [("fatal", 500)]


async def test_input_that_cannot_be_sent_is_answered_and_does_not_end_the_run(site, agent):
    [told] = (await agent.run(site.url, site.token, turns=[[credit("A\0")]]))["told"]
    assert told["result"].startswith("NOT RUN (invalid_input)") and "account" in told["result"]
    assert agent.writes == []


@pytest.mark.parametrize("trouble", TROUBLES)
async def test_a_gateway_in_trouble_blocks_the_write(agent, trouble):
    agent.write(AGENT, IMPATIENT)
    async with troubled(trouble) as client:
        [told] = (await agent.run(client.url, "token", turns=[[credit("A")]]))["told"]
    assert told["result"].startswith("BLOCKED")
    assert agent.writes == []
