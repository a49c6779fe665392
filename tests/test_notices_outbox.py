"""The outbox under faults: dead channels, bursts, several nodes, crashes and restores."""

import asyncio
import json
import sys
from datetime import timedelta

import pytest
from api import api_of, refusal
from notified import Channels, channel, deliver, failures, rows
from receivers import SIGNING, http_receiver
from test_db_backups import cli, stop
from world import ADMIN, AUDITOR, FINANCE_1

from draftgate import Caller, errors
from draftgate.notify import Undelivered, notifier, turns, wording
from draftgate.notify import channel as channel_module
from draftgate.store.batch import Batch

DOWN = Undelivered("It is down.", is_outage=True)


@pytest.fixture
def channels(world, monkeypatch):
    return Channels(world, monkeypatch)


async def test_a_notice_commits_with_its_change_or_not_at_all(world, channels, monkeypatch):
    await channels.open(room="")
    flush = Batch.flush

    def breaks(batch):
        flush(batch)
        if batch.outbox.due("room", "requested", batch.now, 1):
            raise RuntimeError

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(Batch, "flush", breaks)
        await world.refund()
    assert rows(world) == [] == world.sql("SELECT id FROM actions")


async def test_rows_hold_no_content_and_an_altered_one_is_not_sent(world, channels):
    room, other = await channels.open(room='notices = ["requested"]', other="notices = []")
    await world.refund(rationale="a telling word")
    [(document,)] = world.sql("SELECT document FROM outbox")
    assert b"ORDER" not in bytes(document) and b"telling" not in bytes(document)
    world.sql("UPDATE outbox SET channel = 'other'")
    await deliver(world)
    assert room.sent == other.sent == rows(world) == []


async def test_a_node_sends_nothing_once_a_newer_release_has_migrated(world, channels):
    room = await channels.open(room="")
    await world.refund()
    await deliver(world)  # so that it has the channel's turn
    await world.refund()
    world.sql("UPDATE alembic_version SET version_num = '9999'")
    for _ in range(3):  # it could record none of them
        with pytest.raises(errors.Unavailable):
            await world.gateway.notifier.deliver()
    assert len(room.sent) == 1


async def test_a_slow_channel_holds_up_no_request_and_no_other_channel(world, channels):
    slow, quick = await channels.open(slow="", quick="")
    slow.hold()
    action = await world.refund()
    sending = asyncio.create_task(deliver(world))
    await slow.reached.wait()
    await quick.reached.wait()
    assert (await world.approve(action)).state == "completed"
    assert (len(slow.sent), len(quick.sent) > 0) == (0, True)
    slow.opened.set()
    await sending


async def test_a_channel_that_hangs_is_timed_out(world, channels, monkeypatch):
    room = await channels.open(room="")
    monkeypatch.setattr(channel_module, "TIMEOUT", 0)
    room.hold()
    await world.refund()
    await deliver(world)
    assert "no answer" in (await failures(world))[0].error


async def test_a_dead_channel_is_probed_with_back_off_and_then_catches_up(world, channels):
    room = await channels.open(room='notices = ["requested"]')
    for _ in range(3):
        await world.refund()
    room.faults = [DOWN] * 4
    tried_at = []
    for second in range(80):
        left = len(room.faults)
        await deliver(world, seconds=bool(second))
        tried_at += [second] * (left - len(room.faults))
    assert tried_at == [0, 5, 15, 35]
    assert len(room.sent) == 3 and rows(world) == []


async def test_one_notice_that_fails_holds_up_no_other(world, channels, caplog):
    room = await channels.open(room="")
    first, second = await world.refund(), await world.refund()
    room.faults = [KeyError("a parameter")]
    await deliver(world)
    assert [one.action.id for one in room.sent] == [second.id]
    [failed] = await failures(world)
    assert (failed.action_id, failed.error) == (first.id, "The channel raised KeyError.")
    assert failed.next_try_at == world.clock.now + timedelta(seconds=5)
    assert "a parameter" not in caplog.text


@pytest.mark.parametrize("kind", ["requested", "outcome"])
async def test_what_was_never_tried_goes_before_what_keeps_failing(world, channels, kind):
    room = await channels.open(room='burst = 0\nnotices = ["requested", "outcome"]')
    for _ in range(3):
        action = await world.refund()
        if kind == "outcome":
            await world.approve(action)
    room.faults = [DOWN] * 3
    for _ in range(3):
        await deliver(world, minutes=1)
    world.clock.advance(minutes=1)
    new, other = await world.refund(), await world.approve(await world.refund())
    await deliver(world)
    assert {one.action.id for one in room.sent[:2]} == {new.id, other.id} and len(room.sent) == 5


async def test_a_backlog_that_fails_at_its_first_try_lets_another_kind_pass(world, channels):
    room = await channels.open(room='notices = ["requested", "outcome"]')
    for _ in range(3):
        await world.approve(await world.refund())
    room.faults = [DOWN]
    await deliver(world)
    world.clock.advance(seconds=5)
    await world.refund()
    await deliver(world)
    assert [one.kind for one in room.sent] == ["requested", *["outcome"] * 3]


async def test_the_reader_whose_message_failed_last_goes_last(world, channels):
    people = await channels.open(people="")
    await world.gateway.people.add("finance-3", ["finance"])
    await world.refund()
    people.faults = [DOWN] * 2
    for _ in range(3):
        await deliver(world, minutes=1)
    assert [one.to.name for one in people.sent] == ["finance-3", "finance-1", "finance-2"]


async def test_a_message_that_cannot_be_built_is_listed_and_the_rest_go_on(
    world, channels, monkeypatch, caplog
):
    room = await channels.open(room="")
    bad, good, about = await world.refund(), await world.refund(), wording.about

    def breaks(kind, action, limit):
        if action.id == bad.id:
            raise MemoryError("a parameter")
        return about(kind, action, limit)

    monkeypatch.setattr(wording, "about", breaks)
    await deliver(world)
    assert [one.action.id for one in room.sent] == [good.id]
    [failed] = await failures(world)
    assert (failed.action_id, failed.error) == (bad.id, "Building the message raised MemoryError.")
    assert "a parameter" not in caplog.text


async def test_a_failure_is_given_up_shown_for_a_week_and_then_dropped(world, channels):
    room = await channels.open(room='notices = ["requested", "outcome"]')
    room.faults = [DOWN] * 10
    action = await world.refund()
    await deliver(world)
    await world.gateway.reject(FINANCE_1, action.id)
    await deliver(world, minutes=1)
    await deliver(world, days=3)
    assert [(one.kind, one.next_try_at) for one in await failures(world)] == [
        ("outcome", None),
        ("requested", None),  # it was decided without this notice
    ]
    world.clock.advance(days=7)
    await world.gateway.notifier.tidy()
    assert room.sent == rows(world) == []


async def test_what_was_owed_to_a_channel_that_is_gone_is_dropped(world, channels):
    await channels.open(old="")
    await world.refund()
    await channels.open(new="")
    world.clock.advance(days=8)
    await world.gateway.notifier.tidy()
    assert rows(world) == []


async def test_only_a_tenants_admins_see_its_failures(world, channels):
    room = await channels.open(room="")
    room.faults = [DOWN]
    action = await world.refund()
    await deliver(world)
    await world.gateway.people.add(ADMIN.name, ["admin"], tenant="acme")
    assert await world.gateway.failed_notices(Caller(ADMIN.name, tenant="acme")) == []
    with pytest.raises(errors.Forbidden):
        await world.gateway.failed_notices(AUDITOR)
    async with api_of(world) as api:
        [shown] = (await api.send("admin", "GET", "/v1/notices/failed")).json()["items"]
        assert (shown["channel"], shown["action_id"], shown["tries"]) == ("room", action.id, 1)
        assert refusal(await api.send("agent", "GET", "/v1/notices/failed")) == (403, "forbidden")


async def test_a_burst_of_500_is_one_message_for_each_reader(world, channels):
    room, people = await channels.open(room="", people="")
    actions = await asyncio.gather(*(world.refund() for _ in range(500)))
    await deliver(world)
    [summary] = room.sent
    assert {*summary.action_ids} == {action.id for action in actions}
    assert (summary.url, len(summary.sections[0].lines)) == (f"{world.gateway.url}/", 20)
    assert people.take() == [("requested", "finance-1"), ("requested", "finance-2")]
    await deliver(world, minutes=20)
    await deliver(world, minutes=10)
    assert room.take() == [
        "500 actions need approval",
        "500 requests expire soon",
        "500 requests have an outcome",
    ]
    assert rows(world) == []


async def test_a_steady_flood_is_summarised_each_minute_and_hides_no_other_kind(world, channels):
    room = await channels.open(room="burst = 3")
    for _ in range(12):
        action = await world.refund()
        await deliver(world, seconds=1)
    assert len(room.take()) == 3
    await world.gateway.reject(FINANCE_1, action.id)
    await deliver(world)
    assert room.take() == ["Denied, nothing ran: Refund 50.00 EUR for ORDER-12"]
    await deliver(world, seconds=50)
    assert room.take() == ["8 actions need approval"]


async def test_two_nodes_send_each_notice_once(world, channels):
    room = await channels.open(room="burst = 0")
    async with world.node(channels.config) as other:
        ids = []
        for _ in range(4):
            ids += [one.id for one in await asyncio.gather(*(world.refund() for _ in range(20)))]
            await asyncio.gather(other.notifier.deliver(), world.gateway.notifier.deliver())
            world.clock.advance(seconds=61)  # so that they race for the lease again
    assert sorted(one.action.id for one in room.sent) == sorted(ids)


async def test_a_lease_passes_on_when_it_lapses_or_its_node_stops(world, channels):
    room = await channels.open(room="")
    async with world.node(channels.config) as other:
        await world.refund()
        await other.notifier.deliver()
        await world.refund()
        await deliver(world, seconds=59)
        assert len(room.sent) == 1
        await deliver(world, seconds=1)
        assert len(room.sent) == 2
        await world.refund()
        await stop(world)
        await other.notifier.deliver()
        assert len(room.sent) == 3


async def test_a_lease_is_renewed_while_a_message_takes_long(world, channels, monkeypatch):
    room = await channels.open(room="")
    monkeypatch.setattr(turns, "_RENEW_EVERY", 0)
    hold, held = turns.Turns.hold, asyncio.Queue()

    async def noted(self):
        now, holds = world.clock(), await hold(self)
        held.put_nowait(now)
        return holds

    monkeypatch.setattr(turns.Turns, "hold", noted)
    async with world.node(channels.config) as other, asyncio.timeout(20):
        await world.refund()
        room.hold()
        sending = asyncio.create_task(deliver(world))
        await room.reached.wait()
        for _ in range(3):
            world.clock.advance(seconds=45)
            while await held.get() != world.clock():
                pass
            await other.notifier.deliver()
        room.opened.set()
        await sending
    assert len(room.sent) == 1


async def test_retry_after_binds_every_node(world, channels):
    room = await channels.open(room="")
    room.faults = [Undelivered("Slow down.", retry_after=timedelta(seconds=90))]
    async with world.node(channels.config) as other:
        await world.refund()
        await other.notifier.deliver()
    await world.refund()
    await deliver(world, seconds=89)
    assert room.sent == []
    await deliver(world, seconds=1)
    assert len(room.sent) == 2


async def test_stopping_sees_a_message_out_or_keeps_it(world, channels, monkeypatch):
    room = await channels.open(room="")
    for grace, before_the_restart in ((60, 1), (0, 0)):
        monkeypatch.setattr(notifier, "_GRACE", grace)
        room.hold()
        await world.refund()
        sending = asyncio.create_task(deliver(world))
        await room.reached.wait()
        stopping = asyncio.create_task(stop(world))
        await asyncio.wait([stopping], timeout=0.05 if grace else None)
        room.opened.set()
        await stopping
        await asyncio.wait([sending])
        assert len(room.sent) == before_the_restart
        await world.restart(channels.config)
        await deliver(world)
        assert len(room.take()) == 1


_NODE = """
import asyncio, sys
from draftgate import Caller, Gateway, tool

@tool(version="1")
def pay(amount: int): ...

async def main():
    async with Gateway("draftgate.toml", tools=[pay]) as gateway:
        await gateway.people.add("clerk")
        await gateway.propose(Caller("clerk"), "pay", {"amount": 1}, run_id="run", call_id="1")
        await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.usefixtures("database")
async def test_a_notice_survives_a_kill_and_keeps_its_id(tmp_path):
    async with http_receiver() as receiver:
        config = channel("webhook", url=receiver.url, secret=SIGNING)
        (tmp_path / "draftgate.toml").write_text(config)
        receiver.opened.clear()  # so that it is killed between sending and recording
        for _ in range(2):
            receiver.reached.clear()
            node = await asyncio.create_subprocess_exec(sys.executable, "-c", _NODE, cwd=tmp_path)
            try:
                await asyncio.wait_for(receiver.reached.wait(), 45)  # less than a lease
            finally:
                node.kill()
                await node.wait()
    (_, first), (body, second) = receiver.got
    assert first["webhook-id"] == second["webhook-id"]
    assert json.loads(body)["type"] == "action.requested"


async def test_a_restore_asks_nobody_again_and_tells_of_the_doubt(world, channels, monkeypatch):
    room = await channels.open(room="")
    monkeypatch.chdir(world.folder)
    (world.folder / "draftgate.toml").write_text(channels.config)
    await world.propose("mail.send", {"to": "a@example.com"})
    await asyncio.to_thread(cli, "db", "backup", "backup")
    await deliver(world)
    room.take()
    await stop(world)
    cli("db", "restore", "backup", "--replace")
    await world.restart(channels.config)
    await deliver(world)
    assert [one.kind for one in room.sent] == ["unknown"] and rows(world) == []


async def test_what_is_owed_moves_with_the_database(lone, postgres, monkeypatch):
    channels, url = Channels(lone, monkeypatch), postgres.new_schema()
    room = await channels.open(room="")
    monkeypatch.chdir(lone.folder)
    (lone.folder / "draftgate.toml").touch()
    await lone.refund()
    await deliver(lone)
    await lone.refund()
    await stop(lone)
    cli("db", "copy", url)
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
    await lone.restart(channels.config)
    await deliver(lone)
    assert [one.action.params["order_id"] for one in room.sent] == ["ORDER-1", "ORDER-2"]
