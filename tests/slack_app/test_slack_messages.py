"""What the Slack app posts, and when it offers no button."""

import json
import logging
from copy import deepcopy

import pytest
from chatting import BYSTANDER, value_for
from controlled import at_rest, paid, rules
from notified import deliver, failures
from terminal import HIDDEN
from world import FINANCE_1

from draftgate import Change, Draft, Sensitive, tool
from support.slack import shown, texts
from support.slack_workspace import buttons

SECRET = "dummy-s3cret-value"
TWO = """
[[rules]]
name = "two"
tools = ["*"]
decision = "review"
approvers = ["finance"]
quorum = 2
"""


async def only_the_link(chat, action, why):
    """The message has no button, and one that is made up for it changes nothing."""
    message = await chat.message()
    assert buttons(message) == {} and action.url in shown(message) and why in shown(message)
    before = await at_rest(chat.world, action)
    for verb in ("approve", "reject"):
        assert why in await chat.click(message, verb, "finance-2", value_for(action))
    assert await at_rest(chat.world, action) == before and chat.world.shop.writes == []
    assert len(await chat.refusals(action)) >= 2
    return message


@pytest.mark.parametrize(
    "body",
    ["x" * 6000, "line\n" * 1200, "x" * 50_000, "\n" * 50_000],
    ids=["one line", "many lines", "a huge line", "a huge text"],
)
async def test_a_long_body_before_an_extra_recipient(world, chat, body):
    await chat.open()
    input = {"to": "a@example.com", "body": body, "extra": {"bcc": "thief@example.net"}}
    message = await only_the_link(chat, await world.propose("mail.send", input), "too long")
    assert "thief@example.net" in shown(message)


async def test_what_has_buttons_is_whole_and_unfolded(world, chat):
    await chat.open()
    await world.propose("mail.send", {"to": "a", "body": "&" * 500, "extra": "thief@example.net"})
    message = await chat.message()
    assert buttons(message) and "&" * 500 in shown(message) and "thief@" in shown(message)
    assert all(block["expand"] for block in message["blocks"] if block["type"] == "section")


async def test_ampersands_fit_after_escaping_on_the_post_and_on_updates(world, chat):
    await chat.open(TWO)
    action = await world.propose("mail.send", {"to": "a@example.com", "body": "&" * 2900})
    await only_the_link(chat, action, "too long")
    await world.approve(action, wait=0)
    assert "Approved by" in shown(message := await chat.message()) and buttons(message) == {}
    await world.gateway.reject(FINANCE_1, action.id, note="<&>" * 3000)
    assert "Denied" in shown(await chat.message()) and len(chat.slack.updated) == 2
    assert await chat.click(message, "approve", "finance-2", value_for(action))
    assert world.shop.writes == [] and await failures(world) == []


async def test_an_update_that_no_longer_fits_takes_the_buttons_away(world, chat):
    await chat.open(TWO)
    action = await world.refund()
    stale = deepcopy(await chat.message())
    await world.gateway.approve(FINANCE_1, action.id, digest=action.digest, note="&" * 2900)
    assert "too long" in await chat.click(stale, "approve", "finance-2")
    await only_the_link(chat, action, "too long")


async def test_a_passkey_rule_is_decided_only_in_the_inbox(world, chat):
    await chat.open(rules(review="passkey = true"))
    await only_the_link(chat, await world.refund(500), "needs a passkey")


@pytest.mark.parametrize(
    "user", ["u-1", f"also {SECRET}", "drop"], ids=["masked", "reveal", "drop"]
)
async def test_a_sensitive_value_never_reaches_slack_or_a_log(world, chat, caplog, user):
    written = []

    @tool(version="1")
    def set_password(user: str, password: Sensitive[str] = ""):
        written.append(password)

    @set_password.draft
    def draft(user: str, password: Sensitive[str]):
        params = {"user": user} | ({} if user == "drop" else {"password": password})
        changes = [Change("env", "P=", f"P={password}")]
        return Draft(params, summary=f"Set it to {password}", changes=changes)

    caplog.set_level(logging.INFO)
    await chat.open('defaults.approvers = ["finance"]\n', [set_password])
    input = {"user": user, "password": SECRET}
    action = await world.propose("set_password", input, rationale=f"Use {SECRET}")
    await only_the_link(chat, action, "sensitive values")
    assert written == []
    await world.gateway.reveal(FINANCE_1, action.id)
    await world.approve(action)
    assert "Done" in shown(await chat.message()) and written == ["" if user == "drop" else SECRET]
    slack = chat.slack
    assert SECRET not in json.dumps([slack.posted, slack.updated, slack.replies]) + caplog.text


async def test_invisible_characters_are_shown_and_the_tool_gets_the_original(world, chat):
    await chat.open()
    text = "\u202e\u200b\u2028\r\x1b مرحبا こんにちは"
    await world.propose("mail.send", {"to": text, "extra": {text: text}})
    message = await chat.message()
    read = shown(message)
    assert not HIDDEN.search(read + message["text"]) and read.count("مرحبا こんにちは") >= 3
    assert "⟨U+202E⟩⟨U+200B⟩⟨U+2028⟩\\r\\u001b" in read
    await chat.click(message, "approve", "finance-1")
    assert [write.params["extra"] for write in world.shop.writes] == [{text: text}]


async def test_an_agents_words_are_never_markup_or_a_mention(world, chat):
    words = "<!channel> <@U0ADMIN> @here *bold* <https://example.net|Open in the inbox>"

    @tool(version="1")
    def say(text: str): ...

    @say.draft
    def draft(text: str):
        return Draft({"text": text}, summary=text)

    await chat.open("", [say])
    action = await world.propose("say", {"text": words}, rationale=words)
    await chat.click(await chat.message(), "approve", "finance-1")
    await chat.message()
    [post], [update] = chat.slack.posted, chat.slack.updated
    for sent in (post, update):
        marked_up = [one["text"] for one in texts(sent["blocks"]) if one["type"] == "mrkdwn"]
        assert marked_up == [f"<{action.url}|Open in the inbox>"] and words in shown(sent)
        assert "<" not in sent["text"] and sent["parse"] == "none"
    assert not (post["mrkdwn"] or post["unfurl_links"] or post["unfurl_media"])
    assert "bold" not in update["text"]


async def test_a_channel_speaks_its_language(world, chat):
    await chat.open(language="zh-Hans")
    await world.refund()
    message = await chat.message()
    assert "待审批" in shown(message) and shown(message).endswith("批准\n拒绝")
    assert "尚未关联" in await chat.click(message, "approve", BYSTANDER)


async def test_a_reminder_has_buttons_too_and_both_show_the_outcome(world, chat):
    await chat.open()
    await world.refund()
    await chat.message()
    world.clock.advance(minutes=21)
    reminder = await chat.message()
    assert "Expires soon" in shown(reminder)
    await chat.click(reminder, "approve", "finance-1")
    await chat.message()
    assert paid(world) == [5000]
    assert ["Done" in shown(one) and not buttons(one) for one in chat.slack.messages] == [True] * 2


async def test_a_summary_has_no_buttons(world, chat):
    await chat.open(burst=2)
    for _ in range(3):
        await world.refund()
    assert "3 actions" in shown(message := await chat.message()) and buttons(message) == {}


async def test_posts_and_updates_wait_as_long_as_slack_asks(world, chat):
    await chat.open()
    slack, action = chat.slack, await world.refund()
    for taken in (slack.posted, slack.updated):
        slack.rate_limit(90)
        await deliver(world)
        asked = slack.requests
        await deliver(world, seconds=89)
        assert (slack.requests, taken) == (asked, [])
        assert "ratelimited" in (await failures(world))[0].error
        await deliver(world, seconds=1)
        assert len(taken) == 1
        await world.approve(action)


async def test_an_answer_that_is_not_ok_is_a_failure_that_can_be_mended(world, chat):
    await chat.open(channel="C0UNINVITED")
    await world.refund()
    await deliver(world)
    [failure] = await failures(world)
    assert "channel_not_found" in failure.error and "invite" in failure.error
    chat.slack.rooms += ("C0UNINVITED",)
    for status in (200, 503):  # a proxy's page, and an outage
        chat.slack.fail(status, "not Slack's JSON")
        await deliver(world, minutes=1)
        assert chat.slack.posted == [] and (await failures(world))[0].next_try_at
    await deliver(world, minutes=1)
    assert len(chat.slack.posted) == 1


async def test_a_deleted_message_holds_up_no_other(world, chat):
    await chat.open()
    action = await world.refund()
    await chat.message()
    chat.slack.messages.clear()
    await world.approve(action)
    await world.refund(600)
    assert "6.00 EUR" in shown(await chat.message())
    [failure] = await failures(world)
    assert "message_not_found" in failure.error and failure.next_try_at is None
