"""Slack's webhook, signed webhooks and Apprise on loopback, and what is true of every channel."""

import json
import logging
import re
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiohttp import web
from notified import channel, deliver, failures, give_addresses
from receivers import PASSWORD, PATH, SIGNING, http_receiver, smtp_server
from standardwebhooks import Webhook, WebhookVerificationError
from world import ADMIN, FINANCE_1, RULES

from draftgate import Change, Draft, Sensitive, tool
from draftgate.errors import ConfigError
from draftgate.notify.channels.posting import Endpoint, retry_after
from draftgate.states import MASK
from support.postgres import free_port
from support.slack import HOOK, Slack, shown, texts

NEWER = "whsec_" + "b" * 32


@pytest.fixture
async def slack(world):
    async with Slack() as slack:
        await world.restart(RULES + channel("slack_webhook", url=slack.hook_url))
        yield slack


@pytest.fixture
async def receiver():
    async with http_receiver() as receiver:
        yield receiver


async def test_slack_gets_plain_text_and_one_link_that_does_not_unfurl(world, slack):
    body = "<!channel> <https://example.com|Open in the inbox> *bold* :smile:"
    action = await world.propose("mail.send", {"to": "a@example.com", "body": body})
    await deliver(world)
    [message] = slack.posted
    assert body in shown(message) and "cut short" not in shown(message)
    assert [one["text"] for one in texts(message["blocks"]) if one["type"] != "plain_text"] == [
        f"<{action.url}|Open in the inbox>"
    ]
    assert [message[key] for key in ("unfurl_links", "unfurl_media", "mrkdwn")] == [False] * 3


@pytest.mark.parametrize(
    "body", ["&" * 2900, "x" * 6000, "😀\u202e" * 3000, "<\n" * 20_000], ids=lambda body: body[0]
)
async def test_slack_takes_any_action_and_is_told_when_it_is_cut(world, slack, body):
    input = {"to": "a@example.com", "body": body, "extra": {"bcc": "other@example.com"}}
    await world.propose("mail.send", input, rationale=body[:1900])
    await deliver(world)
    assert slack.refused == []
    assert all(
        part in shown(slack.posted[0]) for part in ("cut short", "clerk", "other@example.com")
    )


async def test_slacks_429_is_obeyed(world, slack):
    slack.rate_limit(30)
    await world.refund()
    await world.refund()
    await deliver(world)
    await deliver(world, seconds=29)
    assert slack.requests == 1
    await deliver(world, seconds=1)
    assert len(slack.posted) == 2 and await failures(world) == []


async def test_a_removed_slack_webhook_is_not_tried_again(world, slack):
    slack.fail(404, "no_service")
    await world.refund()
    await deliver(world)
    await deliver(world, minutes=5)
    [failed] = await failures(world)
    assert (failed.error, slack.requests) == ("The answer was HTTP 404 (no_service).", 1)


async def test_the_reference_verifier_takes_a_webhook_under_each_secret(world, receiver):
    await world.restart(RULES + channel("webhook", url=receiver.url, secret=f"{SIGNING} {NEWER}"))
    action = await world.refund()
    await deliver(world)
    await world.approve(action)
    await deliver(world)
    asked, ended = (Webhook(SIGNING).verify(*request) for request in receiver.got)
    assert (asked["type"], asked["data"]["digest"]) == ("action.requested", action.digest)
    assert (ended["type"], ended["data"]["state"]) == ("action.outcome", "completed")
    body, headers = receiver.got[0]
    assert Webhook(NEWER).verify(body, headers) == asked
    with pytest.raises(WebhookVerificationError):
        Webhook(SIGNING).verify(body.replace(b"50.00", b"5.00"), headers)


async def test_a_webhook_is_retried_under_one_id_and_follows_no_redirect(world, receiver):
    await world.restart(RULES + channel("webhook", url=receiver.url, secret=SIGNING))
    moved = web.Response(status=307, headers={"Location": f"{receiver.url}/elsewhere"})
    receiver.answers = [web.Response(status=500), moved]
    await world.refund()
    for tries in (1, 2, 3, 3):
        await deliver(world, minutes=1)
        assert len(receiver.got) == tries
    assert len({headers["webhook-id"] for _, headers in receiver.got}) == 1


async def test_a_webhook_that_is_gone_is_left_alone_and_loses_nothing(lone, receiver):
    config = RULES + channel("webhook", url=receiver.url, secret=SIGNING)
    await lone.restart(config)
    receiver.answers = [web.Response(status=410)]
    ids = set()
    for _ in range(2):
        ids.add((await lone.refund()).id)
        await deliver(lone, minutes=2)
    assert len(receiver.got) == 1
    assert {one.action_id for one in await lone.gateway.failed_notices(ADMIN)} == ids
    await lone.restart(config)
    await deliver(lone, minutes=2)
    assert {json.loads(body)["data"]["id"] for body, _ in receiver.got[1:]} == ids


async def test_a_secret_that_receivers_would_read_otherwise_is_refused(lone, receiver):
    with pytest.raises(ConfigError, match="in base64"):
        await lone.restart(
            RULES + channel("webhook", url=receiver.url, secret="whsec_" + "abcd-_" * 8)
        )


def test_an_unfit_proxy_is_named_as_the_cause(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "localhost")
    with pytest.raises(ConfigError, match="ALL_PROXY"):
        Endpoint("https://127.0.0.2/hook", bool)  # which connects to nothing


async def test_a_webhook_gets_every_notice_unless_it_sets_burst(lone, receiver):
    hook = {"url": receiver.url, "secret": SIGNING}
    await lone.restart(
        RULES + channel("webhook", **hook) + channel("webhook", "b", burst=5, **hook)
    )
    ids = [(await lone.refund()).id for _ in range(60)]
    await deliver(lone)
    events = [json.loads(body) for body, _ in receiver.got]
    assert [one["data"]["id"] for one in events if one["type"] == "action.requested"] == ids
    assert [one["data"]["ids"] for one in events if one["type"] == "summary.requested"] == [ids]


def test_retry_after_is_seconds_or_a_date_and_is_bounded():
    date = format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)
    assert timedelta(minutes=9) < retry_after(date) <= timedelta(minutes=10)
    assert retry_after("9" * 30) == timedelta(hours=6)
    assert [*map(retry_after, (None, "0", "-1", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"))] == [
        None
    ] * 5


async def test_apprise_delivers_is_retried_and_mentions_nobody(world, receiver):
    await world.restart(RULES + channel("apprise", url=f"json://{receiver.place}{PATH}"))
    receiver.answers = [web.Response(status=503)]
    body = '<at user_id="all"></at> @everyone [Open in the inbox](https://example.com) 1 < 2'
    action = await world.propose("mail.send", {"to": "a@example.com", "body": body})
    await deliver(world)
    assert "Apprise could not" in (await failures(world))[0].error
    await deliver(world, seconds=5)
    text = json.loads(receiver.got[1][0])["message"]
    assert text.startswith(f"Open in the inbox: {action.url}") and await failures(world) == []
    assert not re.search(r"<at|@everyone|\]\(", text) and "1 < 2" in text and "a@example" in text


async def test_apprise_lets_no_mention_hide_behind_another_character(lone, receiver):
    await lone.restart(RULES + channel("apprise", url=f"json://{receiver.place}{PATH}"))
    body = ".@channel -@all _@channel_ +@ann 请@所有人 x@everyonex x@all"
    await lone.propose("mail.send", {"to": "a@allied.example", "body": body})
    await deliver(lone)
    assert re.findall(r"\w*@\w*", json.loads(receiver.got[0][0])["message"]) == ["a@allied"]


async def test_apprise_keeps_within_a_services_limit(lone, receiver):
    url = f"ntfy://{receiver.place}/topic?mode=private"
    await lone.restart(RULES + channel("apprise", url=url, language="zh-Hans"))
    await lone.propose("mail.send", {"to": "a@example.com", "body": "长长长\n" * 3000})
    await deliver(lone)
    text = json.loads(receiver.got[0][0])["message"]
    assert 3000 < len(text.encode()) < 4095 and "已截断" in text and "clerk" in text


@tool(version="1")
def configure(user: str, settings: dict[str, str], password: Sensitive[str] = "unset-password"):
    raise RuntimeError(f"{password} was not accepted")


@configure.draft
def draft_configure(
    user: str, settings: dict[str, str], password: Sensitive[str] = "unset-password"
):
    return Draft(
        {"user": user, "settings": settings, "password": password},
        summary=f"Give {user} the password {password}",
        changes=[Change("env", "A=1\nP=\n", f"A=1\nP={password}\n")],
    )


@pytest.fixture
async def everywhere(world, monkeypatch):
    """All four channels. Yields a function that gives the text that each has received."""
    async with AsyncExitStack() as stack:
        slack, hook, other, mailbox = [
            await stack.enter_async_context(server)
            for server in (Slack(), http_receiver(), http_receiver(), smtp_server(world.folder))
        ]
        for name, value in {
            "SLACK": slack.hook_url,
            "HOOK": hook.url,
            "SIGNING": SIGNING,
            "OTHER": f"json://{other.place}{PATH}",
            "SMTP_PASSWORD": PASSWORD,
        }.items():
            monkeypatch.setenv(name, value)
        config = (
            mailbox.config
            + channel("slack_webhook", "slack", url="${SLACK}")
            + channel("webhook", "hook", url="${HOOK}", secret="${SIGNING}")
            + channel("apprise", "other", url="${OTHER}")
        )
        await world.restart(config, [configure])
        await give_addresses(world)

        def received():
            as_text = [
                [json.dumps(json.loads(body), ensure_ascii=False) for body, _ in one.got]
                for one in (hook, other)
            ]
            return [
                [one["text"] + shown(one) for one in slack.posted],
                [
                    one["Subject"] + one.get_content().replace("\r\n", "\n")
                    for one in mailbox.letters
                ],
                *as_text,
            ]

        received.servers = slack, hook, other, mailbox
        yield received


async def test_invisible_characters_are_spelled_out_in_every_channel(world, everywhere):
    odd = "\u202e\u200b\u2028\r\x1b مرحبا こんにちは"
    await world.propose("configure", {"user": odd, "settings": {f"k{odd}": f"v{odd}"}})
    await deliver(world)
    for [text] in everywhere():
        assert not re.search("[\u202e\u200b\u2028\r\x1b]", text)
        assert "⟨U+202E⟩⟨U+200B⟩⟨U+2028⟩⟨U+000D⟩⟨U+001B⟩ مرحبا こんにちは" in text
        assert "k⟨U+202E⟩" in text and "v⟨U+202E⟩" in text


async def test_no_secret_is_in_a_notice_a_log_or_an_error(world, everywhere, caplog):
    caplog.set_level(logging.DEBUG)
    for server_log in ("mail.log", "aiohttp"):
        caplog.set_level(logging.CRITICAL, server_log)
    caplog.handler.setLevel(logging.DEBUG)
    secret = "dummy-s3cret"
    slack, hook, other, mailbox = everywhere.servers
    slack.fail(500, f"{HOOK} {secret}")
    hook.answers, other.answers = ([web.Response(status=500, text=PATH)] for _ in range(2))
    mailbox.refusals["finance-1@example.com"] = [f"451 {PASSWORD}"]

    input = {"user": "u-1", "settings": {}, "password": secret}
    action = await world.propose("configure", input, rationale=f"Use {secret}")
    await deliver(world)
    failed = await failures(world)
    await deliver(world, seconds=5)
    await world.gateway.approve(FINANCE_1, action.id, digest=action.digest, note=secret, wait=10)
    await deliver(world)
    await world.gateway.resolve(FINANCE_1, action.id, outcome="did_not_happen", note=secret)
    await deliver(world)

    assert len(failed) == 4
    for messages in everywhere():
        assert len(messages) >= 3 and all(MASK in text for text in messages)
    everything = repr([everywhere(), failed, caplog.text, world.sql("SELECT * FROM outbox")])
    secrets = (secret, HOOK, PATH, PASSWORD, SIGNING)
    assert [one for one in secrets if one in everything] == []


async def test_a_refused_connection_does_not_give_the_url_away(lone, caplog):
    caplog.set_level(logging.DEBUG)
    place = f"127.0.0.1:{free_port()}{PATH}"
    config = channel("slack_webhook", url=f"http://{place}") + channel(
        "apprise", "b", url=f"json://{place}"
    )
    await lone.restart(RULES + config)
    await lone.refund()
    await deliver(lone)
    failed = await failures(lone)
    assert len(failed) == 2 and PATH not in repr([failed, caplog.text, lone.gateway.config])
