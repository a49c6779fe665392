"""An undo is an action of its own, which only a person can ask for."""

import asyncio

import pytest
from world import ADMIN, AGENT, CLERK, FINANCE_1, INTERN

from draftgate import Call, Change, Draft, Gateway, errors, tool
from draftgate.core.commands import Distrust
from draftgate.gateway.applying import apply


@pytest.fixture
async def seats(world):
    booked = {}

    @tool
    async def book(seat: str, guest: str, call: Call):
        booked[call.idempotency_key] = seat
        return {"booking": call.idempotency_key}

    @book.draft
    def draft_booking(seat: str, guest: str):
        return Draft(locals(), f"Book {seat}", [seat], changes=[Change(seat, None, guest)])

    @book.undo
    async def release(seat: str, call: Call):
        assert booked.pop(call.undoes.result["booking"]) == seat
        assert call.idempotency_key != call.undoes.idempotency_key

    @release.verify
    def is_released(call: Call):
        return call.undoes.idempotency_key not in booked

    world.seat_tools = [book, release, *world.shop.tools()]
    await world.restart("", world.seat_tools)
    return booked


async def booking(world):
    return await world.approve(await world.propose("book", {"seat": "4A", "guest": "G"}))


async def test_an_undo_has_its_own_preview_approval_and_verification(world, seats):
    assert (await world.gateway.preview(AGENT, "book", {"seat": "1", "guest": "G"})).undoable
    first, second = await booking(world), await booking(world)
    assert (first.undoable, first.effect, "undo" in first.can) == (True, "reversible", True)

    undo = await world.gateway.undo(CLERK, first.id, note="Wrong day.")
    assert (undo.state, undo.tool, undo.undoes) == ("pending", "book.undo", first.id)
    assert (undo.summary, undo.params, undo.scope) == ("Undo: Book 4A", first.params, ["4A"])
    assert undo.changes == [{"field": "4A", "before": "G", "after": None}]
    with pytest.raises(errors.SelfApproval):
        await world.approve(undo, CLERK)
    done = await world.approve(undo)
    assert (done.state, done.undoable, list(seats)) == (
        "completed",
        False,
        [second.idempotency_key],
    )
    assert (await world.get(first)).undo_id == undo.id
    assert (await world.gateway.undo(CLERK, second.id)).id != undo.id


async def test_whoever_asks_an_action_is_undone_once(world, seats):
    action = await booking(world)
    asked = await asyncio.gather(*(world.gateway.undo(by, action.id) for by in [CLERK, ADMIN] * 3))
    assert len({undo.id for undo in asked}) == 1
    await world.approve(asked[0])
    again = await world.gateway.undo(FINANCE_1, action.id)
    assert (again.id, again.replayed, seats) == (asked[0].id, True, {})


async def test_an_undo_that_never_ran_may_be_asked_for_again(world, seats):
    action = await booking(world)
    undo = await world.gateway.undo(CLERK, action.id)
    assert "undo" not in (await world.get(action, CLERK)).can
    await world.gateway.cancel(CLERK, undo.id)
    assert "undo" in (await world.get(action, CLERK)).can
    again = await world.gateway.undo(CLERK, action.id)
    world.clock.advance(hours=1)
    assert len({undo.id, again.id, (await world.gateway.undo(ADMIN, action.id)).id}) == 3


async def test_an_undo_that_a_restore_lost_is_offered_again_and_runs_once(world, seats):
    action = await booking(world)
    lost = await world.gateway.undo(CLERK, action.id)

    def restore(batch):
        apply(batch, batch.actions.get(lost.id), Distrust())

    await world.gateway.store.write("default", restore)
    assert "undo" not in (await world.get(action, CLERK)).can
    await world.gateway.resolve(ADMIN, lost.id, outcome="did_not_happen", note="Still booked.")
    assert "undo" in (await world.get(action, CLERK)).can
    done = await world.approve(await world.gateway.undo(CLERK, action.id))
    await world.gateway.store.write("default", restore)
    assert (await world.get(lost, CLERK)).code == "lost_in_restore"
    assert (await world.gateway.undo(CLERK, action.id)).id == done.id


async def test_what_cannot_be_undone_and_who_cannot_ask(world, seats):
    action, gateway = await booking(world), world.gateway
    undo = await gateway.undo(CLERK, action.id)
    mail = await world.approve(await world.propose("mail.send", {"to": "a"}))
    for by, id, refusal in [
        (AGENT, action.id, errors.Forbidden),
        (INTERN, action.id, errors.NotFound),
        (CLERK, mail.id, errors.DraftRefused),
        (CLERK, undo.id, errors.NotFinished),
    ]:
        with pytest.raises(refusal):
            await gateway.undo(by, id)
    for by in (AGENT, CLERK):
        with pytest.raises(errors.UnknownTool):
            await gateway.propose(by, "book.undo", undo.input, run_id="run")
    assert not [one for one in await gateway.tools(AGENT) if one.name in ("book.undo", "release")]
    assert len(seats) == 1


async def test_rules_name_an_undo_and_see_the_originals_parameters(world, seats):
    rule = '[[rules]]\nname = "r"\ntools = ["book.undo"]\ndecision = "allow"\n'
    rule += "when = \"params.seat == '4A'\""
    await world.restart(rule, world.seat_tools)
    undo = await world.gateway.undo(CLERK, (await booking(world)).id, wait=10)
    assert (undo.state, seats) == ("completed", {})


def test_an_undo_takes_only_its_tools_parameters(tmp_path):
    @tool
    def send(to: str): ...

    @send.undo
    def recall(message_id: str): ...

    (tmp_path / "draftgate.toml").touch()
    with pytest.raises(errors.ConfigError, match="its undo takes message_id"):
        Gateway(tmp_path / "draftgate.toml", tools=[send])
