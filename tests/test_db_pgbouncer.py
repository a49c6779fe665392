"""Two nodes behind a real PgBouncer, which lends a server for one transaction at a time."""

import asyncio

import pytest
from sqlalchemy import make_url
from test_db_backups import cli, history, in_a_folder_with_a_config  # noqa: F401
from test_db_commits import Probe, Relay
from world import AGENT, FINANCE_1, FINANCE_2, World

from support.pgbouncer import find_pgbouncer, pgbouncer


@pytest.fixture
def pooled(postgres, monkeypatch):
    if (program := find_pgbouncer()) is None:
        pytest.skip("PgBouncer was left out: pgbouncer was not found")
    with pgbouncer(program, postgres.new_database()) as url:
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
        yield url


async def test_two_nodes_race_and_write_once(pooled, tmp_path):
    async with World(tmp_path) as world, world.node() as other:
        nodes, orders = [world.gateway, other], [world.shop.order() for _ in range(30)]
        proposals = (
            node.propose(AGENT, "refund", order, run_id="run") for order in orders for node in nodes
        )
        actions = {action.id: action for action in await asyncio.gather(*proposals)}
        waits = asyncio.gather(*(other.get(AGENT, key, wait=30) for key in actions))
        votes = (
            node.approve(voter, action.id, digest=action.digest)
            for action in actions.values()
            for node, voter in zip(nodes, [FINANCE_1, FINANCE_2], strict=True)
        )
        await asyncio.gather(*votes, return_exceptions=True)
        assert [action.state for action in await waits] == ["completed"] * len(orders)
        assert sorted(write.action_id for write in world.shop.writes) == sorted(actions)
        before = history(world)
        assert [event.seq for event in before["events"]] == [*range(1, len(before["events"]) + 1)]

    cli("db", "backup", "backup")
    cli("db", "restore", "backup", "--replace")
    assert history(world) == before


async def test_a_lost_commit_is_found_out_through_the_pool(pooled, tmp_path, monkeypatch):
    url = make_url(pooled)
    relay = Relay(url.port)
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", str(url.set(port=await relay.listen())))
    async with World(tmp_path) as world:
        probe, relay.cuts = Probe(world.gateway.store), ["before", None, "after"]
        assert (await probe.write(), await probe.kept(), probe.announced) == (2, 1, 1)
    await relay.close()
