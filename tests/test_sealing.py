"""Events become leaves of a signed tree, on any number of nodes."""

import asyncio
import json
import subprocess

import pytest
from world import AGENT, INTERN, RULES

from draftgate import Caller, Config, errors
from draftgate.audit import merkle
from draftgate.audit.checkpoints import PublicKey, open_checkpoint
from draftgate.audit.sealing import Sealer
from draftgate.audit.tree import Tree
from draftgate.canonical import digest
from draftgate.core.action import Event
from draftgate.identity.administration import Change
from draftgate.store import Store, entries
from draftgate.store.batch import ACTIVE

BY_HAND = 'audit.seal_every = "1d"\n' + RULES


class Log:
    """A tenant's log as it is stored, with its checkpoint opened."""

    def __init__(self, batch):
        self.head = batch.heads.get(ACTIVE)
        self.keys = [*map(PublicKey.parse, self.head.keys)]
        self.checkpoint = open_checkpoint(self.head.checkpoint, self.keys[-1:])
        rows = entries.between(batch.connection, batch.tenant, 0, self.head.size)
        self.leaves = [row.leaf() for row in rows]
        self.tree = Tree(batch.tiles.all().get)

    @property
    def is_whole(self):
        edge = merkle.Edge()
        for leaf in self.leaves:
            edge.append(merkle.leaf_hash(leaf))
        return (edge.size, edge.root) == self.checkpoint[1:]

    def extends(self, old):
        _, size, root = self.checkpoint
        proof = merkle.consistency_proof(self.tree.hash_of, old.size, size)
        return merkle.extends(root, size, old.root, old.size, proof)

    def of_type(self, type):
        return [one for one in map(json.loads, self.leaves) if one["type"] == type]


async def sealed(world, tenant="default"):
    await world.gateway.seal()
    return await world.gateway.store.search(tenant, Log)


async def record(gateway, count):
    await gateway.store.write("default", lambda batch: batch.record([Event("probe")] * count))


async def test_the_gateway_seals_by_itself_and_a_leaf_is_the_event(world):
    action = await world.approve(await world.refund())
    [(last,)] = world.sql("SELECT max(seq) FROM events")
    async with asyncio.timeout(30):
        while world.sql("SELECT size FROM heads") != [(last,)]:
            await asyncio.sleep(0.05)
    log = await world.gateway.store.search("default", Log)
    assert log.is_whole
    assert (
        log.leaves[-1]
        .decode()
        .startswith(
            f'{{"action_id":"{action.id}","actor":null,"at":"2030-01-01T12:00:00.000000Z","data":{{'
        )
    )
    assert (
        log.leaves[-1]
        .decode()
        .endswith(
            f'}},"run_id":"{action.run_id}","seq":{last},"tenant":"default","type":"completed"}}'
        )
    )


@pytest.mark.slow
async def test_proofs_come_from_the_tiles_of_a_log_that_grew_unevenly(world):
    earlier = []
    for count in (1, 230, 26, 1, 66_000, 300):
        await record(world.gateway, count)
        earlier.append((log := await sealed(world)).checkpoint)
    _, size, root = log.checkpoint
    assert log.is_whole and all(map(log.extends, earlier))
    for index in (0, 255, 256, 65_535, 65_536, size - 1):
        proof = merkle.inclusion_proof(log.tree.hash_of, index, size)
        assert merkle.includes(root, size, index, merkle.leaf_hash(log.leaves[index]), proof)


async def test_nodes_that_race_to_seal_and_rotate_never_disagree(world):
    seen = []

    async def work(node):
        for turn in range(10):
            await record(node, 7)
            await (node.seal() if turn % 4 else Sealer(node.store).rotate("default"))
            head = await node.store.read("default", lambda batch: batch.heads.get(ACTIVE))
            seen.append(head.checkpoint)

    async with world.node() as second, world.node() as third:
        await asyncio.gather(*map(work, (world.gateway, second, third)))
    log = await sealed(world)
    assert log.is_whole and len(log.of_type("probe")) == 210
    assert len(log.keys) == len(log.of_type("log_key_rotated")) + 1 == 10
    assert all(log.extends(open_checkpoint(note, log.keys)) for note in seen)


async def test_each_tenant_has_a_log_and_a_key_of_its_own(world):
    await world.gateway.people.add("clerk", tenant="other")
    ours, theirs = await sealed(world), await sealed(world, "other")
    assert (theirs.checkpoint.tenant, theirs.checkpoint.size) == ("other", 1)
    with pytest.raises(errors.Unproven):
        open_checkpoint(theirs.head.checkpoint, ours.keys)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET actor = 'admin' WHERE seq = :seq",
        "DELETE FROM events WHERE seq = :seq",
        "UPDATE events SET at = 9223372036854775807 WHERE seq = :seq",
    ],
)
async def test_an_event_that_is_changed_before_it_is_sealed_is_never_signed(world, statement):
    await world.restart(BY_HAND)
    seq = (await sealed(world)).checkpoint.size + 2
    await record(world.gateway, 3)
    world.sql(statement, seq=seq)
    log = await sealed(world)
    assert log.is_whole
    assert [one["seq"] for one in log.of_type("entry_damaged")] == [seq]
    assert len(log.of_type("probe")) == 2


async def test_the_numbers_of_removed_events_are_not_given_out_again(world):
    size = (await sealed(world)).checkpoint.size
    world.sql("DELETE FROM events WHERE seq = :size", size=size)
    await record(world.gateway, 1)
    log = await sealed(world)
    assert [one["seq"] for one in log.of_type("probe")] == [size + 1]
    assert not log.is_whole


async def test_a_change_of_policy_is_recorded_and_each_versions_text_is_kept(world):
    first = (await world.refund()).policy_version
    await world.restart()
    await world.gateway.reload(world.node(RULES.replace("100000", "200000")).config)
    second = (await world.refund()).policy_version
    adopted = [one["data"] for one in (await sealed(world)).of_type("policy_adopted")]
    refunds = [
        (one["previous"], one["policy_version"]) for one in adopted if one["tool"] == "refund"
    ]
    assert refunds == [(None, first), (first, second)]
    texts = await world.gateway.store.search("default", lambda batch: batch.policies.all())
    assert "params.amount > 100000" in texts[first]
    assert [digest(texts[one].encode()) for one in (first, second)] == [first, second]


async def test_a_refused_proposal_is_recorded_without_what_it_said(world):
    for tool, input in (("a-secret", {}), ("refund", {"a-secret": 1})):
        with pytest.raises(errors.Problem):
            await world.propose(tool, input, run_id="run")
    with pytest.raises(errors.Unauthenticated):
        await world.propose("refund", {}, by=Caller("nobody"))
    refused = (await sealed(world)).of_type("proposal_refused")
    assert [(one["actor"], one["run_id"], one["data"]) for one in refused] == [
        (AGENT.name, "run", {"code": "unknown_tool", "requester": "clerk", "tool": None}),
        (AGENT.name, "run", {"code": "invalid_input", "requester": "clerk", "tool": "refund"}),
    ]


async def test_a_refused_change_of_access_is_recorded(world):
    with pytest.raises(errors.Forbidden):
        await world.gateway.administration.change(INTERN, Change("intern", roles=("admin",)))
    assert [one["actor"] for one in (await sealed(world)).of_type("change_refused")] == ["intern"]


@pytest.mark.slow
async def test_the_command_line_seals_its_own_events_and_a_restore_begins_a_new_origin(
    database, tmp_path
):
    def run(*words):
        subprocess.run(["draftgate", *words], cwd=tmp_path, check=True, capture_output=True)

    async def log():
        store = Store(Config.load(tmp_path / "draftgate.toml"))
        try:
            return await store.search("default", Log)
        finally:
            await store.close()

    (tmp_path / "draftgate.toml").write_text("")
    run("user", "add", "clerk")
    kept = await log()
    run("db", "backup", "backup")
    run("user", "add", "intern")
    lost = await log()
    run("db", "restore", "backup", "--replace")
    run("user", "add", "auditor")
    new = await log()
    assert (kept.checkpoint.size, lost.checkpoint.size) == (1, 2)
    assert new.checkpoint.origin != lost.checkpoint.origin and new.of_type("log_restored")
    assert new.is_whole and new.extends(kept.checkpoint) and not new.extends(lost.checkpoint)
