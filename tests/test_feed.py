"""The feed gives a collector every event once, in order, or says that it cannot."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from api import api_of, refusal
from world import ADMIN, AGENT, AUDITOR, FINANCE_1, RULES

from draftgate import AsyncClient, Caller, Client, errors
from draftgate.audit.sealing import Sealer
from draftgate.core.action import Event
from draftgate.gateway.restoring import restore
from draftgate.store.backups import back_up

BY_HAND = 'audit.seal_every = "1d"\n' + RULES


async def record(gateway, *marks):
    events = [Event("probe", data={"mark": mark}) for mark in marks]
    await gateway.store.write("default", lambda batch: batch.record(events))


async def rest(gateway, cursor=None, limit=200):
    """All that follows a cursor, and where to go on from."""
    await gateway.seal()
    events = []
    while (page := await gateway.feed(AUDITOR, cursor=cursor, limit=limit)).items:
        events, cursor = events + page.items, page.next
    return events, page.next


def marks(events):
    return [event.data["mark"] for event in events if event.type == "probe"]


@asynccontextmanager
async def stopped(world):
    await world._open.aclose()
    yield world.gateway.config
    await world.restart(BY_HAND)


async def test_a_collector_that_hops_between_busy_nodes_gets_each_event_once(world):
    sent, got = [f"{writer}-{n}" for writer in range(9) for n in range(30)], []

    async def write(node, writer):
        for mark in sent[30 * writer : 30 * writer + 30]:
            await record(node, mark)
            await (node.seal() if writer % 2 else world.refund(100))

    async def collect(nodes):
        cursor = None
        while len(marks(got)) < len(sent):
            page = await nodes[len(got) % 3].feed(AUDITOR, cursor=cursor, limit=37, wait=5)
            got.extend(page.items)
            cursor = page.next
        return cursor

    async with world.node() as second, world.node() as third:
        nodes = (world.gateway, second, third)
        writers = (write(nodes[writer % 3], writer) for writer in range(9))
        cursor, *_ = await asyncio.gather(collect(nodes), *writers)
    await world.gateway.drain()
    got += (await rest(world.gateway, cursor))[0]
    stored = world.sql("SELECT seq, type, data FROM events ORDER BY seq")
    assert [(one.seq, one.type, one.data) for one in got] == [
        (seq, type, json.loads(data)) for seq, type, data in stored
    ]
    assert sorted(marks(got)) == sorted(sent)


async def test_there_is_always_a_cursor_and_a_wait_ends_with_the_next_seal(world):
    await world.restart(BY_HAND)
    gateway = world.gateway
    _, end = await rest(gateway, limit=2)
    idle = await gateway.feed(AUDITOR, cursor=end, wait=0.05)
    assert (idle.items, idle.next) == ([], end)

    waiting = asyncio.create_task(gateway.feed(AUDITOR, cursor=end, wait=60))
    await record(gateway, "new")
    assert (await gateway.feed(AUDITOR, cursor=end)).items == [] and not waiting.done()
    await Sealer(gateway.store).rotate("default")  # which seals, and voids no cursor
    page = await asyncio.wait_for(waiting, 20)
    assert marks(page.items) == ["new"]

    waiting = asyncio.create_task(gateway.feed(AUDITOR, cursor=page.next, wait=60))
    gateway.release_waiters()
    assert (await asyncio.wait_for(waiting, 20)).next == page.next


async def test_a_tenant_with_nothing_sealed_has_a_cursor_and_only_its_own_events(world):
    await world.restart(BY_HAND)
    await world.gateway.people.add("auditor", ["auditor"], tenant="other")
    theirs = Caller("auditor", tenant="other")
    start = await world.gateway.feed(theirs)
    _, ours = await rest(world.gateway)
    page = await world.gateway.feed(theirs, cursor=start.next)
    assert (start.items, [one.type for one in page.items]) == ([], ["person_added"])
    with pytest.raises(errors.CursorLost):
        await world.gateway.feed(theirs, cursor=ours)


@pytest.mark.parametrize("since", [0, 10])
async def test_a_restore_keeps_the_cursors_that_it_can_and_refuses_the_rest(world, since):
    await world.restart(BY_HAND)
    _, early = await rest(world.gateway)
    await record(world.gateway, "kept")
    await asyncio.to_thread(back_up, world.gateway.config, file := world.folder / "backup")
    _, at_backup = await rest(world.gateway)  # which the backup has not sealed
    await record(world.gateway, "lost", "lost", "lost")
    _, late = await rest(world.gateway)
    async with stopped(world) as config:
        await asyncio.to_thread(restore, config, file, replace=True)
    await record(world.gateway, *["new"] * since)

    assert (await world.gateway.feed(AUDITOR, cursor=at_backup)).items[0].type == "log_restored"
    assert marks((await rest(world.gateway, early))[0]) == ["kept"] + ["new"] * since
    with pytest.raises(errors.CursorLost) as lost:
        await world.gateway.feed(AUDITOR, cursor=late)
    resumed, _ = await rest(world.gateway, lost.value.extra["resume"])
    assert (resumed[0].type, marks(resumed)) == ("log_restored", ["new"] * since)


async def test_a_cursor_from_a_log_that_no_backup_shares_resumes_at_the_start(world):
    await world.restart(BY_HAND)
    size, _, root = (await rest(world.gateway))[1].split("-")
    with pytest.raises(errors.CursorLost) as lost:
        await world.gateway.feed(AUDITOR, cursor=f"{size}-00000000-{root[::-1]}")
    assert (await rest(world.gateway, lost.value.extra["resume"]))[0][0].seq == 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET actor = 'forged' WHERE seq = :seq",
        "UPDATE events SET data = 'forged {' WHERE seq = :seq",
        "UPDATE events SET at = 9223372036854775807 WHERE seq = :seq",
        "DELETE FROM events WHERE seq = :seq",
    ],
)
async def test_a_changed_event_is_handed_out_only_as_damaged(world, statement):
    action = await world.approve(await world.refund())
    before, end = await rest(world.gateway)
    [seq] = (one.seq for one in before if one.type == "approved")
    world.sql(statement, seq=seq)
    after, cursor = await rest(world.gateway)
    [damaged] = (new for old, new in zip(before, after, strict=True) if old != new)
    assert (damaged.seq, damaged.type, damaged.actor, cursor) == (seq, "entry_damaged", None, end)
    assert "forged" not in repr(after) and "approved" not in await world.story(action)


async def test_a_collector_reads_events_and_no_action(world):
    action = await world.refund()
    await world.gateway.people.add("siem", ["collector"])
    await world.gateway.seal()
    async with api_of(world) as api:
        api.tokens["siem"] = await world.gateway.tokens.for_person("siem")
        for name in ("siem", "auditor", "admin"):
            assert action.id in (await api.send(name, "GET", "/v1/events")).text
        for name in ("agent", FINANCE_1.name):
            assert refusal(await api.send(name, "GET", "/v1/events")) == (403, "forbidden")
        assert (await api.send("siem", "GET", f"/v1/actions/{action.id}")).status_code == 404
        assert (await api.send("siem", "GET", "/v1/actions")).json()["items"] == []
        for query in ("cursor=7", "limit=0", "limit=1001", "wait=301", "wait=nan"):
            answer = await api.send("siem", "GET", f"/v1/events?{query}")
            assert refusal(answer) == (422, "invalid_input")
    for caller in (AGENT, Caller(ADMIN.name, tools=("refund",))):
        with pytest.raises(errors.Forbidden):
            await world.gateway.feed(caller)


async def test_both_clients_follow_the_feed(lone):
    await lone.restart('limits.wait = "1s"\n' + RULES)
    token = await lone.gateway.tokens.for_person("auditor")
    everything, end = await rest(lone.gateway)
    async with lone.served() as url, AsyncClient(url, token) as client:
        with Client(url, token) as blocking:
            assert (await asyncio.to_thread(blocking.feed, limit=3)).items == everything[:3]
        assert (await client.feed(cursor=end, wait=0.1)).next == end
        waiting = asyncio.create_task(client.feed(cursor=end, wait=600))  # more than is allowed
        await record(lone.gateway, "new")
        assert marks((await asyncio.wait_for(waiting, 20)).items) == ["new"]
        with pytest.raises(errors.CursorLost) as lost:
            await client.feed(cursor="9" + end)
        assert (await client.feed(cursor=lost.value.extra["resume"])).items[0].seq == 1


async def test_a_collectors_token_reaches_no_tool_unless_it_has_another_role(lone):
    gateway, siem = lone.gateway, Caller("siem")
    await gateway.people.add("siem", ["collector"])
    await gateway.people.add("both", ["collector", "finance"])
    order = lone.shop.order(100)
    for tool in ("order.get", "refund"):
        with pytest.raises(errors.Forbidden):
            await lone.propose(tool, order, by=siem)
        assert await lone.propose(tool, order, by=Caller("both"))
    assert await gateway.tools(siem) == []
