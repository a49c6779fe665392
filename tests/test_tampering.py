"""Someone edits the database, without the gateway's key."""

import pytest
from controlled import budget, paid, refund, rules
from world import ADMIN, AGENT, FINANCE_1, INTERN

from draftgate import errors

pytestmark = pytest.mark.both_databases

MAIL = {"to": "customer@example.com"}


def edit(world, table, column, old, new):
    """Replace some bytes in every row that has them."""
    key = "id" if table == "actions" else "key"
    rows = [row for row in world.sql(f"SELECT {key}, {column} FROM {table}") if old in row[1]]
    assert rows
    for name, data in rows:
        world.sql(
            f"UPDATE {table} SET {column} = :data WHERE {key} = :name",
            data=data.replace(old, new),
            name=name,
        )


@pytest.mark.parametrize("new", [b"thief@example.com", b'"'])
async def test_edited_parameters_never_run(world, new):
    action = await world.propose("mail.send", MAIL, execute="manual")
    await world.approve(action)
    edit(world, "actions", "terms", b"customer@example.com", new)
    with pytest.raises(errors.RecordAltered):
        await world.execute(action)
    assert (await world.story(action))[-2:] == ["invalidated", "execute_refused"]
    assert (await world.get(action, FINANCE_1)).code == "record_altered"
    assert world.shop.writes == []


async def test_a_forged_state_or_vote_never_runs(world):
    skipped, forged = await world.refund(), await world.refund(250_000)
    await world.approve(forged, wait=0)
    edit(world, "actions", "progress", b"finance-1", b"finance-2")
    world.sql("UPDATE actions SET state = 'approved', due_at = 0 WHERE id = :id", id=skipped.id)
    await world.gateway.sweep()
    with pytest.raises(errors.RecordAltered):
        await world.approve(forged)
    assert (await world.get(skipped)).code == "record_altered"
    assert world.shop.writes == []


async def test_an_approval_cannot_be_moved_to_another_action(world):
    approved, other = [await world.refund(execute="manual") for _ in range(2)]
    await world.approve(approved)
    world.sql(
        "UPDATE actions SET (state, progress, mac) = "
        "(SELECT state, progress, mac FROM actions WHERE id = :source) WHERE id = :target",
        source=approved.id,
        target=other.id,
    )
    with pytest.raises(errors.RecordAltered):
        await world.execute(other)
    assert world.shop.writes == []


@pytest.mark.parametrize("state", ["approved", "failed", "expired"])
async def test_a_finished_action_cannot_be_wound_back_to_run_again(world, state):
    action = await world.refund(100, wait=10)
    world.sql("UPDATE actions SET state = :state, due_at = 0", state=state)
    await world.gateway.sweep()
    replay = await world.propose("refund", action.input, run_id=action.run_id, wait=10)
    assert (replay.id, replay.code) == (action.id, "record_altered")
    if replay.state == "unknown":
        await world.gateway.resolve(ADMIN, action.id, outcome="did_not_happen", note="none")
    with pytest.raises(errors.RecordAltered):
        await world.gateway.retry(AGENT, action.id)
    assert len(world.shop.writes) == 1


async def test_an_added_role_or_token_is_ignored(world):
    action = await world.refund()
    secret = await world.gateway.tokens.for_person("intern")
    edit(world, "tokens", "document", b"intern", b"finance-1")
    with pytest.raises(errors.Unauthenticated):
        await world.gateway.tokens.authenticate(secret)

    world.sql(
        "UPDATE principals SET (document, mac) = "
        "(SELECT document, mac FROM principals WHERE key = 'finance-1') WHERE key = 'intern'"
    )
    with pytest.raises(errors.Unauthenticated):
        await world.approve(action, INTERN)
    assert world.shop.writes == []


@pytest.mark.parametrize(
    "edit", ["requester = 'intern'", "fingerprint = 'x'", "expires_at = 1", "due_at = 0"]
)
async def test_the_columns_that_find_an_action_cannot_be_edited_either(world, edit):
    action = await world.refund()
    world.sql(f"UPDATE actions SET {edit}")
    with pytest.raises(errors.RecordAltered):
        await world.approve(action)
    assert "5000" not in repr(await world.gateway.actions(INTERN))


async def test_an_edited_grant_covers_nothing(world):
    await world.restart(rules("grants = true"))
    first = await refund(world, 500)
    await world.gateway.grant(
        FINANCE_1, first.id, digest=first.digest, uses=1, lasts="1h", vary=["order_id"]
    )
    edit(world, "grants", "document", b'"uses":1', b'"uses":9')
    assert (await refund(world, 500)).state == "pending"
    assert paid(world) == [500]


async def test_a_damaged_budget_is_spent_and_a_damaged_pause_holds(world):
    await world.restart(rules(more=budget(100, "deny")))
    await refund(world, 10)
    await world.gateway.pause(ADMIN, tool="mail.send")
    for table in ("ledgers", "pauses"):
        world.sql(f"UPDATE {table} SET mac = 'x'")
    assert (await refund(world, 10)).code == "policy_denied"
    assert (await refund(world, 10, owner="intern")).paused
    assert paid(world) == [10]
    assert await world.gateway.resume(ADMIN) == []
