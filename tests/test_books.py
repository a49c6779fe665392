"""Asking the target again about completed actions."""

import asyncio
from datetime import timedelta

import pytest
from bank import ALLOW, run
from controlled import refund
from erasable import CONFIG, erase, everything, marked, opened
from undoable import tools
from vetted import everything_stored
from world import ADMIN, CLERK

from draftgate import Mismatch
from draftgate.gateway.books import Books
from draftgate.store import sifting

PACK = """
from draftgate.packing import Pack

pack = Pack()

@pack.tool("pay").verify
async def verify(call, upstream):
    return (await upstream.read("balance")).text != "0"
"""


async def reconcile(world, since=timedelta(days=30), tool=None, served=None, **more):
    """By action id, how each stands, and why if it is unchecked."""
    other, found = world.node(more.get("config", CONFIG), served or marked(world.shop)), []
    async with other.inspected() as catalog:
        books = Books(world.gateway.store, catalog, other.config.limits, more.get("at_once", 4))
        counts = await books.reconcile("default", world.clock.now - since, tool, found.append)
    assert counts.total() == len(found)
    return {one.id: one.code or one.standing for one in found}


def lose(world, action):
    world.shop.writes = [call for call in world.shop.writes if call.action_id != action.id]


async def test_it_tells_the_missing_from_the_undone_and_the_erased(world, monkeypatch):
    monkeypatch.setattr(sifting, "AT_ONCE", 2)
    gateway = await opened(world)
    shown, missing, undone, erased, asked = [await refund(world, 50) for _ in range(5)]
    undo = await world.approve(await gateway.undo(CLERK, undone.id))
    await gateway.undo(CLERK, asked.id)
    await refund(world, 500)
    await erase(world, erased)
    for action in (missing, undone, erased, asked):
        lose(world, action)
    before, writes = everything_stored(world), len(world.shop.writes)

    assert await reconcile(world) == {
        shown.id: "shown",
        missing.id: "missing",
        undone.id: "undone",
        erased.id: "erased",
        asked.id: "missing",
        undo.id: "shown",
    }

    after = everything_stored(world)
    assert {table for table in before if before[table] != after[table]} - {"settings"} == {"events"}
    assert len(world.shop.writes) == writes
    [*_, event] = (await gateway.events(ADMIN, missing.run_id)).items
    assert (event.type, event.data) == ("reconciled", {"outcome": "missing"})
    assert "reconciled" not in await world.story(shown)
    [(total,)] = world.sql("SELECT data FROM events WHERE type = 'books_reconciled'")
    assert '"erased":1,"missing":2,"shown":2' in total


async def test_what_cannot_be_asked_is_never_called_missing(world, caplog):
    await opened(world)
    action = await refund(world, 50)
    lose(world, action)

    assert await reconcile(world, served=world.shop.tools("2")) == {action.id: "tool_changed"}
    world.shop.faults["verify"] = OSError("raised-QQ")
    assert await reconcile(world) == {action.id: "verify_raised"}
    world.shop.faults["verify"] = Mismatch({"found": "other-QQ"})
    assert await reconcile(world) == {action.id: "different"}
    assert b"-QQ" not in await everything(world) and "-QQ" not in caplog.text
    world.sql("UPDATE actions SET mac = 'x'")
    assert await reconcile(world) == {action.id: "record_altered"}


async def test_an_undo_that_overtakes_the_check_or_may_have_run(world):
    gateway = await opened(world)
    action = await refund(world, 50)
    undo, gate = await gateway.undo(CLERK, action.id), world.shop.hold("verify")
    checking = asyncio.create_task(reconcile(world, tool="refund"))
    await gate.reached.wait()
    await world.approve(undo)
    lose(world, action)
    gate.opened.set()
    assert await checking == {action.id: "undone"}

    doubtful = await refund(world, 50)
    world.shop.faults["reply"] = OSError()
    await world.approve(await gateway.undo(CLERK, doubtful.id))
    lose(world, doubtful)
    assert (await reconcile(world))[doubtful.id] == "undo_in_doubt"


async def test_since_goes_by_when_it_was_completed(world):
    await opened(world)
    old, slow = await refund(world, 50), await refund(world, 500)
    await erase(world, await refund(world, 50))
    world.clock.advance(minutes=20)
    await world.approve(slow)
    assert await reconcile(world, timedelta(minutes=10)) == {slow.id: "shown"}
    assert old.id in await reconcile(world, timedelta(minutes=20))
    assert await reconcile(world, tool="record") == {}


@pytest.mark.slow
async def test_an_upstreams_pack_asks_again(lone, bank):
    (lone.folder / "paying_pack.py").write_text(PACK)
    config = bank.config('trust_annotations = true\npack = "paying_pack"') + ALLOW
    await lone.restart(config)
    action = await run(lone, "pay", {"amount": 5})
    assert action.state == "completed"

    assert await reconcile(lone, config=config) == {action.id: "shown"}
    (bank.folder / "ledger").unlink()
    assert await reconcile(lone, config=config) == {action.id: "missing"}
    assert bank.ledger == []
    down = config.replace(bank.command[0], "no-such-program")
    assert await reconcile(lone, config=down) == {action.id: "upstream_down"}


async def test_no_more_steps_run_together_than_it_was_told(lone):
    await opened(lone)
    for _ in range(7):
        await refund(lone, 50)
    gates = [lone.shop.hold("verify") for _ in range(4)]
    checking = asyncio.create_task(reconcile(lone, served=tools(lone.shop), at_once=3))
    await gates[2].reached.wait()
    await lone.gateway.drain()
    assert not gates[3].reached.is_set()
    gates[0].opened.set()
    await gates[3].reached.wait()
    lone.shop.let_go()
    assert len(await checking) == 7
