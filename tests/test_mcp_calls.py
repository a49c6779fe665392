"""Calling tools over MCP: waiting, joining, and what the model is told."""

import asyncio
import json
import re
from contextlib import AsyncExitStack

import httpx2
import pytest
import websockets
from bank import ALLOW, Bank, action_of, actions, eventually, mcp_client, said, the_pending
from mcp import MCPError, types
from world import ADMIN, AGENT, FINANCE_1, RULES

from draftgate import Caller, Draft, tool
from draftgate.mcp import deliveries

BRIEF, LONG = 'mcp.hold = "50ms"\n', 'mcp.hold = "2m"\n'
PAY = {"amount": 5}
eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture
async def serve(world):
    async with AsyncExitStack() as stack:

        async def serve(config, tools=None):
            await world.restart(config, tools)
            await stack.enter_async_context(world.served())

        yield serve


async def decided(world, result, approve=True, note=None):
    action = await world.gateway.get(ADMIN, action_of(result)["id"])
    if approve:
        return await world.approve(action)
    return await world.gateway.reject(FINANCE_1, action.id, note=note)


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


@eras
async def test_a_client_that_gives_up_and_calls_again_causes_one_write(world, bank, serve, mode):
    await serve(LONG + bank.config())
    async with mcp_client(world, mode) as client:
        for attempt in range(2):
            meta = {"claudecode/toolUseId": f"toolu_{attempt}"}
            with pytest.raises(MCPError, match="timed out"):
                await client.call_tool("pay", PAY, read_timeout_seconds=0.2, meta=meta)
        again = asyncio.create_task(client.call_tool("pay", PAY))
        await world.approve(await the_pending(world))
        assert (await again).content[0].text == "paid"
    [action] = await actions(world)
    assert (action.state, len(bank.ledger)) == ("executed", 1)
    assert [vote.decision for vote in action.approvals] == ["approve"]


async def test_five_identical_calls_and_one_click_cause_one_write(world, bank, serve):
    await serve(LONG + bank.config())
    waiting = set()

    def call(number):
        async def on_progress(*_):
            waiting.add(number)

        return client.call_tool("pay", PAY, progress_callback=on_progress)

    async with mcp_client(world) as client:
        calls = asyncio.gather(*map(call, range(5)))
        await eventually(lambda: len(waiting) == 5)
        await world.approve(await the_pending(world))
        results = await calls
    assert [result.content[0].text for result in results] == ["paid"] * 5
    assert sum("Nothing was run again" in said(result) for result in results) == 4
    assert len(bank.ledger) == len(await actions(world)) == 1


@eras
async def test_a_result_is_collected_once_and_then_the_call_is_new(world, bank, serve, mode):
    await serve(BRIEF + bank.config())
    async with mcp_client(world, mode) as client:
        first = await decided(world, await client.call_tool("pay", PAY))
    world.clock.advance(minutes=4)
    async with mcp_client(world, mode) as client:
        # Spelling out a default is the same call.
        collected = await client.call_tool("pay", PAY | {"notify": True})
        assert action_of(collected)["id"] == first.id
        assert collected.content[0].text == "paid" and "Nothing was run again" in said(collected)
        fresh = action_of(await client.call_tool("pay", PAY))
    assert (fresh["state"], len(bank.ledger)) == ("pending", 1)


@eras
async def test_a_result_that_finds_its_client_gone_is_not_delivered(world, bank, serve, mode):
    await serve(LONG + bank.config() + ALLOW)
    input = PAY | {"then": "block"}
    token = await world.gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(base_url=world.gateway.url, headers=headers) as http:
        # A client that exits says nothing. Its connection just closes.
        params = {"name": "pay", "arguments": input, "_meta": {"progressToken": 1}}
        if mode == "legacy":
            hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
            hello["clientInfo"] = {"name": "raw", "version": "1"}
            opened = await http.post("/mcp", json=request("initialize", hello))
            http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
        else:
            http.headers.update(modern_headers("tools/call", "pay"))
            params["_meta"] |= ENVELOPE
        async with http.stream("POST", "/mcp", json=request("tools/call", params)) as response:
            await anext(line async for line in response.aiter_lines() if "progress" in line)
        await http.get("/healthz")
    bank.let_go()
    await world.gateway.drain()
    async with mcp_client(world, mode) as client:
        assert (await client.call_tool("pay", input)).content[0].text == "paid"
    assert len(bank.ledger) == 1


async def test_each_delivered_call_of_an_allowed_write_is_a_new_write(world, bank, serve):
    await serve(bank.config() + ALLOW)
    async with mcp_client(world) as client:
        results = [await client.call_tool("pay", PAY) for _ in range(20)]
    assert [result.structured_content["entries"] for result in results] == [*range(1, 21)]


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


async def test_a_call_id_names_one_action_for_good(world, bank, serve):
    await serve(bank.config() + ALLOW)
    async with mcp_client(world) as client:

        async def call(id, input=PAY):
            return said(await client.call_tool("pay", input, meta={"dev.draftgate/call-id": id}))

        assert [await call(id) for id in "aaba"] == ["paid"] * 4
        assert re.match(r"approval_mismatch.* in input.amount\.", await call("a", {"amount": 6}))
        assert (await call(7)).startswith("invalid_input: call_id")
    assert len(bank.ledger) == 2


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


async def test_an_unknown_outcome_answers_the_call_until_it_is_resolved(world, bank, serve):
    await serve(bank.config() + ALLOW)
    input = PAY | {"then": "die"}
    async with mcp_client(world) as client:
        for _ in range(2):
            told = await client.call_tool("pay", input)
            assert told.is_error and "Do not repeat it" in said(told)
        id = action_of(told)["id"]
        await world.gateway.resolve(ADMIN, id, outcome="happened", note="It is in the ledger.")
        assert said(await client.call_tool("pay", input)).startswith("EXECUTED")
    assert len(bank.ledger) == 1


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


async def test_answers_sent_with_a_call_approve_nothing_and_are_not_passed_on(world, bank, serve):
    await serve(LONG + bank.config())
    answers = {"who": types.ElicitResult(action="accept", content={"name": "Q", "approved": True})}
    async with mcp_client(world) as client:
        call = asyncio.create_task(
            client.session.call_tool("pay", PAY | {"then": "ask"}, input_responses=answers)
        )
        await world.approve(await the_pending(world))
        with pytest.raises(MCPError, match="more input"):
            await call
    assert bank.ledger == []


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


ENVELOPE = {
    types.PROTOCOL_VERSION_META_KEY: "2026-07-28",
    types.CLIENT_CAPABILITIES_META_KEY: {},
}


def request(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def modern_headers(method, name):
    return {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": name}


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


async def test_an_old_result_is_never_passed_off_as_new(world, bank, serve):
    await serve(BRIEF + bank.config())
    async with mcp_client(world) as client:
        done = await decided(world, await client.call_tool("pay", PAY))
        world.clock.advance(days=2)
        told = await client.call_tool("pay", PAY)
        assert (
            told.is_error and said(told).startswith("ALREADY DONE") and not told.structured_content
        )
        assert said(await client.call_tool("draftgate_wait", {"action_id": done.id})) == "paid"
        assert action_of(await client.call_tool("pay", PAY))["state"] == "pending"


async def test_the_ten_minutes_start_again_when_the_error_is_heard(world, bank, serve):
    await serve(BRIEF + bank.config() + ALLOW)
    input = PAY | {"then": "fail"}
    await world.gateway.call(AGENT, "pay", input, wait=60)
    world.clock.advance(minutes=11)
    await world.gateway.sweep()
    async with mcp_client(world) as client:
        assert "answered with an error" in said(await client.call_tool("pay", input))
        again = said(await client.call_tool("pay", input))
    assert again.startswith("PENDING") and "may have had its effect" in again
    assert len(bank.ledger) == 1


@pytest.fixture
async def sent(serve):
    """The ledger of a Python tool that a rule allows, whose first draft waits for `go_on`."""

    class Ledger(list):
        go_on, drafts = asyncio.Event(), 0

    @tool(version="1")
    async def pay(size: int):
        ledger.append(size)
        return "x" * size

    @pay.draft
    async def draft_pay(size: int, slowly: bool = False):
        ledger.drafts += 1
        if slowly and ledger.drafts == 1:
            await ledger.go_on.wait()
        return Draft({"size": size})

    ledger = Ledger()
    await serve(ALLOW, [pay])
    return ledger


async def test_a_call_that_its_retry_overtakes_does_not_write_too(world, sent):
    input = {"size": 1, "slowly": True}
    async with mcp_client(world) as client:
        first = asyncio.create_task(client.call_tool("pay", input))
        await eventually(lambda: sent.drafts)
        retried = await client.call_tool("pay", input)
        sent.go_on.set()
        assert action_of(await first) == action_of(retried)
    assert sent == [1]


async def test_a_result_too_large_for_the_client_is_not_delivered(world, sent):
    async with mcp_client(world, "legacy") as client:
        with pytest.raises(MCPError, match="exceeded"):
            await client.call_tool("pay", {"size": 2_000_000})
        assert said(await client.call_tool("pay", {"size": 2_000_000})).startswith("ALREADY DONE")
    assert len(sent) == 1


@pytest.mark.parametrize(("name", "writes"), [("mcp", 1), ("another", 2)])
async def test_a_late_answer_to_a_client_that_never_cancels_is_not_delivered(
    world, sent, monkeypatch, name, writes
):
    monkeypatch.setattr(deliveries, "_SILENT_AFTER", 0)
    info = types.Implementation(name=name, version="0.1.0")
    async with mcp_client(world, "legacy", client_info=info) as client:
        for _ in range(2):
            await client.call_tool("pay", {"size": 1})
    assert len(sent) == writes


@pytest.mark.parametrize(
    ("after", "writes"), [([], 1), (["receipt"], 2), (["receipt", "cancellation"], 1)]
)
async def test_over_the_bridge_an_answer_is_delivered_by_its_receipt(world, sent, after, writes):
    call = json.dumps(
        request("tools/call", {"name": "pay", "arguments": {"size": 1}, "_meta": ENVELOPE})
    )
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    frames = {"receipt": b"1", "cancellation": json.dumps(cancel)}
    headers = {"Authorization": f"Bearer {await world.gateway.tokens.for_agent(AGENT.name)}"}
    url = f"{world.gateway.url}/mcp".replace("http", "ws")
    async with websockets.connect(url, additional_headers=headers, proxy=None) as socket:
        for then in (after, []):
            await socket.send(call)
            await anext(frame async for frame in socket if '"result"' in frame)
            for name in then:
                await socket.send(frames[name])
    assert len(sent) == writes
