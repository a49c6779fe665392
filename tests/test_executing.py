"""One attempt, its outcome, and what people can do when that is in doubt."""

import asyncio
import threading

import pytest
from world import ADMIN, AGENT, CLERK, FINANCE_1, RULES

from draftgate import Call, Refused, errors, tool

pytestmark = pytest.mark.both_databases

MAIL = {"to": "customer@example.com"}


class Untrue(Exception):
    def __len__(self):
        return 0


async def lost(world, **options):
    """A mail that was sent, and whose reply never came."""
    world.shop.faults["reply"] = ConnectionResetError("password=hunter2")
    action = await world.approve(await world.propose("mail.send", MAIL, **options))
    del world.shop.faults["reply"]
    return action


async def resolve(world, action, outcome, by=FINANCE_1):
    return await world.gateway.resolve(by, action.id, outcome=outcome, note="checked the outbox")


async def test_a_rule_that_allows_is_recorded_before_the_write(world):
    writing = world.shop.hold("write")
    action = await world.refund(100)
    await writing.reached.wait()
    events = (await world.gateway.events(AGENT, action.run_id)).items
    assert [event.type for event in events] == ["previewed", "policy_allowed", "write_requested"]
    assert events[1].data["rules"] == ["small refunds"]
    writing.opened.set()
    assert (await world.get(action, wait=10)).state == "completed"


async def test_it_is_executing_until_it_is_verified(world):
    verifying = world.shop.hold("verify")
    action = await world.refund(100)
    await verifying.reached.wait()
    world.clock.advance(hours=1)
    await world.gateway.sweep()
    assert (await world.get(action)).state == "executing"
    verifying.opened.set()
    assert (await world.get(action, wait=10)).evidence == {"refund_id": 1}


async def test_it_runs_even_if_the_caller_goes_away(world):
    action = await world.refund()
    writing = world.shop.hold("write")
    approving = asyncio.create_task(world.approve(action))
    await asyncio.sleep(0)
    approving.cancel()
    await writing.reached.wait()
    writing.opened.set()
    assert (await world.get(action, wait=10)).state == "completed"


@pytest.mark.parametrize(
    "fault", [OSError(), Untrue(), TimeoutError(), SystemExit(), asyncio.CancelledError()]
)
async def test_any_exception_during_the_write_is_unknown(world, fault):
    world.shop.faults["reply"] = fault
    action = await world.refund(100, wait=10)
    assert (action.state, action.code, len(world.shop.writes)) == ("unknown", "result_unknown", 1)


async def test_an_unknown_action_is_neither_retried_nor_proposed_again(world):
    action = await lost(world)
    world.clock.advance(days=30)
    await world.gateway.sweep()
    for attempt in (
        world.gateway.retry(AGENT, action.id),
        world.gateway.cancel(AGENT, action.id),
        world.propose("mail.send", MAIL),
    ):
        with pytest.raises(errors.ResultUnknown):
            await attempt
    assert (await world.execute(action)).state == "unknown"
    assert len(world.shop.writes) == 1


async def test_only_an_admin_reads_the_tools_exception(world):
    action = await lost(world)
    assert "raised ConnectionResetError" in action.error
    assert "hunter2" not in repr(action) + repr(await world.get(action))
    assert (await world.get(action, ADMIN)).diagnosis == "password=hunter2"


async def test_a_person_resolves_it(world):
    action = await lost(world)
    for caller in (AGENT, CLERK):
        with pytest.raises(errors.Forbidden):
            await resolve(world, action, "happened", caller)
    assert [(await resolve(world, action, "happened")).state for _ in range(2)] == ["executed"] * 2
    with pytest.raises(errors.AlreadyDecided):
        await resolve(world, action, "did_not_happen")
    assert (await world.propose("mail.send", MAIL)).state == "pending"


async def test_a_failed_action_is_retried_under_the_same_approval_and_key(world):
    world.shop.faults["write"] = Refused("the provider is closed")
    action = await world.approve(await world.refund())
    assert (action.state, action.error) == ("failed", "the provider is closed")

    del world.shop.faults["write"]
    retries = (world.gateway.retry(AGENT, action.id, wait=10) for _ in range(10))
    assert {done.state for done in await asyncio.gather(*retries)} == {"completed"}
    assert [write.idempotency_key for write in world.shop.writes] == [action.idempotency_key]


async def test_a_retry_is_checked_again_and_ends_with_the_approval(world):
    world.shop.faults["write"] = Refused("closed")
    one, other = [await world.approve(await world.refund()) for _ in range(2)]
    del world.shop.faults["write"]
    await world.gateway.people.disable("finance-1")
    assert (await world.gateway.retry(AGENT, one.id, wait=10)).code == "authority_lost"
    world.clock.advance(minutes=30)
    with pytest.raises(errors.ApprovalExpired):
        await world.gateway.retry(AGENT, other.id)
    assert world.shop.writes == []


async def test_an_async_tool_that_overruns_is_unknown_until_it_ends(world):
    go_on = asyncio.Event()

    @tool(timeout=0.01)
    async def slow():
        await go_on.wait()
        raise OSError("the bank said 502")

    await world.restart("", [slow])
    action = await world.approve(await world.propose("slow", {}))
    assert (action.state, action.error) == ("unknown", "The tool did not answer in time.")
    with pytest.raises(errors.ResultUnknown, match="still running"):
        await resolve(world, action, "did_not_happen")
    go_on.set()
    await world.gateway.drain()
    assert (await world.get(action, ADMIN)).diagnosis == "the bank said 502"
    assert (await resolve(world, action, "did_not_happen")).state == "failed"


async def test_a_read_that_overruns_is_stopped(world):
    look = tool(
        lambda: asyncio.Event().wait(), name="look", effect="read", version="1", timeout=0.01
    )
    await world.restart("", [look])
    assert (await world.propose("look", {}, wait=10)).state == "failed"


async def test_a_thread_that_overruns_cannot_be_resolved_and_has_the_last_word(world):
    go_on = threading.Event()

    @tool(timeout=0.01)
    def slow():
        go_on.wait()
        return "sent late"

    await world.restart("", [slow])
    action = await world.approve(await world.propose("slow", {}))
    try:
        assert action.state == "unknown"
        for outcome in ("happened", "did_not_happen"):
            with pytest.raises(errors.ResultUnknown, match="still running"):
                await resolve(world, action, outcome)
    finally:
        go_on.set()
    await world.restart("", [slow])
    late = await world.get(action)
    assert (late.state, late.result) == ("executed", "sent late")


async def test_actions_that_share_a_scope_take_turns_and_the_second_sees_the_first(world):
    order = world.shop.order()
    writing = world.shop.hold("write")
    first = await world.propose("refund", order | {"amount": 100})
    await writing.reached.wait()
    second = await world.propose("refund", order | {"amount": 200})
    assert (second.state, second.blocked_by) == ("approved", first.id)
    assert (await world.refund(100, wait=10)).state == "completed"

    writing.opened.set()
    assert (await world.get(second, wait=10)).code == "state_changed"
    assert [write.params["amount"] for write in world.shop.writes] == [100, 100]


async def test_a_queue_drains_oldest_first_one_at_a_time(world):
    writing = world.shop.hold("write")
    await world.restart('[[rules]]\nname = "all"\ntools = ["*"]\ndecision = "allow"')
    line = [await world.propose("mail.send", MAIL) for _ in range(30)]
    await world.gateway.cancel(AGENT, line.pop(1).id)
    second_writing = world.shop.hold("write")
    writing.opened.set()
    await second_writing.reached.wait()
    assert (await world.get(line[-1])).blocked_by == line[1].id

    second_writing.opened.set()
    await world.get(line[-1], wait=10)
    assert [write.action_id for write in world.shop.writes] == [action.id for action in line]
    assert world.sql("SELECT * FROM locks") == []


async def test_an_unknown_action_keeps_its_scope_and_those_behind_it_expire(world):
    order = world.shop.order()
    world.shop.faults = {"reply": OSError(), "verify": OSError()}
    doubted = await world.propose("refund", order | {"amount": 100}, wait=10)
    behind = await world.propose("refund", order | {"amount": 200})
    assert behind.blocked_by == doubted.id
    world.clock.advance(minutes=30)
    await world.gateway.sweep()
    await resolve(world, doubted, "happened", ADMIN)
    assert (await world.get(behind)).state == "expired"
    assert len(world.shop.writes) == 1


@pytest.mark.parametrize(
    ("outcome", "state", "writes"),
    [("happened", "invalidated", 1), ("did_not_happen", "executed", 2)],
)
async def test_a_twin_that_waited_behind_a_doubt_runs_only_if_that_one_failed(
    world, outcome, state, writes
):
    twin = await world.propose("mail.send", MAIL)
    doubted = await lost(world)
    assert (await world.approve(twin, wait=0)).blocked_by == doubted.id
    await resolve(world, doubted, outcome)
    assert ((await world.get(twin, wait=10)).state, len(world.shop.writes)) == (state, writes)


async def test_closing_lets_a_running_write_finish(world):
    writing = world.shop.hold("write")
    action = await world.refund(100)
    await writing.reached.wait()
    asyncio.get_running_loop().call_later(0.05, writing.opened.set)
    await world.restart(RULES)
    assert (await world.get(action)).state == "completed"


async def test_a_finding_about_one_attempt_does_not_settle_the_next(world):
    action = await lost(world)
    await resolve(world, action, "did_not_happen")
    world.shop.faults["reply"] = OSError()
    assert (await world.gateway.retry(AGENT, action.id, wait=10)).state == "unknown"
    with pytest.raises(errors.ApprovalMismatch, match="tried again"):
        await resolve(world, action, "did_not_happen")
    with pytest.raises(errors.ApprovalMismatch, match="tried again"):
        await world.gateway.resolve(
            ADMIN, action.id, outcome="did_not_happen", note="none", attempt=action.attempt
        )


async def test_changing_a_view_changes_nothing_that_runs(world):
    await world.restart('[[rules]]\nname = "all"\ntools = ["*"]\ndecision = "allow"')
    action = await world.propose("mail.send", MAIL)
    action.params["to"] = action.input["to"] = "someone-else@example.com"
    await world.gateway.drain()
    assert [write.params["to"] for write in world.shop.writes] == [MAIL["to"]]


@pytest.mark.parametrize("is_async", [False, True])
async def test_closing_keeps_the_lease_for_as_long_as_a_tool_can_write(world, caplog, is_async):
    started, go_on = threading.Event(), threading.Event()

    def send():
        started.set()
        go_on.wait()
        return "sent"

    async def send_on_a_thread():
        return await asyncio.to_thread(send)

    slow = tool(send_on_a_thread if is_async else send, name="slow")

    await world.restart('execution.lease = "30ms"', [slow])
    action = await world.approve(await world.propose("slow", {}), wait=0)
    await asyncio.to_thread(started.wait)
    async with world.node("", [slow]) as other, asyncio.timeout(20):
        closing = asyncio.create_task(world.restart("", [slow]))
        try:
            while "still running" not in caplog.text:
                await other.get(AGENT, action.id, wait=0.01)
            closing.cancel()  # as Ctrl-C does
            lease = world.sql("SELECT due_at FROM actions")
            world.clock.advance(hours=1)
            while world.sql("SELECT due_at FROM actions") == lease:
                await other.get(AGENT, action.id, wait=0.01)
            await other.sweep()
        finally:
            go_on.set()
        await asyncio.wait([closing])
        done = await other.get(AGENT, action.id)
    assert (done.state, done.result) == ("executed", "sent")


async def test_closing_starts_nothing_new_and_strands_nothing(world):
    allow = '[[rules]]\nname = "all"\ntools = ["*"]\ndecision = "allow"'
    await world.restart(allow)
    writing = world.shop.hold("write")
    line = [await world.propose("mail.send", MAIL) for _ in range(3)]
    asyncio.get_running_loop().call_soon(writing.opened.set)
    await world.restart(allow)
    assert [(await world.get(one)).state for one in line] == ["executed", "approved", "approved"]
    await world.gateway.sweep()
    await world.gateway.drain()
    assert [write.action_id for write in world.shop.writes] == [one.id for one in line]


async def test_a_write_that_waits_for_its_turn_is_checked_when_it_gets_one(world):
    go_on, written = threading.Event(), []

    @tool(concurrency=64)
    def send(number: int):
        go_on.wait()
        written.append(number)

    await world.restart("", [send])
    try:
        for number in range(65):
            last = await world.approve(await world.propose("send", {"number": number}), wait=0)
        while len((await world.gateway.actions(AGENT, state="executing", limit=99)).items) < 64:
            await world.get(last, wait=0.01)
        await world.gateway.people.disable("finance-1")
    finally:
        go_on.set()
    await world.gateway.drain()
    assert ((await world.get(last)).code, sorted(written)) == ("authority_lost", [*range(64)])


async def test_a_clock_that_steps_back_does_not_jam_a_queue(world):
    order = world.shop.order()
    action = await world.propose("refund", order)
    world.shop.faults["draft"] = OSError()
    await world.approve(action, wait=0)
    await world.gateway.drain()
    world.shop.faults.clear()
    writing = world.shop.hold("write")
    holder = await world.propose("refund", order | {"amount": 100})
    await writing.reached.wait()
    world.clock.advance(seconds=1)
    await world.gateway.sweep()
    assert (await world.get(action)).blocked_by == holder.id
    world.clock.advance(milliseconds=-1)
    writing.opened.set()
    assert (await world.get(action, wait=10)).code == "state_changed"


async def test_closing_gives_back_a_claim_whose_write_has_not_begun(world):
    action = await world.refund()
    redrafting = world.shop.hold("draft")
    await world.approve(action, wait=0)
    await redrafting.reached.wait()
    asyncio.get_running_loop().call_soon(redrafting.opened.set)
    await world.restart()
    assert (world.shop.writes, world.sql("SELECT * FROM locks")) == ([], [])
    world.clock.advance(seconds=1)
    await world.gateway.sweep()
    assert (await world.get(action, wait=10)).state == "completed"


@pytest.mark.parametrize("is_slow", [False, True])
async def test_a_read_that_starts_early_runs_once_and_is_checked_before_it_is_given(world, is_slow):
    calls, started, go_on = [], asyncio.Event(), asyncio.Event()

    @tool(effect="read")
    async def look(call: Call, dismiss: bool = False):
        calls.append(call.action_id)
        started.set()
        if dismiss:
            await world.gateway.people.disable(AGENT.name)
        elif is_slow:
            await go_on.wait()
        return "seen"

    await world.restart("", [look])
    reading = asyncio.create_task(world.propose("look", {}, wait=10))
    await started.wait()
    while is_slow and not (await world.gateway.actions(AGENT, state="executing")).items:
        pass
    go_on.set()
    read = await reading
    assert (read.result, calls) == ("seen", [read.id])
    assert await world.story(read) == [
        *("previewed", "policy_allowed", "read_requested", "read_returned", "executed")
    ]
    with pytest.raises(errors.Unauthenticated):
        await world.propose("look", {"dismiss": True}, wait=10)


async def test_a_read_that_is_denied_or_reviewed_does_not_start_early(world):
    calls = []

    @tool(effect="read")
    async def look(what: str):
        calls.append(what)

    rule = """rules = [{{name = "r", tools = ["look"], decision = "{}"}}]"""
    for decision, state in {"deny": "denied", "review": "pending"}.items():
        await world.restart(rule.format(decision), [look])
        assert (await world.propose("look", {"what": decision}, wait=0.1)).state == state
    assert calls == []
