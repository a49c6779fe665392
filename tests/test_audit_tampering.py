"""Whatever is done to a log of 100 events is detected, and the first bad event is named."""

import json
from datetime import UTC, datetime
from itertools import combinations

import pytest
from audited import (
    BY_HAND,
    editor,
    head,
    hundred_events,
    inspector,
    keys,
    quietly,
    record,
    run,
    saved,
    verify,
)
from authenticator import enrolled
from controlled import budget, refund, rules
from world import AGENT, AUDITOR, FINANCE_1, RULES

from draftgate.audit.exports import verify_export
from draftgate.audit.formats import Unreadable
from draftgate.audit.leaves import Leaf, may_follow, phase_of
from draftgate.audit.reports import Trust
from draftgate.audit.sealing import Sealer
from draftgate.core.transitions import TABLE
from draftgate.errors import RecordAltered, Unproven
from draftgate.gateway.pauses import Pauses
from draftgate.identity.links import Accounts
from draftgate.store import entries
from draftgate.store.entries import Entry

COLUMNS = ", ".join(Entry._fields)
INSERT = f"INSERT INTO events ({COLUMNS}) VALUES (:{', :'.join(Entry._fields)})"


def first(report):
    return [(fault.code, fault.seq) for fault in report.faults]


def other(value):
    if isinstance(value, dict):
        return value | {"x": 1}
    return value + {int: 1000, str: "x", bytes: b"x"}[type(value)] if value is not None else "x"


def changes(items, forged):
    """Each deletion, swap with a neighbour and insertion, with the place where it first shows."""
    for at in range(len(items)):
        yield at + 1, [*items[:at], *items[at + 1 :]]
        yield at + 2, [*items[: at + 1], *items[at:]]
        yield at + 1, [*items[:at], forged, *items[at:]]
    for at in range(len(items) - 1):
        yield at + 1, [*items[:at], items[at + 1], items[at], *items[at + 2 :]]
    yield len(items) + 1, [*items, forged]


@pytest.fixture
async def log(world):
    await hundred_events(world)
    with editor(world) as sql, inspector(world) as inspect:
        rows = [*map(Entry._make, sql(f"SELECT {COLUMNS} FROM events ORDER BY seq"))]
        stored = {*rows}

        def after(wanted):
            """The faults, once these are the rows."""
            for row in stored - {*wanted}:
                sql("DELETE FROM events WHERE tenant = :tenant AND seq = :seq", row._asdict())
            if new := [row._asdict() for row in {*wanted} - stored]:
                sql(INSERT, new)
            stored.clear()
            stored.update(wanted)
            return first(inspect())

        assert after(rows) == []
        yield rows, after


async def test_each_column_of_each_row_is_covered(world, log):
    rows, after = log
    for at, row in enumerate(rows):
        for column, value in row._asdict().items():
            changed = row._replace(**{column: other(value)})
            faults = after([*rows[:at], changed, *rows[at + 1 :]])
            assert faults == [("bad_event", row.seq)], column
    assert after(rows) == []


async def test_rows_that_are_removed_swapped_or_slipped_in(world, log):
    rows, after = log
    for at in range(100):
        assert after([*rows[:at], *rows[at + 1 :]]) == [("bad_event", at + 1)]
    for seq, changed in changes(rows, rows[0]._replace(type="approved")):
        renumbered = [row._replace(seq=place) for place, row in enumerate(changed, 1)]
        assert after(renumbered) == [("bad_event", seq)]
    assert after([rows[0]._replace(seq=0), *rows]) == [("bad_event", 1)]


async def test_a_true_mac_does_not_hide_a_change(world, log):
    rows, after = log
    for at, row in enumerate(rows):
        changed = row._replace(actor="admin-2")
        changed = changed._replace(mac=entries.mac_of(world.gateway.store.key, changed.leaf()))
        assert after([*rows[:at], changed, *rows[at + 1 :]]) == [("bad_event", row.seq)]


@pytest.mark.slow
async def test_every_change_to_an_export(world, database):
    await hundred_events(world)
    opening, *lines, closing = (await run(world, "audit", "export")).stdout_bytes.splitlines()
    trust = Trust(await keys(world))

    def faults(lines, opening=opening, closing=closing):
        return first(verify_export([opening, *lines, closing], trust, quietly))

    def line_of(members):
        return json.dumps(members, separators=(",", ":")).encode()

    assert len(lines) == 100 and faults(lines) == []
    for at, line in enumerate(lines):
        event, proof = (whole := json.loads(line)).values()
        assert line_of(whole) == line
        forgeries = [whole | {"event": event | {name: other(event[name])}} for name in event]
        forgeries += [whole | {"proof": [*proof[1:], "A" * 43 + "="]}, whole | {"note": "x"}]
        for forged in [*map(line_of, forgeries), line[:-1], b'{"event":{},' + line[1:]]:
            assert faults([*lines[:at], forged, *lines[at + 1 :]]) == [("bad_event", at + 1)]
    for seq, changed in changes(lines, lines[0].replace(b'"type":"', b'"type":"x')):
        assert faults(changed) == [("bad_event", seq)]
    for one, another in combinations(range(0, 100, 1 if database == "sqlite" else 9), 2):
        swapped = [*lines]
        swapped[one], swapped[another] = lines[another], lines[one]
        assert faults(swapped) == [("bad_event", one + 1)]

    for ending in ([], [closing[:-1]]):
        with pytest.raises(Unreadable, match="stops after event 100 of 100"):
            verify_export([opening, *lines, *ending], trust, quietly)
    shorter = opening.replace(b"\\n100\\n", b"\\n99\\n")
    assert faults(lines[:99], shorter) == [("bad_checkpoint", None)]
    as_filtered = opening.replace(b'"filter":{}', b'"filter":{"run":"run-1"}')
    assert faults(lines[:99], as_filtered) == [("bad_export", None)]


def snapshot(sql, *tables):
    """Returns what puts them back as they are now."""
    rows = {table: sql(f"SELECT * FROM {table}").mappings().all() for table in tables}

    def put_back():
        for table, old in rows.items():
            sql(f"DELETE FROM {table}")
            sql(f"INSERT INTO {table} VALUES (:{', :'.join(old[0])})", [*map(dict, old)])

    return put_back


async def test_truncation_and_a_fork_show_only_against_a_kept_checkpoint(world):
    await hundred_events(world)
    key = await saved(world, "key", "audit", "key")
    kept = await saved(world, "early", "audit", "checkpoint")
    with editor(world) as sql:
        put_back = snapshot(sql, "events", "heads", "tiles")
        await record(world, 10)
        kept.write_text(kept.read_text() + (await head(world)).checkpoint)
        assert await verify(world, "--checkpoint", kept) == (0, [])
        put_back()

    for count, fault in ((0, "truncated"), (20, "forked")):
        await record(world, count, "other")
        export = await saved(world, "export", "audit", "export")
        for source in ((), (export, "--key", key)):
            assert await verify(world, *source) == (0, [])
            assert await verify(world, *source, "--checkpoint", kept) == (1, [(fault, 101)])


async def test_a_log_that_is_gone_or_made_anew_fails_against_what_was_kept(world):
    await world.restart(BY_HAND + RULES)
    kept = await saved(world, "kept", "audit", "checkpoint")
    key = await saved(world, "key", "audit", "key")
    for table in ("events", "heads", "tiles"):
        world.sql(f"DELETE FROM {table}")
    assert await verify(world, "--checkpoint", kept) == (1, [("truncated", 1)])
    await record(world, 50)
    await world.gateway.seal()
    assert await verify(world) == (0, [])
    assert await verify(world, "--key", key) == (1, [("bad_checkpoint", None)])
    assert await verify(world, "--checkpoint", kept) == (1, [("forked", 1)])


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE heads SET mac = 'x'", "bad_head"),
        ("UPDATE heads SET size = size + 5", "bad_head"),
        ("DELETE FROM heads", "bad_head"),
        ("DELETE FROM tiles", "bad_hashes"),
        ("UPDATE tiles SET hashes = :hashes", "bad_hashes"),
        ("DELETE FROM policies", "bad_policy"),
        ("DELETE FROM actions", "bad_action"),
        ("UPDATE actions SET requester = 'intern'", "bad_action"),
    ],
)
async def test_what_is_stored_beside_the_events_is_checked(world, statement, fault):
    await world.restart(BY_HAND + RULES)
    await world.approve(await world.refund())
    await world.gateway.seal()
    [(hashes,)] = world.sql("SELECT hashes FROM tiles")
    world.sql(statement, hashes=bytes(32) + hashes[32:])
    assert await verify(world) == (1, [(fault, None)])


@pytest.mark.parametrize("then", ["runs", "loses a vote"])
async def test_an_older_row_of_an_action_is_detected_though_its_mac_is_true(world, then):
    await world.restart(BY_HAND + RULES)
    await world.approve(action := await world.refund(execute="manual"), wait=0)
    with editor(world) as sql:
        put_back = snapshot(sql, "actions")
        await record(world, entries.PAGE)  # so that its story spans pages
        await (
            world.execute(action)
            if then == "runs"
            else world.gateway.withdraw(FINANCE_1, action.id)
        )
        await record(world, 1)
        await world.gateway.seal()
        assert await verify(world) == (0, [])
        put_back()
    done = await run(world, "audit", "verify")
    assert done.exit_code == 1 and f"The stored action {action.id}" in done.stdout


@pytest.mark.parametrize("between", [0, entries.PAGE])
async def test_an_older_row_is_still_detected_once_the_gateway_has_acted_on_it(world, between):
    await world.restart(BY_HAND + RULES)
    action = await world.refund()
    with editor(world) as sql:
        put_back = snapshot(sql, "actions")
        await world.gateway.reject(FINANCE_1, action.id)
        await record(world, between)
        size = (await head(world)).size
        put_back()
    assert (await world.approve(action)).state == "completed"
    with pytest.raises(RecordAltered):
        await world.gateway.receipt(AUDITOR, action.id)
    assert await verify(world) == (1, [("put_back", size + 1)])
    incident = (await run(world, "audit", "verify")).stdout.split()[-1].rstrip(".")
    assert await verify(world, "--accept", incident) == (0, [])


def test_no_ending_that_the_table_allows_is_taken_for_an_older_row():
    for (state, _), (_, targets) in TABLE.items():
        for target in targets - {state, "pending", "approved", "executing"}:
            assert may_follow(phase_of(state), Leaf(None, None, "", {}, None, 1, "", target))


async def test_access_that_was_taken_away_and_put_back_is_detected(world):
    await world.restart(BY_HAND + RULES.replace('"review"', '"review"\ngrants = true', 1))
    gateway, action = world.gateway, await world.refund(execute="manual")
    await gateway.tokens.for_person("intern")
    [token] = await gateway.tokens.all()
    await enrolled(world, AUDITOR)
    [passkey] = await gateway.passkeys.all("auditor")
    await gateway.grant(FINANCE_1, action.id, digest=action.digest, uses=3, lasts="1h")
    with editor(world) as sql, inspector(world) as inspect:
        put_back = snapshot(sql, "principals", "tokens", "grants", "keyrings")
        await gateway.withdraw(FINANCE_1, action.id)  # and its grant falls
        await gateway.people.set_roles("finance-1", [])
        await gateway.people.disable("finance-2")
        await gateway.tokens.revoke(token.id)
        await gateway.passkeys.remove("auditor", passkey.id)
        assert first(inspect()) == []
        put_back()
        assert first(inspect()) == [("bad_access", None)] * 5


async def test_an_older_pause_link_budget_or_count_of_uses_is_detected(world):
    await world.restart(BY_HAND + rules("grants = true", more=budget(10_000)))
    gateway, source = world.gateway, await refund(world, 500)
    wanted = {"digest": source.digest, "uses": 3, "lasts": "1h", "vary": ["order_id"]}
    await gateway.grant(FINANCE_1, source.id, **wanted)
    await gateway.drain()
    await Pauses(gateway.store).pause(tool="mail.send")
    await Accounts(gateway.store).set("finance-1", "https://id.example", "old")
    with editor(world) as sql, inspector(world) as inspect:
        put_back = snapshot(sql, "pauses", "links", "grants", "ledgers")
        assert (await refund(world, 500)).grant_id
        await gateway.cancel(AGENT, (await refund(world, 5000)).id)
        await Pauses(gateway.store).pause()
        await Accounts(gateway.store).set("finance-1", "https://id.example", None)
        assert first(inspect()) == []
        put_back()
        assert first(inspect()) == [("bad_access", None)] * 3 + [("bad_budget", None)]


@pytest.mark.parametrize(
    "change", ["DELETE FROM events", "UPDATE events SET run_id = 'other', type = 'other'"]
)
async def test_an_event_cannot_be_hidden_from_a_filter(world, change):
    await world.restart(BY_HAND + RULES)
    action = await world.refund()
    await world.gateway.seal()
    world.sql("UPDATE actions SET tool = 'other'")
    assert action.digest in (await run(world, "audit", "export", "--tool", "refund")).stdout
    world.sql(f"{change} WHERE type = 'previewed'")
    for words in (("--run", action.run_id), ("--format", "csv")):
        with pytest.raises(Unproven):
            await run(world, "audit", "export", *words)


async def test_an_action_whose_events_were_cut_off_is_detected(world):
    await world.restart(BY_HAND + RULES)
    size = (await head(world)).size
    await world.refund()
    world.sql("DELETE FROM events WHERE seq > :size", size=size)
    assert await verify(world) == (1, [("bad_action", None)])


@pytest.mark.parametrize("change", ["seq = 2.5", "seq = 'x'", "at = 'x'", "type = x'00'"])
async def test_a_value_of_another_type_in_sqlite_is_named(lone, change):
    await lone.restart(BY_HAND + RULES)
    await lone.gateway.seal()
    await lone.__aexit__()
    lone.sql(f"UPDATE events SET {change} WHERE seq = 3")
    assert await verify(lone) == (1, [("bad_event", 3)])
    with pytest.raises(Unproven):
        await run(lone, "audit", "export")


@pytest.mark.parametrize(
    "change",
    [
        "requester = x'00'",
        "approvers = x'00'",
        "expires_at = 'x'",
        "expires_at = 9e18",
        "progress = 1",
    ],
)
async def test_an_action_with_a_value_of_another_type_is_named(lone, change):
    await lone.refund()
    await lone.__aexit__()
    lone.sql(f"UPDATE actions SET {change}")
    code, [(fault, _)] = await verify(lone)
    assert (code, fault) == (1, "bad_action")


async def test_what_is_not_sealed_is_checked_too(world):
    await world.restart(BY_HAND + RULES)
    size = (await head(world)).size
    await record(world, 3)
    assert await verify(world) == (0, [])
    world.sql("UPDATE events SET actor = 'admin' WHERE seq = :seq", seq=size + 2)
    assert await verify(world) == (1, [("bad_event", size + 2)])

    await world.gateway.seal()
    assert await verify(world) == (1, [("entry_damaged", size + 2)])
    incident = (await run(world, "audit", "verify")).stdout.split()[-1].rstrip(".")
    assert await verify(world, "--accept", incident) == (0, [])
    await record(world, 2)
    world.sql("DELETE FROM events WHERE seq = :seq", seq=size + 4)
    await world.gateway.seal()
    assert await verify(world, "--accept", incident) == (1, [("entry_damaged", size + 2)])


async def test_sealing_that_has_stopped_has_an_exit_code_of_its_own(world):
    await world.restart(BY_HAND + RULES)
    size = (await head(world)).size
    world.clock.now = datetime(2020, 1, 1, tzinfo=UTC)
    await record(world, 1)
    assert await verify(world) == (3, [("sealing_stopped", size + 1)])
    await run(world, "audit", "checkpoint")
    assert await verify(world) == (0, [])


@pytest.mark.parametrize("tile", ["0/0", "0/1", "0/2", "1/0"])
async def test_damaged_hashes_fail_an_export_until_they_are_repaired(world, tile):
    await world.restart(BY_HAND + RULES)
    action = await world.approve(await world.refund())
    await record(world, 600)
    await world.gateway.seal()
    [(hashes,)] = world.sql("SELECT hashes FROM tiles WHERE key = :tile", tile=tile)
    damaged = hashes[:-1] + bytes([hashes[-1] ^ 1])
    world.sql("UPDATE tiles SET hashes = :damaged WHERE key = :tile", tile=tile, damaged=damaged)
    with pytest.raises(Unproven, match="stored hashes"):
        await run(world, "audit", "export")

    for said in ("are repaired", "were not damaged"):
        assert said in (await run(world, "audit", "repair")).output
    assert await verify(world) == (0, [])
    export, key = await saved(world, "log", "audit", "export"), str((await keys(world))[0])
    assert await verify(world, export, "--key", key) == (0, [])
    assert await world.gateway.receipt(AUDITOR, action.id)


async def test_hashes_are_never_repaired_to_fit_a_changed_event(world):
    await world.gateway.seal()
    before = world.sql("SELECT hashes FROM tiles")
    world.sql("UPDATE events SET actor = 'intern' WHERE seq = 2")
    with pytest.raises(Unproven, match="nothing was repaired"):
        await Sealer(world.gateway.store).repair("default")
    assert world.sql("SELECT hashes FROM tiles") == before


async def test_repair_does_not_seal_a_log_that_has_lost_its_head(world):
    await hundred_events(world)
    world.sql("DELETE FROM events WHERE seq > 95")
    world.sql("DELETE FROM heads")
    with pytest.raises(Unproven, match="head is damaged"):
        await run(world, "audit", "repair")
    assert await verify(world) == (1, [("bad_head", None)])


@pytest.mark.parametrize("command", ["user list", "audit checkpoint", "audit rotate"])
async def test_a_new_head_does_not_hide_that_the_old_one_was_lost(world, command):
    await hundred_events(world)
    world.sql("DELETE FROM events WHERE seq > 95")
    world.sql("DELETE FROM heads")
    await run(world, *command.split())
    assert await verify(world) == (1, [("entry_damaged", 96)])


async def test_a_file_of_a_later_release_is_not_called_false(world):
    action, key = await world.refund(), str((await keys(world))[0])
    export = await saved(world, "log", "audit", "export")
    receipt = await saved(world, "receipt", "receipt", "create", action.id)
    for file, group in ((export, "audit"), (receipt, "receipt")):
        file.write_text(file.read_text().replace('@v1"', '@v2","new":1', 1))
        done = await run(world, group, "verify", file, "--key", key)
        assert done.exit_code == 2 and "@v2, of a later release" in done.output
