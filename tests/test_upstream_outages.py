"""Upstreams that are lost, hang, come late or stand behind something broken."""

import asyncio
import json
import logging
from contextlib import asynccontextmanager, suppress

import pytest
from bank import (
    ALLOW,
    DOWN,
    PAY,
    SECRET,
    SMALL,
    Bank,
    eventually,
    has_tool,
    run,
    text,
    tools,
)
from world import ADMIN, AGENT

from draftgate.errors import ResultUnknown, Unavailable
from support.postgres import free_port

pytestmark = pytest.mark.slow


@asynccontextmanager
async def over_http(bank, port):
    process = await asyncio.create_subprocess_exec(*bank.command, str(port))

    async def listens():
        with suppress(OSError):
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return True

    try:
        await eventually(listens)
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def by_url(port, more=""):
    return (
        f'[upstreams.bank]\nurl = "http://127.0.0.1:{port}/mcp"\ntrust_annotations = true\n{more}\n'
    )


async def test_a_connection_lost_mid_write_is_unknown_and_the_server_comes_back(world, bank):
    await world.restart(bank.config() + ALLOW)
    lost = await run(world, "pay", PAY | {"then": "die"})
    assert (lost.state, lost.code) == ("unknown", "result_unknown")
    with pytest.raises(ResultUnknown):
        await run(world, "pay", PAY | {"then": "die"})

    async def balance():
        return (await run(world, "balance")).result

    assert (await eventually(balance))["content"][0]["text"] == "1"


async def test_a_write_that_is_never_answered_can_be_resolved(lone, bank):
    await lone.restart(bank.config('timeout = "4s"') + ALLOW)
    hung = await run(lone, "pay", PAY | {"then": "hang"})
    assert hung.state == "unknown"
    await lone.gateway.drain()
    resolved = await lone.gateway.resolve(ADMIN, hung.id, outcome="happened", note="Seen.")
    assert (resolved.state, len(bank.ledger)) == ("executed", 1)


async def test_one_that_is_down_at_the_start_holds_up_nothing_and_joins_later(world, bank):
    other = Bank(world.folder, "other")
    config = bank.config() + other.config('prefix = "other_"\ntrust_annotations = true') + SMALL
    config += DOWN
    await world.restart(config)
    action = await world.propose("pay", {"amount": 500})

    (bank.folder / "broken").touch()
    await world.restart(config)
    assert text(await run(world, "other_balance")) == "0"
    with pytest.raises(Unavailable, match="upstream bank, which is down"):
        await run(world, "balance")
    await world.approve(action, wait=0)
    await world.gateway.drain()
    waiting = await world.get(action)
    assert (waiting.state, waiting.error) == ("approved", "Upstream bank is down.")
    assert "is broken" in (world.folder / ".draftgate/upstreams/bank.log").read_text()

    (bank.folder / "broken").unlink()
    await has_tool(world, "pay")
    world.clock.advance(minutes=1)
    await world.gateway.sweep()
    assert ((await world.get(action, wait=60)).state, len(bank.ledger)) == ("executed", 1)


@pytest.mark.parametrize("upstream", ["", "handshake = true"])
async def test_an_upstream_by_url_survives_its_restart(lone, bank, upstream, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("BANK_TOKEN", SECRET)
    (bank.folder / "resumable").touch()  # failing to resume does not show that nothing was sent
    port = free_port()
    config = by_url(port, upstream + '\nheaders = {Authorization = "Bearer ${BANK_TOKEN}"}') + ALLOW
    async with over_http(bank, port):
        await lone.restart(config)
        seen = json.loads(text(await run(lone, "environment")))
        assert seen["authorization"] == "Bearer [hidden by draftgate]"
        assert (await run(lone, "pay", PAY | {"then": "die"})).state == "unknown"
    down = await run(lone, "pay", PAY)
    assert (down.state, down.error.endswith("Nothing was sent.")) == ("failed", True)

    async def paid():
        return (await run(lone, "pay", PAY)).state == "executed"

    async with over_http(bank, port):
        await eventually(paid)
    assert len(bank.ledger) == 2
    assert "sk_live" not in caplog.text and "amount" not in caplog.text


async def test_a_plain_request_is_not_handed_to_the_environment_s_proxy(lone, bank, monkeypatch):
    port = free_port()
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    async with over_http(bank, port):
        await lone.restart(by_url(port))
        assert "pay" in await tools(lone)


@pytest.mark.parametrize(
    ("status", "state"),
    [(502, "unknown"), (499, "unknown"), (200, "unknown"), (401, "failed"), (413, "failed")],
)
async def test_a_page_from_something_in_front_of_the_server_is_no_answer(lone, bank, status, state):
    from aiohttp import ClientSession, web

    port = free_port()

    async def front(request):
        body = await request.read()
        if b'"tools/call"' in body or b"subscriptions/listen" in body:
            return web.Response(status=status, text="<h1>Sorry</h1>", content_type="text/html")
        headers = {name: one for name, one in request.headers.items() if name != "Host"}
        async with ClientSession() as http:
            answer = await http.post(f"http://127.0.0.1:{port}/mcp", data=body, headers=headers)
            return web.Response(body=await answer.read(), content_type=answer.content_type)

    runner = web.ServerRunner(web.Server(front))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", front_port := free_port()).start()
    try:
        async with over_http(bank, port):
            await lone.restart(by_url(front_port) + ALLOW)
            assert (await run(lone, "pay", PAY)).state == state
    finally:
        await runner.cleanup()


async def test_a_guarding_rule_that_proves_broken_later_denies_everything(lone, bank):
    (bank.folder / "broken").touch()
    typo = '[[rules]]\nname = "no refunds"\ntools = ["refnud"]\ndecision = "deny"\n'
    await lone.restart(bank.config() + typo)
    (bank.folder / "broken").unlink()

    async def denied():
        preview = await lone.gateway.preview(AGENT, "refund", lone.shop.order(100))
        return preview.decision == "deny" and preview

    assert "no refunds (broken" in (await eventually(denied)).error


RAW = """
import json, sys, time
TOOLS = [{"name": "good", "inputSchema": {}}, {"name": "bad", "inputSchema": 5}, "worse"]
for line in sys.stdin:
    request = json.loads(line)
    result = {
        "initialize": {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "raw", "version": "1"},
        },
        "tools/list": {"tools": TOOLS},
        "tools/call": {"content": [{"type": "text", "text": "ok"}]},
    }.get(request["method"])
    if "hang" in line:
        time.sleep(60)
    if "id" in request:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


async def test_an_old_server_keeps_its_good_tools_and_is_replaced_when_it_hangs(lone, bank):
    bank.command[1:] = ["-c", RAW]
    await lone.restart(bank.config('timeout = "1s"') + ALLOW.replace("pay", "good"))
    assert list(await tools(lone)) == ["good"]
    assert (await run(lone, "good", {"hang": True})).state == "unknown"
    first = lone.gateway.upstreams.links["bank"].connection
    await first.ended.wait()
    assert text(await run(lone, "good")) == "ok"


@pytest.mark.parametrize(("said", "writes"), [("", 1), ("[tool.pay]\nidempotent = true\n", 2)])
async def test_only_the_config_and_no_hint_has_a_lost_write_sent_again(lone, bank, said, writes):
    hinted = {"inputSchema": {"type": "object"}, "annotations": {"idempotentHint": True}}
    bank.define({"name": "pay", **hinted})
    await lone.restart(bank.config() + said + ALLOW)
    assert (await run(lone, "pay", {"then": "die"})).state == "unknown"
    await lone.gateway.upstreams.links["bank"].connected(patience=None)
    lone.clock.advance(seconds=1)
    await lone.gateway.sweep()
    await lone.gateway.drain()
    assert len(bank.ledger) == writes
