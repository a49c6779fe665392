"""Calling tools over MCP: waiting, joining, and what the model is told."""

import asyncio
import json
import re

import httpx2
import pytest
from bank import (
    ALLOW,
    BRIEF,
    ENVELOPE,
    LONG,
    PAY,
    action_of,
    actions,
    decided,
    eras,
    mcp_client,
    modern_headers,
    request,
    said,
    the_pending,
)
from mcp import MCPError, types
from world import AGENT, RULES

from draftgate import Caller

pytestmark = pytest.mark.slow


@eras
async def test_a_held_call_reports_progress_and_ends_with_the_result(world, bank, serve, mode):
    await serve(LONG + bank.config())
    heard = asyncio.Queue()

    async def on_progress(done, total, message):
        heard.put_nowait(message)

    async with mcp_client(world, mode) as client:
        call = asyncio.create_task(client.call_tool("pay", PAY, progress_callback=on_progress))
        action = await the_pending(world)
        assert await heard.get() == f"Waiting for approval at {action.url}"
        assert bank.ledger == []
        await world.approve(action)
        result = await call
    assert (said(result), result.structured_content) == ("paid", {"entries": 1})
    assert bank.ledger == [{"tool": "pay", "amount": 5, "notify": True}]


@eras
async def test_pending_says_what_to_do_and_waiting_collects_the_result(world, bank, serve, mode):
    await serve(BRIEF + bank.config())
    async with mcp_client(world, mode) as client:
        pending = await client.call_tool("pay", PAY)
        action = await the_pending(world)
        assert pending.is_error and said(pending).startswith("PENDING")
        assert action.url in said(pending)
        name, arguments = re.search(r"call (\w+) with (\{.*?\})", said(pending)).groups()
        assert said(await client.call_tool(name, json.loads(arguments))).startswith("PENDING")
        await world.approve(action)
        assert said(await client.call_tool(name, json.loads(arguments))) == "paid"
        # That delivered it.
        assert action_of(await client.call_tool("pay", PAY))["id"] != action.id
    assert len(bank.ledger) == 1


async def test_a_rejection_carries_the_note_and_holds_for_the_hour(world, bank, serve):
    await serve(BRIEF + bank.config())
    async with mcp_client(world) as client:
        await decided(world, await client.call_tool("pay", PAY), False, "Ask accounts first.")
        for _ in range(2):
            rejected = await client.call_tool("pay", PAY)
            assert rejected.is_error and "Ask accounts first." in said(rejected)
            assert "Do not ask again" in said(rejected)
            world.clock.advance(minutes=31)
        assert action_of(await client.call_tool("pay", PAY))["state"] == "pending"
    assert (len(await actions(world)), bank.ledger) == (2, [])


async def test_in_a_named_run_a_rejection_holds_for_good(world, bank, serve):
    await serve(BRIEF + bank.config())
    async with mcp_client(world, headers={"Draftgate-Run-Id": "chat-1"}) as client:
        rejected = await decided(world, await client.call_tool("pay", PAY), False)
        world.clock.advance(days=1)
        assert action_of(await client.call_tool("pay", PAY))["id"] == rejected.id
        other = await client.call_tool("pay", PAY, meta={"dev.draftgate/run-id": "chat-2"})
    assert (rejected.run_id, action_of(other)["state"]) == ("chat-1", "pending")


async def test_another_agents_call_joins_nothing_and_sees_nothing(world, bank, serve):
    await serve(BRIEF + bank.config())
    async with mcp_client(world) as one, mcp_client(world, caller=Caller("other")) as other:
        mine = action_of(await one.call_tool("pay", PAY))["id"]
        assert action_of(await other.call_tool("pay", PAY))["id"] != mine
        for name in ("draftgate_wait", "draftgate_cancel"):
            assert said(await other.call_tool(name, {"action_id": mine})).startswith("not_found")


async def test_preview_stores_nothing_and_cancel_withdraws(world, bank, serve):
    await serve(BRIEF + bank.config())
    async with mcp_client(world) as client:
        shown = await client.call_tool("draftgate_preview", {"tool": "pay", "arguments": PAY})
        assert shown.structured_content["decision"] == "review"
        assert shown.structured_content["params"] == {"amount": 5, "notify": True}
        assert await actions(world) == []
        id = action_of(await client.call_tool("pay", PAY))["id"]
        assert not (await client.call_tool("draftgate_cancel", {"action_id": id})).is_error
        assert "CANCELLED" in said(await client.call_tool("draftgate_wait", {"action_id": id}))
        assert "action_id" in said(await client.call_tool("draftgate_wait", {"id": id}))
    assert [action.state for action in await actions(world)] == ["cancelled"]


async def test_reads_are_fresh_and_need_nobody(world, bank, serve):
    await serve(bank.config() + ALLOW)
    async with mcp_client(world) as client:
        before = await client.call_tool("balance")
        await client.call_tool("pay", PAY)
        assert (said(before), said(await client.call_tool("balance"))) == ("0", "1")


@pytest.mark.parametrize("is_trusted", [False, True])
async def test_a_write_that_claims_to_read_is_reviewed_unless_trusted(
    world, bank, serve, is_trusted
):
    await serve(bank.config() if is_trusted else BRIEF + bank.config(""))
    async with mcp_client(world) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        result = await client.call_tool("get_status")
    assert listed["get_status"].annotations.read_only_hint is is_trusted
    assert action_of(result)["state"] == ("executed" if is_trusted else "pending")
    assert len(bank.ledger) == is_trusted


@eras
async def test_every_tool_is_listed_under_a_name_that_clients_accept(world, bank, serve, mode):
    odd = ["größe", "9lives", "x" * 100, "x" * 101]
    bank.define(*({"name": name, "inputSchema": {"type": "object"}} for name in odd))
    await serve(RULES + bank.config() + ALLOW.replace("pay", "[9gx]*"))
    async with mcp_client(world, mode) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert "keeps a ledger" in client.instructions and "draftgate_wait" in client.instructions
        for name in [name for name in listed if re.search("_[0-9a-f]{6}$", name)]:
            await client.call_tool(name)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,47}", name) for name in listed)
    assert len(listed) == len(await world.gateway.tools(AGENT)) + 3
    assert sorted(entry["tool"] for entry in bank.ledger) == sorted(odd)
    assert {"refund", "admin_users_list"} < listed.keys()
    assert not [name for name in listed if "approve" in name]
    assert listed["pay"].output_schema == {"type": "object", "required": ["entries"]}
    assert listed["refund"].annotations.destructive_hint


async def test_a_python_tool_is_called_like_any_other(world, serve):
    await serve(RULES)
    async with mcp_client(world) as client:
        done = await client.call_tool("refund", world.shop.order(100))
        refused = await client.call_tool("refund", {"order": 1})
        with pytest.raises(MCPError, match="Did you mean 'refund'"):
            await client.call_tool("refnd")
    assert action_of(done)["state"] == "completed"
    assert done.structured_content == json.loads(said(done))
    assert refused.is_error and said(refused).startswith("invalid_input")


@eras
@pytest.mark.parametrize("upstream", ["", "handshake = true"])
async def test_an_upstreams_question_reaches_the_client_only_if_nobody_checks_the_call(
    world, bank, serve, mode, upstream
):
    asked = []

    async def accept(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"name": "Q"})

    input = PAY | {"then": "ask"}
    await serve(bank.config(upstream) + ALLOW)
    async with mcp_client(world, mode, elicitation_callback=accept) as client:
        assert said(await client.call_tool("pay", input)) == "paid"
    assert (asked, bank.ledger[0]["name"]) == (["Who for?"], "Q")

    await serve(LONG + bank.config(upstream))
    async with mcp_client(world, mode, elicitation_callback=accept) as client:
        call = asyncio.create_task(client.call_tool("pay", input))
        await world.approve(await the_pending(world))
        [refused] = await asyncio.gather(call, return_exceptions=True)
    assert "more input" in str(refused) or refused.is_error
    assert (len(asked), len(bank.ledger)) == (1, 1)


@eras
async def test_an_upstreams_progress_is_relayed(world, bank, serve, mode):
    await serve(bank.config())
    heard = []

    async def on_progress(done, total, message):
        heard.append((done, total))
        if done == total:
            bank.let_go()

    async with mcp_client(world, mode) as client:
        assert said(await client.call_tool("slow", progress_callback=on_progress)) == "done"
    assert [total - done for done, total in heard if total] == [100, 50, 0]
    assert [done for done, _ in heard] == sorted({done for done, _ in heard})


@eras
async def test_a_stopping_gateway_answers_held_calls(world, bank, serve, mode):
    await serve(LONG + bank.config())
    async with mcp_client(world, mode) as client:
        call = asyncio.create_task(client.call_tool("pay", PAY))
        await the_pending(world)
        world.gateway.release_waiters()
        assert said(await call).startswith("PENDING")


async def test_what_is_turned_away_at_the_door(world, bank, serve):
    await serve("limits.body_bytes = 2000\n" + bank.config() + ALLOW)
    tokens = world.gateway.tokens
    agent, person = await tokens.for_agent(AGENT.name), await tokens.for_person("clerk")
    template = json.dumps(request("tools/call", {"name": "pay", "arguments": 0, "_meta": ENVELOPE}))

    async def post(arguments='{"amount": 1}', token=agent, **headers):
        headers |= modern_headers("tools/call", "pay") | {"Content-Type": "application/json"}
        async with httpx2.AsyncClient(
            headers=headers | {"Authorization": f"Bearer {token}"}
        ) as http:
            body = template.replace('"arguments": 0', f'"arguments": {arguments}')
            return await http.post(f"{world.gateway.url}/mcp", content=body)

    assert (await post(token="dg_default_" + "0" * 48)).status_code == 401
    assert (await post(token=person)).status_code == 403
    assert (await post(Origin="https://localhost.example.com")).status_code == 403
    assert (await post(json.dumps({"amount": "9" * 2000}))).status_code == 413
    for arguments, cause in {
        '{"amount": 1, "amount": 900}': "duplicate key",
        '{"amount": NaN}': "not valid JSON",
        '{"amount": 0.10000000000000000001}': "would be rounded",
    }.items():
        result = (await post(arguments)).json()["result"]
        assert result["isError"] and cause in result["content"][0]["text"]
    assert bank.ledger == []
    assert (await post(Origin=world.gateway.url)).json()["result"]["content"][0]["text"] == "paid"
    await world.gateway.people.disable(AGENT.name)
    assert (await post()).status_code == 401
