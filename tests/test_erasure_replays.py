"""An erased action never runs again, takes no content back, and is plain about it at every door."""

import httpx2
import pytest
from bank import action_of, mcp_client, said
from controlled import amend, at_rest, budget, paid, refund, refused, rules
from erasable import CONFIG, erase, everything, is_erased, opened, propose, record
from world import ADMIN, AGENT, CLERK, FINANCE_1

from draftgate import AsyncClient, Caller, Refused
from draftgate.errors import ApprovalDenied, ApprovalMismatch, Erased
from draftgate.notify import wording

KEY = "a-key-of-some-length"
BY_AGENT = """
[agent_tools.pay]
[[rules]]
name = "pay"
tools = ["pay"]
decision = "allow"
"""
CAPPED = '[[budgets]]\ntools = ["pay"]\nmax = 1\nwindow = "1h"\nexceeded = "deny"\n'


@pytest.mark.parametrize("call_id", [None, "call-1"])
async def test_a_replay_gets_the_erased_action(world, call_id):
    await opened(world)
    ids, order = {"run_id": "run", "call_id": call_id}, world.shop.order(50)
    action = await world.propose("refund", order, wait=10, **ids)
    await erase(world, action)
    world.clock.advance(days=400)
    await world.gateway.sweep()

    for input in (order, {"order_id": " order-1 "}):
        again = await world.propose("refund", input, wait=10, **ids)
        assert (again.id, again.replayed, again.state) == (action.id, True, "completed")
        assert again.erased_at and again.result is None
    assert (await world.execute(action)).erased_at
    assert paid(world) == [50]


async def test_right_and_wrong_guesses_get_the_same_answer(world):
    gateway = await opened(world)
    action = await record(world, "right", run_id="run", call_id="1")
    await erase(world, action)

    async def answers(mark):
        input = {"mark": mark, "given": f"input-{mark}", "size": 1}
        other_run = gateway.execute(AGENT, action.id, input, run_id="other")
        other_tool = gateway.propose(AGENT, "note", input, run_id="run", call_id="1")
        return (
            await propose(world, mark, run_id="run", call_id="1"),
            await gateway.execute(AGENT, action.id, input, run_id="run"),
            (await refused(ApprovalMismatch, other_run)).members,
            (await refused(ApprovalMismatch, other_tool)).members,
            (await gateway.actions(ADMIN, search=mark)).items,
        )

    assert await answers("right") == await answers("false")
    fresh = await propose(world, "right")
    assert (await gateway.related(ADMIN, fresh.id)).duplicates == []
    assert len(world.shop.writes) == 1


async def test_a_rejection_still_answers_until_it_is_reopened(world):
    gateway = await opened(world)
    await gateway.people.add_agent("second")
    action = await propose(world, "x", run_id="run", call_id="1")
    await gateway.reject(FINANCE_1, action.id, note="QQ no")
    await erase(world, action)

    assert (await propose(world, "x", run_id="another")).id == action.id
    world.clock.advance(days=400)
    await gateway.sweep()
    assert (await propose(world, "x", run_id="run", call_id="2")).id == action.id
    echo = await propose(world, "x", run_id="run", by=Caller("second", acts_for="clerk"))
    assert (echo.code, "QQ" in echo.error) == ("approval_denied", False)

    reopened = await gateway.reopen(FINANCE_1, action.id, note="QQ yes")
    assert [(note.verb, note.text) for note in reopened.notes] == [("reopen", "")]
    assert (await propose(world, "x", run_id="run", call_id="3")).state == "pending"


async def test_three_erased_rejections_still_deny_a_variation(world):
    gateway, order = await opened(world), world.shop.order()

    async def ask(amount):
        return await world.propose("refund", order | {"amount": amount}, run_id="run")

    rejected = [await gateway.reject(ADMIN, (await ask(n)).id) for n in (900, 800, 700)]
    await erase(world, *rejected)
    assert (await ask(50)).code == "approval_denied"
    await gateway.reopen(ADMIN, rejected[0].id)
    assert (await ask(600)).state == "pending"


async def test_an_amendment_still_answers_for_both_sets_of_values(world):
    await opened(world)
    order = world.shop.order(900)
    original = await world.propose("refund", order, run_id="run")
    replacement = await world.approve(await amend(world, original, amount=700))
    await erase(world, original)
    world.clock.advance(days=2)
    await world.gateway.sweep()
    assert (await world.propose("refund", order, run_id="run")).replaced_by == replacement.id
    lowered = await world.propose("refund", order | {"amount": 700}, run_id="run")
    assert (lowered.id, paid(world)) == (replacement.id, [700])


async def test_a_likely_duplicate_of_an_erased_action_still_goes_to_a_person(world):
    gateway = await opened(world)
    world.shop.faults["reply"] = OSError()
    action = await refund(world, 50)
    await gateway.resolve(ADMIN, action.id, outcome="happened", note="seen")
    await erase(world, action)
    again = await world.propose("refund", action.input)
    assert (again.state, again.rules) == ("pending", ["likely duplicate"])


async def test_nothing_that_needs_its_content_is_accepted(world):
    gateway = await opened(world)
    done = await world.approve(await refund(world, 500))
    world.shop.faults["write"] = Refused("no")
    failed = await world.approve(await refund(world, 500))
    world.shop.faults.clear()
    assert "retry" in failed.can
    await erase(world, done, failed)

    for action in (done, failed):
        seen = {"digest": action.digest, "note": "QQ"}
        for request in (
            gateway.retry(FINANCE_1, action.id, note="QQ"),
            gateway.undo(CLERK, action.id, note="QQ"),
            gateway.amend(FINANCE_1, action.id, action.input | {"amount": 1}, **seen),
            gateway.grant(FINANCE_1, action.id, uses=1, lasts="1h", **seen),
            gateway.approve(FINANCE_1, action.id, **seen),
            gateway.resolve(FINANCE_1, action.id, outcome="happened", note="QQ"),
            gateway.mark_done(FINANCE_1, action.id, note="QQ"),
            gateway.reveal(FINANCE_1, action.id),
        ):
            await refused(Erased, request)
    assert not await gateway.still_shows(ADMIN, done.id)
    assert (await world.get(failed)).can == ["cancel"]
    assert (await gateway.cancel(AGENT, failed.id, note="QQ")).notes[-1].text == ""
    await gateway.drain()
    assert paid(world) == [500]


async def lost_claim(world, more=""):
    """An agent's attempt that a person has written off, though it may yet answer."""
    gateway = await opened(world, BY_AGENT + more)
    action = await world.propose("pay", {"to": "someone"}, execute="agent", run_id="run")
    await gateway.claim(AGENT, action.id, key=KEY)
    world.clock.advance(minutes=1)
    await gateway.sweep()
    return await gateway.resolve(ADMIN, action.id, outcome="did_not_happen", note="not there")


async def test_a_late_report_counts_but_leaves_no_content(world):
    action, gateway = await lost_claim(world), world.gateway
    await gateway.cancel(AGENT, action.id)
    await erase(world, action)
    world.clock.advance(days=2)
    await gateway.sweep()

    for _ in range(2):
        late = await gateway.report(
            AGENT, action.id, key=KEY, ending="returned", result="late-QQ", message="late-QQ"
        )
    assert (late.state, late.result, late.error) == ("executed", None, None)
    assert b"late-QQ" not in await everything(world)
    await refused(Erased, gateway.claim(AGENT, action.id, key=KEY + "2"))
    assert (await world.propose("pay", action.input, execute="agent", run_id="run")).id == action.id


async def test_it_waits_while_a_late_report_would_count_in_a_budget(world):
    action = await lost_claim(world, CAPPED)
    [left] = (await erase(world, action)).left
    assert "until 2030-01-01 13:00" in left.why
    world.clock.advance(hours=1)
    assert (await erase(world, action)).erased == [action.id]


async def test_it_waits_while_a_person_may_have_done_it_by_hand(world):
    await opened(world, 'tool.refund.mode = "preview_only"\n' + rules(more=budget(900)))
    action = await world.approve(await refund(world, 500), wait=0)
    world.clock.advance(hours=1)
    assert "by hand" in (await erase(world, action)).left[0].why
    await world.gateway.mark_done(CLERK, action.id)
    await erase(world, action)
    assert await is_erased(world, action)


async def test_the_client_and_a_gated_function_say_so(lone):
    gateway, runs = await opened(lone, CONFIG + BY_AGENT), []
    token = await gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)
    async with lone.served() as url, AsyncClient(url, token) as client:

        async def pay(to: str):
            runs.append(to)
            return "paid"

        gated, for_model = (client.gate(run_id="run", for_model=one)(pay) for one in (False, True))
        assert await gated("someone") == "paid"
        done = await client.call("refund", order := lone.shop.order(50), run_id="run")
        rejected = await lone.propose("refund", large := lone.shop.order(500), run_id="run")
        await gateway.reject(FINANCE_1, rejected.id, note="no")
        await erase(lone, by="requester", named=["clerk"])

        problem = await refused(Erased, client.call("refund", order, run_id="run"), "has run")
        assert (problem.action.id, problem.action.erased_at) == (done.id, lone.clock.now)
        await refused(ApprovalDenied, client.call("refund", large, run_id="run"), "erased")
        await refused(Erased, gated("someone"), "Do not repeat")
        assert (await for_model("someone")).startswith("ERASED: This pay call has run.")
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as http:
            answer = await http.post(f"{url}/v1/actions/{done.id}/retry")
        assert (answer.status_code, answer.json()["code"]) == (409, "erased")
    assert (runs, paid(lone)) == (["someone"], [50])


async def test_over_mcp_a_retry_is_told_and_runs_nothing(world):
    gateway, order = await opened(world), world.shop.order(50)
    unheard = await at_rest(world, await gateway.call(AGENT, "refund", order))
    await erase(world, unheard)
    world.clock.advance(days=2)
    await gateway.sweep()
    async with world.served(), mcp_client(world) as client:
        retried = await client.call_tool("refund", order)
        waited = await client.call_tool("draftgate_wait", {"action_id": unheard.id})
    for told in (retried, waited):
        assert told.is_error and said(told).startswith("ERASED: This refund call has run.")
        assert action_of(told)["id"] == unheard.id
    assert paid(world) == [50]


async def test_an_answer_that_turns_out_not_to_have_arrived_still_stops_the_retry(world):
    gateway, order = await opened(world), world.shop.order(50)
    action = await gateway.call(AGENT, "refund", order, wait=10)
    gateway.deliver("default", action.id, action.state)
    await erase(world, action)
    gateway.deliver("default", action.id, action.state, has_arrived=False)
    assert (await gateway.call(AGENT, "refund", order, wait=10)).id == action.id

    gateway.deliver("default", action.id, action.state)
    await gateway.drain()
    world.clock.advance(hours=1)
    await gateway.sweep()
    assert world.sql("SELECT * FROM calls") == []


async def test_the_inbox_and_notices_say_so(world, visit):
    gateway = await opened(world)
    original = await refund(world, 900)
    replacement = await world.approve(await amend(world, original, amount=700))
    undo = await world.approve(await gateway.undo(CLERK, replacement.id))
    rejected = await gateway.reject(FINANCE_1, (await refund(world, 800)).id, note="no")
    await erase(world, by="requester", named=["clerk"])
    fresh, person = await refund(world, 600), await visit("finance-1")

    for action in (original, replacement, undo, rejected):
        page = await person.http.get(f"/actions/{action.id}")
        assert page.status_code == 200 and 'id="erased"' in page.text
        assert 'id="parameters"' not in page.text and "ORDER-" not in page.text.replace(
            "ORDER-3", ""
        )
        words = wording.about("outcome", await world.get(action, ADMIN), 1000)
        assert words.title.endswith("Its content was erased.")
    assert "Its content was erased." in (await person.http.get(f"/actions/{fresh.id}")).text


async def test_a_late_report_still_stops_the_twin_that_was_asked_for_meanwhile(world):
    action, gateway = await lost_claim(world), world.gateway
    await erase(world, action)
    world.clock.advance(days=2)
    await gateway.sweep()
    twin = await world.propose("pay", action.input, execute="agent")
    await gateway.report(AGENT, action.id, key=KEY, ending="returned", result="paid")
    assert (twin.state, (await world.get(twin)).code) == ("approved", "state_changed")
