"""The ways in and out: signed requests, Socket Mode, and replies."""

import asyncio
import logging
import time
from contextlib import suppress

import pytest
from chatting import BYSTANDER, app_channel, member
from controlled import paid
from world import RULES

from draftgate import server, slack
from draftgate.slack import payloads, sockets
from draftgate.slack.requests import LARGEST_BODY

FINANCE = member("finance-1")


@pytest.fixture
async def approval(world, chat):
    await chat.open()
    await world.refund()
    return chat.slack.click(await chat.message(), "approve", FINANCE)


@pytest.fixture
def quick(chat, monkeypatch):
    chat.way = "socket"
    monkeypatch.setattr(sockets, "FIRST_PAUSE", 0.01)


async def test_only_a_fresh_signature_over_the_very_body_is_read(
    world, chat, approval, monkeypatch
):
    body, headers = chat.slack.signed(approval, now := int(world.clock().timestamp()))
    other = await chat.install("T0OTHER")
    with monkeypatch.context() as patch:
        patch.setattr(payloads, "read", pytest.fail)
        for content, sent in [
            (body, {}),
            (body + b"+", headers),
            (b"\xff", headers),
            (body, headers | {"X-Slack-Signature": b"v0=\xe9"}),
            (body, headers | {"X-Slack-Request-Timestamp": str(now + 1)}),
            (body, headers | {"X-Slack-Request-Timestamp": "9" * 400}),
            other.signed(approval, now),
            chat.slack.signed(approval, now - 301),
            chat.slack.signed(approval, now + 301),
        ]:
            answer = await chat.http.post("/slack/clicks", content=content, headers=sent)
            assert answer.status_code == 401
    assert (await chat.post(b"x" * (LARGEST_BODY + 1))).status_code == 413
    assert (await chat.http.get("/slack/clicks")).status_code == 405
    assert paid(world) == [] and chat.slack.replies == []
    assert (await chat.post(approval, age=300)).status_code == 200
    await chat.settle()
    assert paid(world) == [5000]


async def test_what_is_signed_and_no_click_changes_nothing(world, chat, approval):
    for body in (b"", b"payload={", b"payload=" + b"[" * 100_000):
        assert (await chat.post(body)).status_code == 400
    [button] = approval["actions"]
    for change in [
        {"type": "view_submission"},
        {"team": None},
        {"user": {"id": f"{FINANCE}\n"}},
        {"container": {"type": "view"}},
        {"actions": []},
        {"actions": [button | {"action_id": "cancel"}]},
        {"actions": [button | {"value": "chat default \0 x 0"}]},
    ]:
        assert await chat.send(approval | change) is None
    assert paid(world) == []


async def test_a_reply_goes_only_to_slacks_own_host(world, chat, approval):
    other = await chat.install("T0OTHER")
    ours, theirs = (one.url.removeprefix("http://") for one in (chat.slack, other))
    before = chat.slack.requests
    for start in (other.url, f"http://{ours}@{theirs}", f"http://{theirs}#@{ours}", "", "http://["):
        payload = chat.slack.click(approval["message"], "approve", BYSTANDER)
        assert await chat.send(payload | {"response_url": f"{start}/actions/1"}) is None
    assert (other.requests, chat.slack.requests) == (0, before)


async def test_a_reply_waits_as_long_as_slack_asks(chat, approval):
    chat.slack.rate_limit(2)
    began = time.monotonic()
    assert "not linked" in await chat.click(approval["message"], "approve", BYSTANDER)
    assert time.monotonic() - began >= 2


@pytest.mark.usefixtures("each_way")
async def test_no_credential_or_content_is_logged(world, chat, caplog):
    caplog.set_level(logging.DEBUG)
    await chat.open()
    await world.propose("mail.send", {"to": "a-private-address"})
    message = await chat.message()
    chat.slack.fail(404, "expired_url")
    await chat.click(message, "approve", BYSTANDER)
    await chat.click(message, "approve", "finance-1")
    chat.slack.bot_token = "revoked"
    await chat.message()
    assert "invalid_auth" in caplog.text and "expired_url" in caplog.text
    for secret in ("dummy", "a-private-address", "/actions/"):
        assert secret not in caplog.text


async def test_with_socket_mode_there_is_no_request_url(quick, chat, approval):
    assert (await chat.post(approval)).status_code == 404
    await chat.slack.push(approval, kind="events_api")  # acknowledged, and no more
    await chat.settle()
    assert chat.world.shop.writes == []


@pytest.mark.parametrize("ending", ["give_notice", "hang_up"])
async def test_a_connection_that_ends_is_replaced(quick, world, chat, approval, ending):
    fake = chat.slack
    for number in (1, 2, 3):
        await fake.until(lambda n=number: fake.greeted == n and len(fake.sockets) == 1)
        if number < 3:
            await getattr(fake, ending)()
    assert await chat.send(approval) is None and paid(world) == [5000]


async def test_a_connection_that_falls_silent_is_replaced(quick, chat, monkeypatch):
    monkeypatch.setattr(sockets, "PING_EVERY", 0.1)
    chat.slack.answers_pings = False
    await chat.open()
    await chat.slack.until(lambda: chat.slack.greeted >= 2)


async def test_connecting_outlasts_429_an_outage_and_a_dead_url(quick, chat, monkeypatch, caplog):
    monkeypatch.setattr(sockets, "CONNECT_WITHIN", 1)
    fake = chat.slack
    fake.fail(503, "down")
    fake.spoils_tickets = 1
    await chat.open()
    await fake.until(lambda: fake.sockets)
    fake.rate_limit(1)
    began = time.monotonic()
    await fake.hang_up()
    await fake.until(lambda: fake.greeted == 2)
    assert time.monotonic() - began >= 1
    for said in ("HTTP 503", "no connection in 1 seconds", "ratelimited"):
        assert said in caplog.text
    assert "dummy" not in caplog.text


async def test_any_node_takes_a_click_and_two_cause_one_write(quick, world, chat, approval):
    fake = chat.slack
    async with world.node(chat.config) as other, slack.listening(other):
        await fake.until(lambda: len(fake.sockets) == 2)
        await asyncio.gather(fake.push(approval, 0), fake.push(approval, 1))
        await chat.settle()
        await other.drain()
        assert paid(world) == [5000]
        await chat.stop_listening(left=1)
        await world.refund(600)
        await chat.click(await chat.message(), "approve", "finance-1")
        await other.drain()
    assert paid(world) == [5000, 600]


@pytest.mark.parametrize("is_up", [True, False])
async def test_a_server_listens_and_leaves_nothing_running(world, chat, is_up):
    fake, ready = chat.slack, asyncio.Event()
    if not is_up:
        fake.rate_limit(600)
    before = asyncio.all_tasks()
    gateway = world.node(RULES + app_channel(fake, "socket"))
    serving = asyncio.create_task(server.serve(gateway, "127.0.0.1", 0, ready.set))
    await asyncio.wait_for(ready.wait(), 20)
    await fake.until(lambda: fake.sockets if is_up else fake.requests)
    serving.cancel()
    with suppress(asyncio.CancelledError):
        await asyncio.wait_for(serving, 5)
    await fake.until(lambda: not fake.sockets)
    left = (task.get_coro().__qualname__ for task in asyncio.all_tasks() - before)
    assert [name for name in left if "Socket" in name or "connected" in name] == []
