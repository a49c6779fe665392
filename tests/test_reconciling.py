"""What the gateway finds out by itself when a reply never comes."""

import asyncio

import pytest
from world import ADMIN, AGENT, FINANCE_1, World

from draftgate import Call, Mismatch, Refused, errors, tool
from draftgate.core.commands import Distrust
from draftgate.gateway.applying import apply

pytestmark = pytest.mark.both_databases

ALLOW = 'rules = [{name = "free", tools = ["pay"], decision = "allow"}]\n'
PAY = {"amount": 5}


class Target:
    """Each request meets the next fate: "drop" the reply, get "lost", be "refused", or "hang"."""

    def __init__(self, *fates, honours_keys=True):
        self.fates, self.honours_keys = list(fates), honours_keys
        self.requests, self.ledger, self.looks = [], [], 0
        self.shows, self.go_on, self.hangs = True, asyncio.Event(), asyncio.Event()

    def tool(self, verifies=True, **options):
        @tool(version="1", **options)
        async def pay(amount: int, call: Call):
            fate = self.fates.pop(0) if self.fates else None
            self.requests.append(key := call.idempotency_key)
            if fate == "refused":
                raise Refused("No.")
            if fate == "hang":
                self.hangs.set()
                await self.go_on.wait()
            if fate != "lost" and not (self.honours_keys and key in self.ledger):
                self.ledger.append(key)
            if fate in ("drop", "lost"):
                raise ConnectionError
            return "paid"

        async def find(call):
            self.looks += 1
            if isinstance(self.shows, Exception):
                raise self.shows
            return self.shows and call.idempotency_key in self.ledger

        if verifies:
            pay.verify(find)
        return pay


async def paid(world, target, config=ALLOW, **options):
    await world.restart(config, [target.tool(**options)])
    action = await world.propose("pay", PAY, wait=10 * (config == ALLOW))
    return await world.approve(action) if action.state == "pending" else action


async def after(world, action, seconds, node=None):
    """Let time pass a second at a time, as a sweeper would see it."""
    node = node or world.gateway
    for step in [1] * seconds if seconds < 100 else [seconds]:
        world.clock.advance(seconds=step)
        await node.sweep()
        await node.drain()
    return await node.get(ADMIN, action.id)


async def test_evidence_completes_a_write_whose_reply_was_dropped(world):
    action = await paid(world, target := Target("drop"), idempotent=True)
    assert (action.state, target.looks) == ("unknown", 0) and action.next_check_at
    done = await after(world, action, 1)
    assert (done.state, done.next_check_at, len(target.requests)) == ("completed", None, 1)
    assert (await world.story(action))[-3:] == ["unknown", "external_state_verified", "completed"]


async def test_not_there_fails_it_only_once_the_request_can_no_longer_land(world):
    action = await paid(world, target := Target("lost"), settles_within="20s")
    assert ((await after(world, action, 19)).state, target.looks) == ("unknown", 4)
    assert (await after(world, action, 1)).state == "failed"
    assert (await world.gateway.retry(AGENT, action.id, wait=10)).state == "completed"
    assert (target.requests, target.ledger) == ([action.idempotency_key] * 2, target.requests[:1])


async def test_a_look_that_began_too_early_fails_nothing(world):
    slow = Target("lost").tool(verifies=False, settles_within=10)
    slow.verify(lambda call: world.clock.advance(minutes=1))
    await world.restart(ALLOW, [slow])
    action = await world.propose("pay", PAY, wait=10)
    assert (await after(world, action, 1)).state == "unknown"


@pytest.mark.parametrize("shows", [True, OSError(), Mismatch("half of it")])
async def test_without_proof_it_stays_unknown_for_a_person(world, shows):
    target = Target("lost")
    target.shows = shows
    action = await paid(world, target, **({} if shows is True else {"settles_within": 2}))
    assert (await after(world, action, 10)).state == "unknown"
    target.shows = True
    left = await after(world, action, 24 * 3600 if not isinstance(shows, Mismatch) else 1)
    if isinstance(shows, OSError):  # the step works again
        assert left.state == "failed"
    else:
        assert (left.state, left.next_check_at, len(target.requests)) == ("unknown", None, 1)


@pytest.mark.parametrize("verifies", [True, False])
async def test_an_idempotent_tool_is_sent_again_with_its_key(world, verifies):
    target = Target("lost", "drop" if not verifies else "lost")
    action = await paid(world, target, idempotent=True, verifies=verifies)
    done = await after(world, action, 5)
    assert done.state == ("completed" if verifies else "executed")
    assert (target.requests, len(target.ledger)) == ([action.idempotency_key] * 3, 1)


async def test_it_is_sent_again_only_so_often(world):
    action = await paid(world, target := Target(*["lost"] * 9), idempotent=True, verifies=False)
    left = await after(world, action, 60)
    assert (left.state, left.next_check_at, len(target.requests)) == ("unknown", None, 4)


@pytest.mark.parametrize(("key_lasts", "later"), [("1d", 31 * 60), ("10m", 9 * 60)])
async def test_it_is_not_sent_again_past_its_approval_or_its_key(world, key_lasts, later):
    action = await paid(world, target := Target("lost"), idempotent=True, key_lasts=key_lasts)
    assert ((await after(world, action, later)).state, len(target.requests)) == ("unknown", 1)


@pytest.mark.parametrize("change", ["none", "role", "rule"])
async def test_people_and_policy_are_checked_before_it_is_sent_again(world, change):
    rule = "params.amount == 5 && now > timestamp('2030-01-01T12:00:00Z')"
    closing = f'rules = [{{name = "r", tools = ["pay"], when = "{rule}", decision = "deny"}}]'
    config = closing if change == "rule" else closing.replace("== 5", "== 6")
    action = await paid(world, target := Target("lost"), config, idempotent=True)
    if change == "role":
        await world.gateway.people.set_roles(FINANCE_1.name, [])
    expected = ("completed", 2) if change == "none" else ("unknown", 1)
    assert ((await after(world, action, 10)).state, len(target.requests)) == expected


async def test_a_refusal_of_the_repeat_says_nothing_of_the_first(world):
    action = await paid(world, target := Target("drop", "refused"), idempotent=True, verifies=False)
    left = await after(world, action, 30)
    assert (left.state, len(target.requests), len(target.ledger)) == ("unknown", 2, 1)


@pytest.mark.parametrize("shows_in", [3, 60])
async def test_a_write_that_returned_is_never_failed_or_sent_again(world, shows_in):
    target = Target()
    target.shows = False
    action = await paid(world, target, idempotent=True, settles_within=10)
    behind = await world.propose("pay", PAY)
    assert (action.state, behind.blocked_by) == ("executed", action.id)
    await world.gateway.cancel(AGENT, behind.id)
    waited = await after(world, action, shows_in)
    assert waited.code == (None if shows_in < 10 else "verification_failed")
    target.shows = True
    assert ((await after(world, action, 300)).state, len(target.requests)) == ("completed", 1)


async def test_a_write_that_overruns_is_completed_by_evidence_and_its_answer_is_kept(world):
    action = await paid(world, target := Target("hang"), timeout=0.05, settles_within=1)
    for _ in range(2):
        world.clock.advance(seconds=5)
        await world.gateway.sweep()
        await asyncio.gather(*world.gateway._workers._reconciler.checks.values())
        state = (await world.get(action)).state
        assert state == ("completed" if target.ledger else "unknown")
        target.ledger.append(action.idempotency_key)
    assert len(world.sql("SELECT * FROM locks")) == 1  # the tool may have more to do
    target.go_on.set()
    assert (await after(world, action, 1)).result == "paid"
    assert world.sql("SELECT * FROM locks") == []


async def test_a_node_that_is_only_paused_keeps_its_write_from_being_failed(world):
    target = Target("hang")
    await world.restart(ALLOW, tools := [target.tool(settles_within=1)])
    action = await world.propose("pay", PAY)
    await target.hangs.wait()
    async with world.node(ALLOW, tools) as other:
        for _ in range(3):
            assert (await after(world, action, 600, other)).state == "unknown"
        target.go_on.set()
        await world.gateway.drain()
    assert ((await world.get(action)).state, len(target.ledger)) == ("completed", 1)


async def test_for_a_day_an_identical_write_goes_to_a_person(world):
    action = await paid(world, target := Target("drop"))
    with pytest.raises(errors.ResultUnknown):
        await world.propose("pay", PAY)
    assert (await after(world, action, 1)).state == "completed"
    world.clock.advance(hours=23)
    repeat = await world.get(await world.propose("pay", PAY), ADMIN)
    assert (repeat.state, repeat.repeats, repeat.rules) == (
        "pending",
        action.id,
        ["likely duplicate"],
    )
    world.clock.advance(hours=1)
    assert (await world.propose("pay", PAY, wait=10)).state == "completed"
    assert len(target.ledger) == 2


@pytest.mark.parametrize(("fate", "state"), [("drop", "invalidated"), ("lost", "completed")])
async def test_a_write_queued_behind_it_runs_only_if_it_failed(world, fate, state):
    target = Target(fate)
    await world.restart(ALLOW, [target.tool(settles_within=2)])
    first, second = [await world.propose("pay", PAY, execute="manual") for _ in range(2)]
    await world.execute(first)
    await world.gateway.execute(AGENT, second.id, PAY, run_id=second.run_id)
    assert ((await after(world, second, 4)).state, len(target.ledger)) == (state, 1)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
async def test_restored_actions_hold_a_shared_scope_until_the_last_is_settled(world, order):
    input = world.shop.order()
    open_ = [await world.propose("refund", input | {"amount": 1000 + n}) for n in range(3)]
    await world.gateway.store.write(
        "default", lambda batch: [apply(batch, batch.actions.get(a.id), Distrust()) for a in open_]
    )
    behind = await world.propose("refund", input | {"amount": 100})
    for n in order:
        await world.gateway.drain()
        assert world.shop.writes == []
        await world.gateway.resolve(ADMIN, open_[n].id, outcome="did_not_happen", note="Not there.")
    assert (await world.get(behind, wait=10)).state == "completed"
    assert world.sql("SELECT * FROM locks") == []


async def test_a_failed_action_is_not_retried_once_its_doubted_twin_has_happened(world):
    failed = await paid(world, target := Target("refused", "drop"))
    assert (await after(world, await world.propose("pay", PAY, wait=10), 1)).state == "completed"
    with pytest.raises(errors.StateChanged):
        await world.gateway.retry(AGENT, failed.id, wait=10)
    assert len(target.ledger) == 1


async def test_resends_keep_to_the_tools_concurrency(world):
    target = Target(*["lost"] * 3, "hang")
    await world.restart(ALLOW, [target.tool(verifies=False, idempotent=True, concurrency=1)])
    actions = [await world.propose("pay", {"amount": n}, wait=10) for n in range(3)]
    world.clock.advance(seconds=1)
    await world.gateway.sweep()
    await asyncio.gather(*world.gateway._workers._reconciler.checks.values())
    states = sorted([(await world.get(action)).state for action in actions])
    target.go_on.set()
    assert states == ["executing", "unknown", "unknown"]
    assert [(await after(world, action, 20)).state for action in actions] == ["executed"] * 3


async def test_the_answer_of_a_paused_node_outweighs_a_refused_repeat(world):
    target = Target("hang", "refused")
    await world.restart(ALLOW, tools := [target.tool(idempotent=True)])
    action = await world.propose("pay", PAY)
    await target.hangs.wait()
    async with world.node(ALLOW, tools) as other:
        await after(world, action, 100, other)
        assert ((await after(world, action, 2, other)).state, len(target.requests)) == (
            "unknown",
            2,
        )
        target.go_on.set()
        await world.gateway.drain()
    done = await after(world, action, 10)
    assert (done.state, done.result, done.error) == ("completed", "paid", None)


async def test_a_late_exception_does_not_erase_a_mismatch(world):
    target = Target("hang")
    target.shows = Mismatch("twice as much")
    action = await paid(world, target, timeout=0.05, settles_within=1)
    world.clock.advance(seconds=1)
    await world.gateway.sweep()
    await asyncio.gather(*world.gateway._workers._reconciler.checks.values())
    target.ledger = target.shows = None  # so the write raises, and a look would find nothing
    target.go_on.set()
    left = await after(world, action, 10)
    assert (left.code, left.evidence) == ("verification_failed", "twice as much")


async def test_after_a_restore_nothing_fails_while_a_node_of_the_backup_may_run(world):
    await world.restart("", [Target().tool(settles_within=1)])
    orphaned, alone = [await world.propose("pay", {"amount": n}) for n in range(2)]

    def restore(batch):
        apply(batch, batch.actions.get(orphaned.id), Distrust(nodes=("node_elsewhere",)))
        apply(batch, batch.actions.get(alone.id), Distrust())

    await world.gateway.store.write("default", restore)
    assert [(await after(world, one, 5)).state for one in (orphaned, alone)] == [
        "unknown",
        "failed",
    ]
    lost = await world.get(alone)
    assert lost.code == "lost_in_restore" and "retry" not in lost.can
    with pytest.raises(errors.LostInRestore, match="Propose it again"):
        await world.gateway.retry(AGENT, alone.id)
    again = await world.propose("pay", {"amount": 1}, run_id=alone.run_id)
    assert again.state == "pending" and again.id != alone.id


async def test_nothing_is_written_once_the_sqlite_file_is_gone(tmp_path):
    async with World(tmp_path) as world:
        action = await world.refund()
        (tmp_path / ".draftgate/draftgate.db").unlink()
        for request in (world.approve(action), world.gateway.check_ready()):
            with pytest.raises(errors.Unavailable, match="removed"):
                await request
    assert world.shop.writes == []
