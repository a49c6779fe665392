"""What erasure removes, and what it leaves."""

import asyncio
import re
import sqlite3
from contextlib import closing

import msgspec
import pytest
from controlled import ON_CALL, amend, at_rest, budget, refund, refused, rules
from erasable import (
    CONFIG,
    NOTED,
    PLACES,
    erase,
    everything,
    is_erased,
    opened,
    propose,
    record,
    tags,
)
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2

from draftgate import Caller, Refused
from draftgate.canonical import digest, encode
from draftgate.errors import AuthorityLost, InvalidInput, NotFound, Unavailable
from draftgate.gateway import restoring
from draftgate.store import database as databases
from draftgate.store import sifting
from draftgate.store.backups import back_up
from draftgate.store.database import sqlite_file

GLASS = '[[rules]]\nname = "r"\ntools = ["record"]\ndecision = "review"\nbreak_glass = ["sre"]\n'


async def stored(world, action):
    return await world.gateway.store.read("default", lambda batch: batch.actions.get(action.id))


async def test_no_marker_is_left_anywhere(world):
    gateway = await opened(world, CONFIG + GLASS)
    kept = await record(world, "stays")
    done = await record(world, "QQdone", call_id="call_id-QQdone")
    large = await record(world, "QQlarge", size=2000)  # many overflow pages
    raised, wrong = await record(world, "QQraises"), await record(world, "QQwrong")
    failed = await record(world, "QQrefuses")
    rejected, drifted, broken = [await propose(world, f"QQ{n}") for n in ("no", "drift", "glass")]
    await gateway.reject(FINANCE_1, rejected.id, note="vote-QQno")
    world.shop.orders["QQdrift"] = "drift-QQdrift"
    await world.approve(drifted)
    await gateway.break_glass(ON_CALL, broken.id, digest=broken.digest, reason="glass-QQ", wait=10)
    await gateway.close_review(ADMIN, broken.id, note="review-QQ")
    await gateway.resolve(ADMIN, raised.id, outcome="did_not_happen", note="resolved-QQ")
    await gateway.resolve(ADMIN, wrong.id, outcome="happened", note="resolved-QQ")
    salt = (await stored(world, done)).terms.salt
    markers = [
        *(f"{place}-QQdone" for place in (*PLACES, "secret", "rationale", "vote", "call_id")),
        *("params-QQlarge", "result-QQlarge", "exception-QQraises", "mismatch-QQwrong"),
        *("refusal-QQrefuses", "vote-QQno", "drift-QQdrift", "glass-QQ", "review-QQ"),
        *("resolved-QQ", salt),
    ]
    before = await everything(world)
    assert [one for one in markers if one.encode() not in before] == []

    actions = [done, large, raised, wrong, failed, rejected, drifted, broken]
    report = await erase(world, *actions)

    assert (sorted(report.erased), report.left) == (sorted(one.id for one in actions), [])
    after = await everything(world)
    assert re.findall(rb"\w+-QQ\w*", after) == []
    assert salt.encode() not in after
    assert b"params-stays" in after
    assert await world.get(kept, ADMIN) == kept


async def test_it_keeps_who_when_what_and_the_votes(world):
    await opened(world)
    before = await record(world, "x", call_id="call-1")
    story = await world.story(before)
    world.clock.advance(days=1)
    await erase(world, before)
    await erase(world, before)
    after = await world.get(before, ADMIN)

    kept = ("digest", "state", "requester", "agent", "run_id", "tool", "tool_version", "required")
    for name in (*kept, "policy_version", "idempotency_key", "created_at", "finished_at"):
        assert getattr(after, name) == getattr(before, name)
    [vote] = after.approvals
    assert (vote.by, vote.decision, vote.note) == ("finance-1", "approve", None)
    assert (after.erased_at, after.summary) == (world.clock.now, "Its content was erased.")
    assert (after.input, after.params, after.result, after.call_id) == ({}, None, None, None)
    assert after.can == []
    assert await world.story(after) == [*story, "erased"]


async def test_an_erased_record_is_still_under_its_mac(world):
    await opened(world)
    await erase(world, action := await record(world, "x"))
    [(terms,)] = world.sql("SELECT terms FROM actions")
    world.sql("UPDATE actions SET terms = :t", t=bytes(terms).replace(b'"high"', b'"low"'))
    assert (await world.get(action, ADMIN)).code == "record_altered"


async def test_an_altered_record_can_be_erased_too(world):
    await opened(world)
    action = await propose(world, "QQ")
    world.sql("UPDATE actions SET mac = 'x'")
    assert (await erase(world, by="scope", named=["scope-QQ"])).erased == [action.id]
    assert b"-QQ" not in await everything(world)
    after = await world.get(action, ADMIN)
    assert (after.code, after.digest) == ("record_altered", action.digest)


async def test_picking_by_scope_and_by_requester(world):
    gateway = await opened(world)
    await gateway.people.add("clerk", [], tenant="other")
    first, longer, odd = [await record(world, mark) for mark in ("a", "ab", 'é"%\\')]
    mentions = await world.propose("note", {"text": "scope-a"}, FINANCE_2)
    await gateway.cancel(FINANCE_2, mentions.id)

    assert (await gateway.erasure.plan("requester", ["clerk"], "other")).erased == []
    report = await erase(world, by="scope", named=["scope-a", 'scope-é"%\\'])
    assert sorted(report.erased) == [first.id, odd.id]
    report = await erase(world, by="requester", named=["CLERK"])
    assert (report.erased, report.already_erased) == ([longer.id], [first.id, odd.id])
    assert not await is_erased(world, mentions)

    await refused(NotFound, gateway.erasure.plan("requester", ["clark"]), "clark")
    await refused(NotFound, gateway.erasure.plan("action", [first.id], "other"), first.id)
    await refused(NotFound, gateway.erasure.plan("scope", ["a"], "none"), "tenant")
    await refused(InvalidInput, gateway.erasure.plan("scope", [""]), "empty")


async def test_what_is_not_finished_is_left_and_named(world):
    gateway = await opened(world, CONFIG + GLASS)
    pending, unknown = await propose(world, "a"), await record(world, "raises")
    approved = await record(world, "b", execute="manual")
    broken = await propose(world, "c")
    await gateway.break_glass(ON_CALL, broken.id, digest=broken.digest, reason="now", wait=10)
    gate = world.shop.hold("reply")
    running = await world.approve(await propose(world, "d"), wait=0)
    await gate.reached.wait()

    report = await erase(world, by="requester", named=["clerk"])

    assert report.erased == []
    why = {one.id: one.why for one in report.left}
    waits = {"pending": pending, "Resolve": unknown, "approved": approved, "review": broken}
    for word, action in {**waits, "executing": running}.items():
        assert word in why[action.id] and not await is_erased(world, action)
    gate.opened.set()
    assert (await at_rest(world, running)).result


async def test_what_has_only_just_expired_frees_its_budget_as_it_is_erased(world):
    await opened(world, rules(more=budget(900, "deny")))
    action = await refund(world, 900)
    world.clock.advance(minutes=31)
    await erase(world, action)
    assert (await world.story(action))[-2:] == ["expired", "erased"]
    assert (world.sql("SELECT * FROM ledgers"), tags(world, action)) == ([], [])


async def test_amendments_undos_and_quoted_rejections_go_with_their_source(world):
    gateway = await opened(world)
    order = world.shop.order(900, owner="QQowner")
    original = await world.propose("refund", order)
    replacement = await world.approve(await amend(world, original, amount=777))
    dropped = await gateway.undo(CLERK, replacement.id, note="QQundo")
    await gateway.cancel(CLERK, dropped.id)
    undo = await world.approve(await gateway.undo(CLERK, replacement.id))
    rejected = await propose(world, "QQ")
    await gateway.reject(FINANCE_1, rejected.id, note="QQnote")
    await gateway.people.add_agent("second")
    echo = await propose(world, "QQ", by=Caller("second", acts_for="clerk"))
    assert "QQnote" in echo.error

    report = await erase(world, undo, rejected)

    assert {*report.copies} == {original.id, replacement.id, dropped.id, echo.id}
    after = await everything(world)
    assert (re.findall(rb"QQ[a-z]{4}|-QQ", after), b"ORDER-1" in after) == ([], False)
    assert not any(key.startswith("copy") for (key,) in world.sql("SELECT key FROM calls"))


async def test_a_copy_that_is_made_after_the_plan_is_not_overlooked(world):
    gateway = await opened(world)
    action = await refund(world, 50)
    plan = await gateway.erasure.plan("action", [action.id])
    undo = await gateway.undo(CLERK, action.id)
    report = await gateway.erasure.erase(plan)
    assert (report.erased, [one.id for one in report.left]) == ([action.id], [undo.id])
    assert (await world.approve(undo)).state == "completed"
    assert (await erase(world, action)).erased == [undo.id]


async def test_a_grant_goes_with_the_values_that_it_pins(world):
    gateway = await opened(world)
    source = await refund(world, 500)
    options = {"digest": source.digest, "uses": 5, "lasts": "1h", "vary": ["order_id"]}
    grant = await gateway.grant(FINANCE_1, source.id, **options)
    covered = await refund(world, 500, execute="manual")

    assert (await erase(world, source)).grants == [grant.id]

    assert world.sql("SELECT * FROM grants") == []
    assert "grant_revoked" in await world.story(source)
    assert (await refund(world, 500)).state == "pending"
    await refused(AuthorityLost, world.execute(covered))


async def test_budgets_add_up_and_then_forget(world):
    gateway = await opened(world, rules(more=budget(987654400, "deny")))
    action = await refund(world, 987654321, owner="QQ")
    await world.approve(action, wait=0)
    assert (await world.approve(action, FINANCE_2)).state == "completed"
    account = digest(encode(["daily", "QQ"])).encode()
    assert account in await everything(world)

    await erase(world, action)

    after = await everything(world)
    assert b"987654321" not in after and account not in after
    assert (await refund(world, 80, owner="QQ")).code == "policy_denied"
    world.clock.advance(hours=23)
    await gateway.retain()
    assert (await refund(world, 80, owner="QQ")).code == "policy_denied"
    world.clock.advance(hours=2)
    await gateway.retain()
    assert world.sql("SELECT * FROM ledgers") == []


async def test_only_the_tags_that_stop_a_write_are_kept(world):
    gateway = await opened(world)
    by_id, by_content = await record(world, "a", call_id="1"), await record(world, "b")
    await gateway.cancel(AGENT, (cancelled := await propose(world, "c")).id)
    await gateway.reject(FINANCE_1, (rejected := await propose(world, "d")).id)
    doubted = await record(world, "raises", call_id="2")
    await gateway.resolve(ADMIN, doubted.id, outcome="happened", note="seen")
    actions = [by_id, by_content, cancelled, rejected, doubted]
    terms = [(await stored(world, one)).terms for one in actions]

    async def left():
        everywhere = await everything(world)
        assert not any(one.locks[1].encode() in everywhere for one in terms)  # their scopes
        counts = [len(tags(world, one)) for one in actions]
        return counts, [one.fingerprint.encode() in everywhere for one in terms]

    await erase(world, *actions)
    assert await left() == ([1, 2, 0, 3, 2], [False, False, False, True, True])
    world.clock.advance(days=1)
    await gateway.sweep()
    await gateway.erasure.wipe()
    assert await left() == ([1, 2, 0, 2, 1], [False, False, False, True, False])
    await gateway.reopen(FINANCE_1, rejected.id)
    await gateway.erasure.wipe()
    assert await left() == ([1, 2, 0, 0, 1], [False] * 5)
    assert world.sql("SELECT id FROM actions WHERE due_at IS NOT NULL") == []


async def test_two_erased_actions_differ_in_nothing_that_their_values_decided(lone):
    await opened(lone)
    pair = [await record(lone, "a", call_id="1"), await record(lone, "bb", 99, call_id="2")]
    await erase(lone, *pair)
    one, other = [msgspec.to_builtins(await stored(lone, action)) for action in pair]
    for record_of in (one, other):
        record_of |= record_of.pop("terms")
    differing = {name for name in one if one[name] != other[name]}
    assert differing == {"id", "run_id", "digest", "idempotency_key"}


async def test_retention_is_off_by_default(world):
    gateway = await opened(world)
    action = await record(world, "x")
    world.clock.advance(days=3000)
    await gateway.retain()
    assert not await is_erased(world, action)


async def test_retention_counts_from_when_each_came_to_rest(world, monkeypatch):
    monkeypatch.setattr(sifting, "AT_ONCE", 2)
    gateway = await opened(world, 'audit.erase_after = "10m"\n' + CONFIG)
    old = [await record(world, f"QQ{n}") for n in range(5)]
    failed, unknown = await record(world, "refuses"), await record(world, "raises")
    late = await propose(world, "late")
    world.clock.advance(minutes=9)
    await world.approve(late)

    async def erased():
        await gateway.retain()
        return [await is_erased(world, one) for one in (*old, late, failed, unknown)]

    assert await erased() == [False] * 8
    world.clock.advance(minutes=1)
    gateway.erasure._wipe_after = 0
    assert await erased() == [True] * 5 + [False] * 3
    assert b"-QQ" not in await everything(world)
    world.clock.advance(minutes=20)  # the failed one could be retried until now
    assert await erased() == [True] * 6 + [False] * 2
    world.clock.advance(minutes=10)
    assert await erased() == [True] * 7 + [False]
    [*_, event] = (await gateway.events(ADMIN, late.run_id)).items
    assert (event.type, event.actor, event.data) == ("erased", None, {"reason": "retention"})


async def test_retention_runs_by_itself_and_two_nodes_erase_once(world):
    config = 'audit.erase_after = "20ms"\n' + CONFIG
    await opened(world, config)
    async with world.node(config), asyncio.timeout(30):
        action = await refund(world, 50)
        world.clock.advance(seconds=1)
        while not await is_erased(world, action):
            await asyncio.sleep(0.02)
    assert (await world.story(action)).count("erased") == 1


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
async def test_postgresql_takes_no_samples_of_content_for_its_planner(world):
    await opened(world)
    for mark in "ab":
        await record(world, mark)
    world.sql("ANALYZE actions")
    query = "SELECT attname FROM pg_stats WHERE schemaname = current_schema AND tablename = :table"
    sampled = {name for (name,) in world.sql(query, table="actions")}
    assert "tool" in sampled and not sampled & {"terms", "progress"}


async def test_copies_in_space_that_sqlite_no_longer_uses_are_gone_too(lone):
    """SQLite leaves one only now and then, as it moves rows. So this has it leave some for sure."""
    gateway = await opened(lone)
    action = await record(lone, "QQ", size=20_000)
    with closing(sqlite3.connect(sqlite_file(gateway.config), isolation_level=None)) as other:
        other.executescript(
            "PRAGMA secure_delete = OFF; CREATE TABLE old AS SELECT * FROM actions; DROP TABLE old"
        )
        await gateway.erasure.erase(await gateway.erasure.plan("action", [action.id]))
        await gateway.seal()
        assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0

    assert b"-QQ" in await everything(lone)
    await gateway.erasure.wipe()
    assert b"-QQ" not in await everything(lone)


async def test_a_reader_in_the_way_is_reported_and_the_wipe_stays_owed(lone, monkeypatch):
    monkeypatch.setattr(databases, "READERS_LEAVE_WITHIN", 0)
    gateway = await opened(lone, CONFIG + NOTED)
    action = await record(lone, "QQ")
    with closing(sqlite3.connect(sqlite_file(gateway.config))) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM actions").fetchall()
        await refused(Unavailable, erase(lone, action), "may still be in .* a reader")
        assert b"-QQ" in await everything(lone)
        assert (await lone.propose("note", {"text": "x"}, wait=10)).state == "executed"
    await gateway.retain()
    assert b"-QQ" not in await everything(lone)


async def test_a_backup_keeps_what_it_held_when_it_was_taken(lone, tmp_path_factory):
    gateway, folder = await opened(lone), tmp_path_factory.mktemp("backups")
    lone.shop.faults["write"] = Refused("no")
    action = await record(lone, "QQ")
    back_up(gateway.config, folder / "older")
    await erase(lone, action)
    back_up(gateway.config, folder / "newer")
    assert b"-QQ" not in (folder / "newer").read_bytes()

    async def restored(name):
        await lone._open.aclose()
        restoring.restore(gateway.config, folder / name, replace=True)
        await lone.restart()
        view = await lone.get(action, ADMIN)
        return view.state, view.summary

    assert await restored("older") == ("unknown", "summary-QQ")
    assert await restored("newer") == ("failed", "Its content was erased.")
