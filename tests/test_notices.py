"""Which notices an action gives rise to, whom they reach, and when."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from notified import Channels, deliver, rows
from terminal import cli
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2, RULES

from draftgate import Caller, Change, Draft, tool
from draftgate.notify import Undelivered
from draftgate.sheet import Line, Section, lines

REFUND = "Refund 50.00 EUR for ORDER-1"
GLASS = RULES.replace(
    'approvers = ["finance"]', 'approvers = ["finance"]\nbreak_glass = ["on-call"]'
)


@pytest.fixture
def channels(world, monkeypatch):
    return Channels(world, monkeypatch)


async def test_with_no_channel_nothing_is_stored(world):
    await world.approve(await world.refund())
    assert rows(world) == [] and world.gateway.notifier.chores() == []


async def test_a_request_and_its_outcome_are_each_sent_once_and_leave_no_row(world, channels):
    room, people = await channels.open(room="", people="")
    action = await world.refund()
    await deliver(world)
    await deliver(world)
    assert (room.sent[0].url, room.sent[0].to) == (action.url, None)
    assert room.take() == [f"Approval needed: {REFUND}"]
    # The clerk holds the role too, but is the requester.
    assert people.take() == [("requested", "finance-1"), ("requested", "finance-2")]

    await world.approve(action)
    await deliver(world)
    assert room.take() == [f"Done and verified: {REFUND}"]
    assert people.take() == [("outcome", "clerk")]
    assert rows(world) == []


async def test_what_asks_nobody_tells_nobody(world, channels):
    await channels.open(room="")
    await world.refund(100, wait=10)
    await world.propose("refund", world.shop.order(owner="another"))
    await world.propose("order.get", {"order_id": "ORDER-1"}, wait=10)
    assert rows(world) == []


async def test_a_request_that_is_decided_before_its_turn_is_not_sent(world, channels):
    room = await channels.open(room="")
    action = await world.refund()
    await world.gateway.reject(FINANCE_1, action.id, note="not this one")
    await deliver(world)
    assert ("Rejected by", ["finance-1: not this one"]) in [
        (one.label, [line.text for line in one.lines]) for one in room.sent[0].sections
    ]
    assert room.take() == [f"Denied, nothing ran: {REFUND}"]


async def test_a_reminder_goes_before_expiry_to_those_who_have_not_voted(world, channels):
    people = await channels.open(people="")
    action = await world.refund(200_000)
    await deliver(world)
    people.take()
    await world.approve(action, wait=0)
    await deliver(world, minutes=19)
    assert people.take() == []
    await deliver(world, minutes=1)
    assert people.take() == [("reminder", "finance-2")]
    await deliver(world, minutes=10)
    assert people.sent[0].title.startswith("Expired, nothing ran")
    assert people.take() == [("outcome", "clerk")] and rows(world) == []


async def test_a_short_lived_request_is_reminded_half_way(world, channels):
    room = await channels.open(room='notices = ["reminder"]\nremind_before = "2h"')
    await world.refund()
    await deliver(world, minutes=14)
    assert room.take() == []
    await deliver(world, minutes=1)
    assert room.take() == [f"Expires soon: {REFUND}"]


async def test_an_amendment_is_a_new_request(world, channels):
    room = await channels.open(room="")
    action = await world.refund()
    await deliver(world)
    room.take()
    await world.gateway.amend(
        CLERK, action.id, action.input | {"amount": 900}, digest=action.digest
    )
    await deliver(world)
    assert room.take() == ["Amended, approval needed: Refund 9.00 EUR for ORDER-1"]


async def test_a_withdrawn_vote_asks_again(world, channels):
    room = await channels.open(room="")
    action = await world.refund(execute="manual")
    await world.approve(action)
    await deliver(world)
    assert room.take() == [f"Approved, not yet run: {REFUND}"]
    await world.gateway.withdraw(FINANCE_1, action.id)
    await deliver(world)
    assert room.take() == [f"Approval needed: {REFUND}"] and rows(world) == ["reminder"]


async def test_a_broken_glass_alerts_the_approvers_even_after_the_write(world, channels):
    people = await channels.open(rules=GLASS, people="")
    await world.gateway.people.add("oncall", ["on-call"])
    action = await world.refund()
    await world.gateway.break_glass(
        Caller("oncall"), action.id, digest=action.digest, reason="outage", wait=10
    )
    await deliver(world)
    assert people.take() == [
        ("glass_broken", "finance-1"),
        ("glass_broken", "finance-2"),
        ("outcome", "clerk"),
    ]


async def test_an_unknown_outcome_goes_to_whoever_can_resolve_it(world, channels):
    rules = RULES + '[[rules]]\nname = "mail"\ntools = ["mail.send"]\ndecision = "allow"\n'
    people = await channels.open(rules=rules, people="")
    world.shop.faults["reply"] = ConnectionError()
    action = await world.propose("mail.send", {"to": "a@example.com"}, wait=10)
    assert action.state == "unknown"
    await deliver(world)
    assert people.take() == [("unknown", "admin")]
    await world.gateway.resolve(ADMIN, action.id, outcome="happened", note="It is in the log.")
    await deliver(world)
    assert people.take() == [("outcome", "clerk")]


async def test_a_doubt_that_the_gateway_settles_troubles_nobody(world, channels):
    room = await channels.open(room='notices = ["unknown"]')
    world.shop.faults |= {"reply": ConnectionError(), "verify": ConnectionError()}
    settled = await world.approve(await world.refund())
    await deliver(world)
    del world.shop.faults["verify"]
    await deliver(world, seconds=30)
    await world.gateway.drain()
    assert (await world.get(settled)).state == "completed"

    world.shop.faults["verify"] = ConnectionError()
    await world.approve(await world.refund())
    await deliver(world, minutes=5)
    assert room.take() == ["Outcome unknown, a person must check: Refund 50.00 EUR for ORDER-2"]


async def test_channels_are_chosen_by_rule_and_tool(world, channels):
    large, mail = await channels.open(large='rules = ["large refunds"]', mail='tools = ["mail.*"]')
    await world.refund()
    await world.refund(200_000)
    await world.propose("mail.send", {"to": "a@example.com"})
    await deliver(world)
    assert [one.action.params["amount"] for one in large.sent] == [200_000]
    assert [one.action.tool for one in mail.sent] == ["mail.send"]


async def test_a_channel_may_go_by_the_default_rule(world, channels):
    room = await channels.open(room='rules = ["default", "likely duplicate", "done by hand"]')
    await world.refund()
    unmatched = await world.propose("mail.send", {"to": "a@example.com"})
    await deliver(world)
    assert [one.action.id for one in room.sent] == [unmatched.id]


async def test_a_channel_serves_only_the_tenants_that_it_lists(world, channels):
    rules = '[tool."mail.send"]\ntenants = ["default", "acme"]\n'
    room, people = await channels.open(rules=rules, room="", people='tenants = ["acme"]')
    await world.gateway.people.add("boss", ["approver"], tenant="acme")
    await world.gateway.people.add_agent("bot", tenant="acme")
    await world.propose("mail.send", {"to": "a"}, by=Caller("bot", tenant="acme"))
    await world.propose("mail.send", {"to": "b"}, by=AGENT)
    await deliver(world)
    assert [one.tenant for one in room.sent] == ["default"]
    assert people.take() == [("requested", "boss")]


async def test_someone_who_has_lost_the_role_is_not_told(world, channels):
    people = await channels.open(people="")
    await world.refund()
    people.faults = [Undelivered("Busy.")] * 2
    await deliver(world)
    await world.gateway.people.set_roles("finance-2", [])
    await deliver(world, seconds=5)
    assert people.take() == [("requested", "finance-1")]


async def test_someone_who_loses_the_role_while_others_are_told_is_not_told(world, channels):
    people = await channels.open(people="")
    await world.refund()
    people.hold()
    sending = asyncio.create_task(deliver(world))
    await people.reached.wait()
    await world.gateway.people.set_roles("finance-2", [])
    people.opened.set()
    await sending
    assert people.take() == [("requested", "finance-1")]


async def test_a_message_and_a_summary_name_any_tenant_but_the_default(world, channels):
    both = 'tenants = ["default", "acme"]\n'
    room = await channels.open(rules=f"{RULES}[tool.refund]\n{both}", room=f"{both}burst = 1")
    await world.gateway.people.add("clerk", tenant="acme")
    for tenant, count in (("default", 1), ("acme", 1), ("acme", 2)):
        for _ in range(count):
            await world.refund(by=Caller("clerk", tenant=tenant))
        await deliver(world, minutes=1)
    usual, *theirs = room.sent
    assert "Tenant" not in dict(usual.sections)
    assert [one.sections[0] for one in theirs] == [Section("Tenant", [Line("acme")])] * 2


async def test_a_huge_text_is_written_out_once_and_only_as_far_as_is_shown(
    world, channels, monkeypatch
):
    @tool
    def save(body: str): ...

    @save.draft
    def draft_save(body: str):
        return Draft({"body": body}, changes=[Change("file", None, f"{body}end")])

    people, made = await channels.open(rules="", tools=[save], people=""), []
    people.limit = 1000
    await world.gateway.people.add("second", ["approver"])
    await world.propose("save", {"body": "a\n" * 50_000})
    monkeypatch.setattr(lines, "Line", lambda *parts: made.append(parts) or Line(*parts))
    await deliver(world)
    first, second = people.sent
    assert first.sections is second.sections and 200 < len(made) < 400


async def test_an_expiry_during_a_pause_is_announced_after_resume(world, channels, monkeypatch):
    room = await channels.open(room='notices = ["outcome"]')
    monkeypatch.chdir(world.folder)
    (world.folder / "draftgate.toml").write_text(channels.config)
    world.clock.now = datetime.now(UTC) - timedelta(days=1)  # the command has the real clock
    await world.gateway.pause(ADMIN)
    await world.gateway.approve(
        FINANCE_1, (action := await world.refund()).id, digest=action.digest
    )
    await world.gateway.drain()
    assert (await world.get(action)).paused
    await cli("resume")
    await deliver(world, days=1)
    assert room.take() == [f"Expired, nothing ran: {REFUND}"]


async def test_a_message_is_updated_by_its_handle_until_the_action_is_over(world, channels):
    room = await channels.open(edits=True, room='notices = ["requested"]')
    action = await world.refund(200_000)
    await deliver(world)
    await world.approve(action, wait=0)
    await deliver(world)
    await world.approve(action, FINANCE_2)
    room.faults = [Undelivered("Busy.")]
    await deliver(world)
    await deliver(world, seconds=5)
    assert [
        (handle, one.action.state, len(one.action.approvals)) for handle, one in room.updated
    ] == [
        ("handle-1", "pending", 1),
        ("handle-1", "completed", 2),
    ]
    assert len(room.sent) == 1 and rows(world) == []


async def test_each_persons_message_is_updated(world, channels):
    people = await channels.open(edits=True, people='notices = ["requested"]')
    action = await world.refund()
    await deliver(world)
    await world.gateway.cancel(ADMIN, action.id)
    await deliver(world)
    assert [(handle, one.to.name, one.title) for handle, one in people.updated] == [
        ("handle-1", "finance-1", f"Cancelled, nothing ran: {REFUND}"),
        ("handle-2", "finance-2", f"Cancelled, nothing ran: {REFUND}"),
    ]


async def test_a_channel_speaks_its_own_language(world, channels):
    english, chinese = await channels.open(english="", chinese='language = "zh-Hans"')
    await world.refund()
    await deliver(world)
    assert chinese.sent[0].sections[0].label == "摘要"
    assert english.take() + chinese.take() == [f"Approval needed: {REFUND}", f"待审批：{REFUND}"]  # noqa: RUF001
