"""`draftgate mcp`, between a real client and a real gateway that it starts."""

import asyncio
import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from bank import action_of, eras
from desktop import Desktop
from mcp import MCPError

from draftgate.cli.mcp.conversation import Conversation

pytestmark = pytest.mark.slow

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "pipes", "version": "1"},
}


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    with Desktop(tmp_path, monkeypatch) as desktop:
        desktop.configure()
        desktop.add()
        yield desktop


def hold_for_long(desktop):
    desktop.config.write_text(desktop.config.read_text().replace('"200ms"', '"100s"'))


def line(method, params=None, **more):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}, **more}).encode()


@contextmanager
def pipes(*options, program=("draftgate",), **environ):
    """The bridge, for what no SDK would send. `ask` writes a line and reads one."""
    both = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*program, "mcp", *options]
    with subprocess.Popen(command, env={**os.environ, **environ}, **both) as bridge:

        def ask(text):
            bridge.stdin.write(text + b"\r\n")
            bridge.stdin.flush()
            return json.loads(bridge.stdout.readline())

        bridge.ask = ask
        try:
            yield bridge
        finally:
            bridge.kill()


@contextmanager
def serving():
    with subprocess.Popen(["draftgate", "serve", "--port", "0"], stderr=subprocess.PIPE) as server:
        try:
            assert any(b"is ready" in line for line in server.stderr)
            yield server
        finally:
            server.terminate()


async def held_call(window, entry):
    """A call that the gateway has stored and is holding."""
    stored = asyncio.Event()

    async def on_progress(*_):
        stored.set()

    call = asyncio.create_task(
        window.call_tool("book", {"entry": entry}, progress_callback=on_progress)
    )
    await stored.wait()
    return call


@eras
async def test_an_action_approved_after_the_client_has_exited_still_runs(desktop, mode):
    async with desktop.window("--run-id", "monday", mode=mode) as window:
        assert (await window.call_tool("entries")).content[0].text == "none"
        pending = action_of(await window.call_tool("book", {"entry": "rent"}))
    assert (pending["state"], desktop.ledger()) == ("pending", [])
    action = desktop.approve(pending["id"])
    assert (action.state, action.run_id, desktop.ledger()) == ("executed", "monday", ["rent"])


async def test_windows_that_open_at_once_share_one_gateway(desktop):
    async def propose(mode):
        async with desktop.window(mode=mode) as window:
            return action_of(await window.call_tool("book", {"entry": "rent"}))["url"]

    assert len({*await asyncio.gather(*map(propose, ["auto", "legacy"] * 2))}) == 1
    assert (desktop.state / "gateway.log").read_text().count("is ready") == 1
    assert desktop.gateway.port == desktop.port


@eras
async def test_the_client_carries_on_when_the_gateway_is_killed(desktop, mode):
    hold_for_long(desktop)
    async with desktop.window(mode=mode) as window:
        call = await held_call(window, "rent")
        os.kill(killed := desktop.gateway.pid, signal.SIGKILL)
        with pytest.raises(MCPError, match="same arguments is safe"):
            await call
        again = await held_call(window, "rent")
        assert desktop.gateway.pid != killed
        with desktop.person() as person:
            (action,) = person.actions().items
        desktop.approve(action.id)
        assert (await again).content[0].text == "booked"
    assert desktop.ledger() == ["rent"]


async def test_a_second_server_reaches_clients_that_are_open(desktop):
    changed = asyncio.Event()

    async def on_message(message):
        if getattr(message, "method", "") == "notifications/tools/list_changed":
            changed.set()

    async with (
        desktop.window(mode="legacy", message_handler=on_message) as old,
        desktop.window() as new,
        new.listen(tools_list_changed=True) as changes,
    ):
        added = await asyncio.to_thread(desktop.add, "petty", "--prefix", "petty_")
        assert "Restarted the gateway" in added.stderr
        await changed.wait()
        await anext(changes)
        for window in (old, new):
            assert "petty_book" in [tool.name for tool in (await window.list_tools()).tools]


async def test_a_stopped_gateway_starts_again_with_the_next_call(desktop):
    async with desktop.window() as window:
        assert "has stopped" in desktop.run("stop").stderr
        assert "No gateway" in desktop.run("stop").stderr
        assert not (await window.call_tool("entries")).is_error


async def test_a_port_that_belongs_to_something_else_hears_nothing(desktop):
    desktop.run("inbox")
    os.kill(desktop.gateway.pid, signal.SIGKILL)  # so its record stays, and names the port
    desktop.run("stop")
    with socket.create_server(("127.0.0.1", desktop.port)) as stranger:
        async with desktop.window() as window:
            url = action_of(await window.call_tool("book", {"entry": "rent"}))["url"]
            desktop.run("stop")
            assert action_of(await window.call_tool("book", {"entry": "rent"}))["url"] == url
        assert f":{desktop.gateway.port}/" in url and desktop.gateway.port != desktop.port
        assert select.select([stranger], [], [], 0)[0] == []


async def test_a_gateway_that_a_person_started_is_used_and_never_stopped(desktop):
    with serving() as server:
        async with desktop.window() as window:
            assert not (await window.call_tool("entries")).is_error
        assert "Restart `draftgate serve`" in desktop.add("petty", "--prefix", "p_").stderr
        assert f"process {server.pid}" in desktop.run("stop", status=1).stderr
        assert desktop.gateway.pid == server.pid
    assert not (desktop.state / "gateway.log").exists()


def test_a_gateway_at_a_url_needs_an_agents_token(desktop):
    agent = desktop.run("token", "create", "--agent", "remote").stdout
    person = desktop.run("token", "create", "--user", "clerk").stdout
    with serving():
        url = desktop.gateway.url
        assert "DRAFTGATE_TOKEN" in desktop.run("mcp", "--url", url, status=1).stderr
        for token, told in [(agent, "serverInfo"), (person, "only an agent"), ("x", "not know")]:
            with pipes(DRAFTGATE_URL=url, DRAFTGATE_TOKEN=token) as bridge:
                assert told in str(bridge.ask(line("initialize", HELLO, id=1)))


def test_why_the_gateway_cannot_start_is_shown(desktop):
    desktop.config.write_text("limit = 1\n" + desktop.config.read_text())
    with pipes("--config", str(desktop.config)) as bridge:
        assert (
            "unknown key 'limit'" in bridge.ask(line("initialize", HELLO, id=1))["error"]["message"]
        )
        for_the_model = bridge.ask(line("tools/list", id=2))["error"]["message"]
        assert for_the_model.endswith(f"draftgate doctor --config {desktop.config}")
        bridge.stdin.close()
        assert bridge.wait(60) == 1
        assert b"unknown key 'limit'" in bridge.stderr.read()


def test_a_bad_line_gets_an_error_and_the_link_lives(desktop):
    def book(entry, request_id):
        return line("tools/call", {"name": "book", "arguments": {"entry": entry}}, id=request_id)

    with pipes() as bridge:
        assert "result" in bridge.ask(b"\xef\xbb\xbf" + line("initialize", HELLO, id=0))
        for text, request_id, told in [
            (book("x" * 40_000_000, 1), 1, "at most 4194304"),
            (book("?", 2).replace(b"?", b"\xff"), 2, "not UTF-8"),
            (b"{", None, "not JSON"),
            (b"[" * 100_000, None, "not JSON"),
            (b"[%s]" % line("ping", id=3), None, "one JSON-RPC message"),
            (book("\ud800", 4), 4, "not valid"),
        ]:
            answer = bridge.ask(text)
            assert answer["id"] == request_id and told in str(answer)
        assert "pending" in str(bridge.ask(book("x" * 3_000_000, 5)))


def test_closing_the_input_ends_the_bridge_and_cancels_nothing(desktop):
    hold_for_long(desktop)
    call = {"name": "book", "arguments": {"entry": "rent"}, "_meta": {"progressToken": 1}}
    code = "from draftgate.cli import main; main()"
    program = [sys.executable, "-X", "importtime", "-c", code]
    with pipes("--config", str(desktop.config), program=program) as bridge:
        bridge.ask(line("initialize", HELLO, id=0))
        assert bridge.ask(line("tools/call", call, id=1))["method"] == "notifications/progress"
        bridge.stdin.close()
        assert bridge.wait(60) == 0
        imported = {row.split()[-1] for row in bridge.stderr.read().decode().splitlines()}
    assert "websockets" in imported
    assert not imported & {"mcp", "draftgate.config", "fastapi", "sqlalchemy", "uvicorn", "httpx2"}
    with desktop.person() as person:
        assert [action.state for action in person.actions().items] == ["pending"]


def test_a_new_connection_gets_the_subscriptions_and_no_old_answer():
    talk = Conversation()

    def client(text):
        return [json.loads(sent) for sent in talk.from_client(json.loads(text), text)]

    def answered(method, params, result):
        client(line(method, params, id=1))
        talk.from_gateway(json.dumps({"id": 1, "result": result}).encode())

    def question():
        return json.loads(talk.from_gateway(line("elicitation/create", id=1))[0])["id"]

    answered("initialize", HELLO, {"capabilities": {"tools": {"listChanged": True}}})
    for method, uri in [("subscribe", "a:"), ("subscribe", "b:"), ("unsubscribe", "a:")]:
        answered(f"resources/{method}", {"uri": uri}, {})
    old = question()
    assert [json.loads(told)["params"] for told in talk.interrupt()] == [{"requestId": old}]

    replay, changes = ([json.loads(text) for text in texts] for texts in talk.resume())
    assert [sent["params"] for sent in replay] == [HELLO, {}, {"uri": "b:"}]
    assert [told["method"].split("/")[1] for told in changes] == ["tools", "resources"]
    assert talk.from_gateway(json.dumps({"id": replay[0]["id"], "result": {}}).encode()) == []
    new = question()
    assert client(json.dumps({"id": old, "result": {}})) == []
    assert [sent["id"] for sent in client(json.dumps({"id": new, "result": {}}))] == [1]
