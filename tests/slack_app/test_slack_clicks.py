"""Whose click in Slack is a vote, over HTTP and over Socket Mode."""

import asyncio
import threading
import time
from copy import deepcopy

import pytest
from chatting import BYSTANDER, app_channel, member, value_for
from controlled import at_rest, paid
from world import ADMIN, FINANCE_1, FINANCE_2, RULES

from draftgate import Caller
from draftgate.core.people import Principal
from draftgate.errors import Unavailable
from draftgate.gateway.slack_links import set_account
from support.slack import shown
from support.slack_workspace import buttons

pytestmark = pytest.mark.usefixtures("each_way")
LARGE = 200_000  # which two people must approve


async def test_a_click_approves_and_the_message_shows_the_outcome(world, chat):
    await chat.open()
    action = await world.refund()
    message = await chat.message()
    assert [*buttons(message)] == ["approve", "reject"]
    assert "Approval needed: Refund 50.00 EUR for ORDER-1" in shown(message)

    assert await chat.click(message, "approve", "finance-1") is None
    assert (await at_rest(world, action)).state == "completed" and paid(world) == [5000]
    assert await chat.message() is message and len(chat.slack.posted) == 1
    assert "Done and verified" in shown(message) and "Approved by: finance-1" in shown(message)
    assert buttons(message) == {}


async def test_a_click_rejects_and_a_leftover_button_changes_nothing(world, chat):
    await chat.open()
    action = await world.refund()
    stale = deepcopy(await chat.message())
    assert await chat.click(stale, "reject", "finance-1") is None
    assert "Rejected by: finance-1" in shown(await chat.message())

    assert "already recorded" in await chat.click(stale, "reject", "finance-1")
    assert "no longer waits" in await chat.click(stale, "approve", "finance-2")
    assert (await at_rest(world, action)).code == "approval_denied" and paid(world) == []
    assert await chat.refusals(action) == [("finance-2", "not_pending")]


async def test_the_requester_a_bystander_and_one_approver_twice_count_as_one(world, chat, visit):
    await chat.open()
    action = await world.refund(LARGE)
    message = await chat.message()

    assert "someone else must approve" in await chat.click(message, "approve", "clerk")
    for verb in ("approve", "reject"):
        told = await chat.click(message, verb, BYSTANDER)
        assert f"member {BYSTANDER} in workspace {chat.slack.team}" in told
    assert "not one of the people" in await chat.click(message, "approve", "intern")
    person = await visit("finance-1")
    page = await person.open(action)
    assert await chat.click(message, "approve", "finance-1") is None
    await person.press(page, "approve")
    assert "counts once" in await chat.click(message, "approve", "finance-1")

    view = await at_rest(world, action)
    assert (view.state, [vote.by for vote in view.approvals]) == ("pending", ["finance-1"])
    assert paid(world) == [] and "large refunds: 1 of 2" in shown(await chat.message())
    assert await chat.refusals(action) == [
        ("clerk", "self_approval"),
        (None, "not_linked"),
        (None, "not_linked"),
        ("intern", "not_found"),
    ]
    assert len(world.sql(f"SELECT 1 FROM events WHERE data LIKE '%{BYSTANDER}%'")) == 2
    assert (await person.open(action)).status_code == 200  # with nameless events in its timeline

    assert await chat.click(message, "approve", "finance-2") is None
    assert paid(world) == [LARGE]


async def test_people_are_judged_as_they_are_at_the_click(world, chat):
    await chat.open()
    action, gateway = await world.refund(), world.gateway
    message = await chat.message()
    await gateway.people.disable("finance-1")
    assert "disabled" in await chat.click(message, "approve", "finance-1")
    await gateway.people.set_roles("finance-2", [])
    assert "not one of the people" in await chat.click(message, "approve", "finance-2")
    await set_account(gateway.store, "default", "admin", None)
    assert "not linked" in await chat.click(message, "reject", "admin")
    assert (await at_rest(world, action)).state == "pending"
    assert [name for name, _ in await chat.refusals(action)] == ["finance-1", "finance-2", None]


async def test_the_same_member_id_from_another_workspace_is_a_stranger(world, chat):
    await chat.open()
    await world.refund()
    payload = chat.slack.click(await chat.message(), "approve", member("finance-1"))
    payload["user"]["team_id"] = "T0GUESTS"
    assert "not linked" in await chat.send(payload) and paid(world) == []


async def test_a_click_after_expiry_changes_nothing(world, chat):
    await chat.open()
    action = await world.refund()
    message = await chat.message()
    world.clock.advance(minutes=30)
    assert "has expired" in await chat.click(message, "approve", "finance-1")
    assert paid(world) == [] and await chat.refusals(action) == [("finance-1", "expired")]
    assert "Expired" in shown(await chat.message()) and buttons(message) == {}


async def test_a_redelivered_click_is_taken_once(world, chat):
    await chat.open()
    action = await world.refund()
    message = await chat.message()
    refused = chat.slack.click(message, "approve", BYSTANDER)
    assert await chat.send(refused) and await chat.send(refused) is None
    assert len(await chat.refusals(action)) == 1

    clicks = [chat.slack.click(message, "approve", member("finance-1")) for _ in range(3)]
    deliver = chat.post if chat.way == "http" else chat.slack.push
    await asyncio.gather(*map(deliver, clicks * 2))
    await chat.settle()
    assert len((await at_rest(world, action)).approvals) == 1 and paid(world) == [5000]


async def test_a_redelivery_to_another_node_restores_no_withdrawn_vote(world, chat):
    await chat.open()
    action = await world.refund(LARGE)
    payload = chat.slack.click(await chat.message(), "approve", member("finance-1"))
    await chat.send(payload)
    await world.gateway.withdraw(FINANCE_1, action.id)
    await world.approve(action, FINANCE_2, wait=0)

    await chat.open()  # which remembers no click
    assert "taken your vote back" in await chat.send(payload) and paid(world) == []
    assert await chat.click(await chat.message(), "approve", "finance-1") is None
    assert paid(world) == [LARGE]


async def test_a_button_counts_only_on_its_own_message_and_with_its_digest(world, chat):
    await chat.open()
    large = await world.refund(90_000)
    own = await chat.message()
    await world.refund(600)
    harmless = await chat.message()
    for verb in ("approve", "reject"):
        for message, value in [
            (harmless, buttons(own)[verb]),
            (own | {"ts": "1.1"}, None),  # a copy that someone else has posted
            (own, value_for(large, digest="0" * 64)),
        ]:
            assert "not valid" in await chat.click(message, verb, "finance-1", value)
    assert (await at_rest(world, large)).approvals == [] and paid(world) == []
    assert await chat.refusals(large) == [("finance-1", "unknown_message")] * 6
    assert await chat.click(own, "approve", "finance-1", value_for(large, action_id="act_0"))


async def test_an_amended_request_needs_a_click_on_its_own_message(world, chat):
    await chat.open()
    action = await world.refund()
    stale = deepcopy(await chat.message())
    changed = action.input | {"amount": 4000}
    await world.gateway.amend(FINANCE_2, action.id, changed, digest=action.digest)
    assert "no longer waits" in await chat.click(stale, "approve", "finance-1")
    await chat.click(await chat.message(), "approve", "finance-1")
    assert paid(world) == [4000] and "Replaced" in shown(chat.slack.messages[0])


async def test_one_tenants_workspace_cannot_decide_for_another(world, chat):
    theirs = await chat.install("T0ACME", ("C0ACME",))
    serving = '[tool.refund]\ntenants = ["default", "acme"]\n'
    await chat.open(RULES + serving, more=app_channel(theirs, chat.way, "acme", tenants=["acme"]))
    people = world.gateway.people
    await people.add("finance-1", ["finance"], tenant="acme")
    await people.add("clerk", tenant="acme")
    for tenant in ("acme", "default"):  # not even a link in the other tenant is enough
        await chat.link("finance-1", tenant, theirs)
    ours = await world.refund()
    await world.refund(700, by=Caller("clerk", tenant="acme"))
    message, who = await chat.message(), member("finance-1")
    [their_message] = theirs.messages

    for name in ("chat", "acme"):
        payload = theirs.click(their_message, "approve", who, value_for(ours, name))
        assert "cannot be decided from here" in await chat.send(payload, theirs)
    posing = chat.slack.click(message, "approve", who)
    posing["response_url"] = theirs.click(their_message, "approve", who)["response_url"]
    assert "cannot be decided from here" in await chat.send(posing, theirs)
    relabelled = theirs.click(their_message, "approve", who, value_for(ours, "acme", tenant="acme"))
    assert await chat.send(relabelled, theirs)
    assert "from here" in await chat.click(message | {"channel": "C0ELSE"}, "approve", "finance-1")
    for unknown in ({"action_id": "act_none"}, {"tenant": "nobody"}):
        value = value_for(ours, "acme", **unknown)
        payload = theirs.click(their_message, "approve", who, value)
        assert "cannot be decided from here" in await chat.send(payload, theirs)
    assert paid(world) == [] and await chat.refusals(ours) == [(None, "elsewhere")] * 4
    events = (await world.gateway.events(ADMIN, ours.run_id, action_id=ours.id)).items
    assert [one.data.get("subject") for one in events[-4:]] == [None, None, None, who]

    assert await chat.send(theirs.click(their_message, "approve", who), theirs) is None
    assert paid(world) == [700]


async def test_channels_of_one_app_share_its_way_in(world, chat):
    chat.slack.rooms += ("C0MAIL",)
    mail = app_channel(chat.slack, chat.way, "mail", channel="C0MAIL", tools=["mail.*"])
    await chat.open(more=mail)
    await world.propose("mail.send", {"to": "a@example.com"})
    await chat.message()
    [message] = [one for one in chat.slack.messages if one["channel"] == "C0MAIL"]
    assert await chat.click(message, "approve", "finance-1") is None
    assert len(world.shop.writes) == 1 and chat.slack.greeted == (chat.way == "socket")


async def test_a_click_is_acknowledged_in_time_while_the_database_stalls(world, chat):
    await chat.open()
    await world.refund()
    payload = chat.slack.click(await chat.message(), "approve", member("finance-1"))
    moving = threading.Event()
    world.gateway.store.write_soon("default", lambda batch: moving.wait(10))
    async with world.served() as url:
        try:
            if chat.way == "http":
                async with type(chat.http)(base_url=url) as http:
                    began = time.monotonic()
                    assert (await chat.post(payload, http=http)).status_code == 200
                    assert time.monotonic() - began < 3
            else:
                await chat.slack.push(payload)
            assert paid(world) == []
        finally:
            moving.set()
        await chat.settle()
    assert paid(world) == [5000]


async def test_a_click_that_could_not_be_stored_may_come_again(world, chat, monkeypatch):
    await chat.open()
    await world.refund()
    payload = chat.slack.click(await chat.message(), "approve", member("finance-1"))

    async def down(*_, **__):
        raise Unavailable

    with monkeypatch.context() as outage:
        outage.setattr(world.gateway.store, "search", down)
        assert "Clicking again is safe" in await chat.send(payload)
    assert await chat.send(payload) is None and paid(world) == [5000]


async def test_whose_roles_have_lapsed_is_told_to_sign_in_again(world, chat):
    await chat.open()
    left = Principal("finance-1", "person", ("finance",), True, None, ("finance",), world.clock())
    await world.gateway.store.write("default", lambda it: it.principals.put(left.name, left))
    action = await world.refund()
    told = await chat.click(await chat.message(), "approve", "finance-1")
    assert "Sign in to the inbox again" in told and paid(world) == []
    assert await chat.refusals(action) == [("finance-1", "roles_lapsed")]


async def test_a_click_for_an_action_of_another_database_is_told_and_logged(world, chat, caplog):
    await chat.open()
    value = value_for(await world.refund(), action_id="act_" + "0" * 32)
    told = await chat.click(await chat.message(), "approve", "finance-1", value)
    assert "does not know that request" in told and "this database does not hold" in caplog.text
