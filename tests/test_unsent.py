"""An intent that was committed without its node's knowing is never called `unknown`."""

import asyncio

import pytest
from sqlalchemy.exc import OperationalError
from world import FINANCE_1

from draftgate import errors, tool
from draftgate.store import transactions
from draftgate.store.batch import Batch
from draftgate.store.wires import settle


@pytest.fixture
async def sending(world):
    """An action whose vote also commits its intent, and what its tool has sent."""
    sent = []

    @tool
    def send(to: str) -> None:
        sent.append(to)

    await world.restart("", [send])
    return await world.propose("send", {"to": "sales"}), sent


async def approve_in_doubt(world, action, monkeypatch, is_committed):
    save, send, votes = Batch.save, transactions.send, []

    def saving(batch, *change):
        votes.append(change)
        return save(batch, *change)

    def losing(connection, sql, *arguments):
        if sql != "COMMIT" or not votes:
            return send(connection, sql, *arguments)
        votes.clear()
        if is_committed:
            send(connection, sql)
            settle(connection)
        connection.invalidate()
        raise OperationalError("", None, OSError("the connection was lost"))

    with monkeypatch.context() as patched, pytest.raises(errors.Unavailable):
        patched.setattr("draftgate.store.database.FIND_OUT_WITHIN", 0)
        patched.setattr(Batch, "save", saving)
        patched.setattr(transactions, "send", losing)
        await world.approve(action)


@pytest.mark.parametrize("is_reaped_first", [False, True])
async def test_it_fails_and_can_be_retried(world, sending, monkeypatch, is_reaped_first):
    action, sent = sending
    await approve_in_doubt(world, action, monkeypatch, is_committed=True)
    world.clock.advance(minutes=1)
    if is_reaped_first:
        async with world.node("", []) as peer:
            await peer.sweep()
        assert (await world.get(action)).state == "unknown"
    await world.gateway.sweep()
    assert ((await world.get(action)).state, sent) == ("failed", [])
    done = await world.gateway.retry(FINANCE_1, action.id, wait=10)
    assert (done.state, sent) == ("executed", ["sales"])


async def test_one_that_was_rolled_back_fails_no_later_attempt(world, sending, monkeypatch):
    action, sent = sending
    await approve_in_doubt(world, action, monkeypatch, is_committed=False)
    await asyncio.gather(world.gateway.sweep(), world.approve(action))
    assert ((await world.get(action)).state, sent) == ("executed", ["sales"])
