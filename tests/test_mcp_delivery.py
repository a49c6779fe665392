"""When the same call is the same action, and when it is a new one."""

import asyncio
import json
import re
from contextlib import asynccontextmanager, closing, suppress

import httpx2
import pytest
import websockets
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
    eventually,
    mcp_client,
    modern_headers,
    request,
    said,
    the_pending,
)
from mcp import MCPError, types
from world import ADMIN, AGENT, FINANCE_1

from draftgate import Draft, tool
from draftgate.mcp import deliveries, receipts

pytestmark = pytest.mark.slow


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


@asynccontextmanager
async def losing_answers(world, count):
    """A network in front of the gateway, which hangs up in place of passing on these answers."""
    url, losses = world.gateway.url, iter(range(count))

    async def carry(reader, writer, may_lose):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(2**16):
                if may_lose and b"dev.draftgate/action" in data and next(losses, None) is not None:
                    return
                writer.write(data)

    async def link(from_client, to_client):
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", httpx2.URL(url).port)
        await asyncio.gather(
            carry(from_client, to_gateway, False), carry(from_gateway, to_client, True)
        )

    with closing(await asyncio.start_server(link, "127.0.0.1", 0)) as network:
        world.gateway.url = f"http://127.0.0.1:{network.sockets[0].getsockname()[1]}"
        yield
        world.gateway.url = url


@eras
async def test_lost_answers_and_their_retries_write_once_and_a_repeat_still_works(
    world, sent, mode
):
    direct = {"Host": world.gateway.url.removeprefix("http://")}
    async with losing_answers(world, 2):
        for _ in range(2):
            with pytest.raises((MCPError, ExceptionGroup)):
                async with mcp_client(world, mode) as client:
                    await client.call_tool("pay", {"size": 1})
        async with mcp_client(world, mode, headers=direct) as client:
            for _ in range(3):  # as a client that retries every error would
                told = await client.call_tool("pay", {"size": 1})
                assert (said(told)[:12], sent) == ("ALREADY DONE", [1])
            await client.call_tool("draftgate_wait", {"action_id": action_of(told)["id"]})
            assert said(await client.call_tool("pay", {"size": 1})) == "x"
    assert sent == [1, 1]


@eras
async def test_a_grant_does_not_cover_the_retry_of_its_own_lost_answer(world, bank, serve, mode):
    await serve(LONG + bank.config() + ALLOW.replace('"allow"', '"review"\ngrants = true'))

    async def call():
        async with mcp_client(world, mode) as client:
            return await client.call_tool("pay", PAY)

    async with losing_answers(world, 1):
        lost, action = asyncio.create_task(call()), await the_pending(world)
        await world.gateway.grant(FINANCE_1, action.id, digest=action.digest, uses=5, lasts="1h")
        with pytest.raises((MCPError, ExceptionGroup)):
            await lost
        told = await call()
    assert (said(told)[:12], len(bank.ledger)) == ("ALREADY DONE", 1)


@eras
async def test_a_rule_does_not_allow_the_retry_of_an_approved_write(world, serve, mode):
    @tool(version="1")
    async def pay(payee: str):
        ledger.append(payee)

    @pay.draft
    async def draft_pay(payee: str):
        return Draft({"payee": payee}, facts={"is_known": payee in ledger})

    async def call():
        async with mcp_client(world, mode) as client:
            return await client.call_tool("pay", {"payee": "new"})

    ledger = []
    await serve(LONG + ALLOW + 'when = "facts.is_known"', [pay])
    async with losing_answers(world, 1):
        lost = asyncio.create_task(call())
        await world.approve(await the_pending(world))
        with pytest.raises((MCPError, ExceptionGroup)):
            await lost
        told = await call()
    assert (said(told)[:12], ledger) == ("ALREADY DONE", ["new"])


PROXIED = {"X-Forwarded-For": "127.0.0.1"}


@pytest.mark.parametrize("host", [None, "localhost", "localhost:1", "proxy.example:{}"])
async def test_a_proxy_s_connection_is_no_receipt_and_naming_the_action_is(world, sent, host):
    headers = {"Host": host.format(httpx2.URL(world.gateway.url).port)} if host else PROXIED
    async with mcp_client(world, headers=headers) as client:
        first, *retries = [await client.call_tool("pay", {"size": 1}) for _ in range(3)]
        assert ([said(one)[:12] for one in retries], sent) == (["ALREADY DONE"] * 2, [1])
        await client.call_tool("draftgate_wait", {"action_id": action_of(first)["id"]})
        assert said(await client.call_tool("pay", {"size": 1})) == "x"
    assert sent == [1, 1]


async def test_a_handshake_client_s_receipt_passes_a_proxy(world, sent):
    async with mcp_client(world, "legacy", headers=PROXIED) as client:
        assert [said(await client.call_tool("pay", {"size": 1})) for _ in range(10)] == ["x"] * 10
    assert len(sent) == 10


async def test_with_no_receipt_the_call_is_new_once_it_is_too_late_for_a_retry(
    world, sent, monkeypatch
):
    monkeypatch.setattr(receipts, "LAST_RETRY", 0)
    async with mcp_client(world, headers=PROXIED) as client:
        for _ in range(2):
            await client.call_tool("pay", {"size": 1})
    assert sent == [1, 1]


@pytest.mark.parametrize("largest", [deliveries.LARGEST_EVENT, 0], ids=["fits", "too large"])
async def test_the_time_for_a_retry_runs_from_the_last_answer(world, sent, monkeypatch, largest):
    counts = []
    async with mcp_client(world, headers=PROXIED) as client:
        for seconds in (3600, 0, 3600):
            monkeypatch.setattr(receipts, "LAST_RETRY", seconds)
            await client.call_tool("pay", {"size": 1})
            monkeypatch.setattr(deliveries, "LARGEST_EVENT", largest)
            counts.append(len(sent))
    assert counts == [1, 1, 2]


@eras
async def test_retrying_the_error_for_a_result_that_was_not_kept_writes_once(world, serve, mode):
    @tool(version="1")
    async def pay():
        ledger.append("paid")
        return b"\xff"

    ledger = []
    await serve(ALLOW, [pay])
    async with mcp_client(world, mode) as client:
        first, *retries = [await client.call_tool("pay") for _ in range(3)]
        assert first.is_error and said(first).startswith("EXECUTED")
        assert ([said(one)[:12] for one in retries], len(ledger)) == (["ALREADY DONE"] * 2, 1)
        await client.call_tool("draftgate_wait", {"action_id": action_of(first)["id"]})
        await client.call_tool("pay")
    assert len(ledger) == 2


async def test_a_call_id_names_one_action_for_good(world, bank, serve):
    await serve(bank.config() + ALLOW)
    async with mcp_client(world) as client:

        async def call(id, input=PAY):
            return said(await client.call_tool("pay", input, meta={"dev.draftgate/call-id": id}))

        assert [await call(id) for id in "aaba"] == ["paid"] * 4
        assert re.match(r"approval_mismatch.* in input.amount\.", await call("a", {"amount": 6}))
        assert (await call(7)).startswith("invalid_input: call_id")
    assert len(bank.ledger) == 2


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


async def test_naming_an_action_frees_the_call_however_large_its_result(world, sent):
    input = {"size": 2_000_000}
    async with mcp_client(world, "legacy") as client:
        with pytest.raises(MCPError, match="exceeded"):
            await client.call_tool("pay", input)
        told = await client.call_tool("pay", input)
        for name, arguments in (
            ("draftgate_wait", {"action_id": action_of(told)["id"]}),
            ("pay", input),
        ):
            with pytest.raises(MCPError, match="exceeded"):
                await client.call_tool(name, arguments)
    assert len(sent) == 2


async def test_a_result_is_handed_over_for_as_long_as_a_call_may_be_its_retry(world, sent):
    await world.gateway.call(AGENT, "pay", {"size": 1}, wait=60)
    world.clock.advance(seconds=receipts.LAST_RETRY - 1)
    async with mcp_client(world) as client:
        told = await client.call_tool("pay", {"size": 1})
    assert (told.content[0].text, sent) == ("x", [1])


@pytest.mark.parametrize(("name", "writes"), [("mcp", 1), ("another", 2)])
async def test_a_late_answer_to_a_client_that_never_cancels_is_not_delivered(
    world, sent, monkeypatch, name, writes
):
    monkeypatch.setattr(deliveries, "_SILENT_AFTER_IF_UNREVIEWED", 0)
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


@pytest.mark.parametrize("is_undone", [False, True])
async def test_a_collected_result_is_verified_again(world, serve, is_undone):
    target = set()

    @tool(version="1")
    async def pay():
        target.add("paid")
        return "paid"

    pay.verify(lambda call: "paid" in target)
    await serve(BRIEF, [pay])
    async with mcp_client(world) as client:
        await decided(world, await client.call_tool("pay"))
        if is_undone:
            target.clear()
        told = said(await client.call_tool("pay"))
    assert (told.startswith("ALREADY DONE"), bool(target)) == (is_undone, not is_undone)
