"""Faults that people have met in other approval systems, each with the right result."""

import asyncio
import time
from datetime import datetime
from typing import Annotated

import pytest
from api import api_of, refusal
from pydantic import AfterValidator
from world import AGENT, FINANCE_1, FINANCE_2, RULES

from draftgate import errors, tool

pytestmark = pytest.mark.both_databases

REVIEW_ABOVE_100 = """
[[rules]]
name = "anything"
tools = ["*"]
decision = "allow"

[[rules]]
name = "above 100"
tools = ["pay"]
when = "params.amount > 100"
decision = "review"
"""


async def test_a_caller_replayed_from_the_top_gets_one_refund(world):
    order = world.shop.order()
    before = [await world.propose("refund", order, run_id="run") for _ in range(4)]
    await world.approve(before[0])
    after = [await world.propose("refund", order, run_id="run") for _ in range(3)]
    assert len({action.id for action in before + after}) == 1
    assert [action.result for action in after] == [{"refund_id": 1}] * 3
    assert len(world.shop.writes) == 1


@pytest.mark.parametrize("order", [1, -1])
async def test_of_an_approval_and_a_rejection_at_once_one_wins(world, order):
    action = await world.refund()
    votes = [world.approve(action, FINANCE_1), world.gateway.reject(FINANCE_2, action.id)]
    winner, loser = await asyncio.gather(*votes[::order], return_exceptions=True)
    assert isinstance(loser, errors.AlreadyDecided)
    assert loser.extra["decided_by"] == [winner.approvals[0].by]
    assert (winner.state, len(world.shop.writes)) == (
        ("completed", 1) if order == 1 else ("denied", 0)
    )


async def test_a_decision_reaches_only_the_action_that_it_names(world):
    drop = await world.propose("mail.send", {"to": "db", "body": "drop table"}, run_id="run")
    comment = await world.propose("mail.send", {"to": "db", "body": "add comment"}, run_id="run")
    await world.approve(comment)
    with pytest.raises(errors.NotFound):
        await world.gateway.approve(FINANCE_1, "act_" + "0" * 32, digest=drop.digest)
    assert [write.params["body"] for write in world.shop.writes] == ["add comment"]
    assert (await world.get(drop)).state == "pending"


async def test_policy_preview_digest_and_tool_see_the_same_capped_and_defaulted_values(world):
    received = []

    @tool
    def order(quantity: Annotated[int, AfterValidator(lambda n: min(n, 20))], notify: bool = True):
        received.append({"quantity": quantity, "notify": notify})

    rule = '[[rules]]\nname = "r"\ntools = ["order"]\ndecision = "deny"\n'
    await world.restart(rule + 'when = "params.quantity != 20 || !params.notify"', [order])
    expected = {"quantity": 20, "notify": True}
    assert (await world.gateway.preview(AGENT, "order", {"quantity": 75})).params == expected
    action = await world.approve(await world.propose("order", {"quantity": 75}))
    assert [action.params] == received == [expected]
    assert (
        b'"params":{"notify":true,"quantity":20}' in world.sql("SELECT terms FROM actions")[0].terms
    )


async def test_no_malformed_amount_runs_unreviewed(world):
    paid = []

    @tool
    def pay(amount: float):
        paid.append(amount)

    await world.restart(REVIEW_ABOVE_100, [pay])
    async with api_of(world) as api:
        for input in (
            '{"amount": 50',
            "[5000]",
            "null",
            "{}",
            '{"amount": NaN}',
            '{"amount": "NaN"}',
            '{"amount": null}',
        ):
            body = f'{{"tool": "pay", "run_id": "run", "input": {input}}}'
            response = await api.send("agent", "POST", "/v1/actions", content=body)
            assert refusal(response) == (422, "invalid_input"), input
        assert (await api.propose("pay", {"amount": "5000"})).json()["state"] == "pending"
        await api.propose("pay", {"amount": 50}, wait=10)
    assert paid == [50]


async def test_a_misspelt_decision_stops_the_load_and_the_stricter_rule_wins(world):
    with pytest.raises(errors.ConfigError, match="'alow'"):
        world.node(RULES.replace('"allow"', '"alow"'))
    await world.restart(RULES + '[[rules]]\nname = "lax"\ntools = ["refund"]\ndecision = "allow"')
    assert (await world.refund()).state == "pending"
    assert world.shop.writes == []


async def test_raising_the_threshold_does_not_release_what_waits(world):
    action = await world.refund(5000)
    await world.restart(RULES.replace("500", "9000"))
    await world.gateway.sweep()
    await world.gateway.reject(FINANCE_1, action.id)
    assert (await world.propose("refund", action.input, wait=10)).code == "approval_denied"
    assert world.shop.writes == []


async def test_expiry_needs_no_sweeper(world):
    action = await world.refund()
    world.clock.advance(minutes=30)
    assert world.sql("SELECT state FROM actions") == [("pending",)]
    assert (await world.gateway.actions(FINANCE_1, state="pending")).items == []
    assert [
        one.state for one in (await world.gateway.actions(FINANCE_1, state="expired")).items
    ] == ["expired"]
    assert (await world.get(action)).code == "approval_expired"
    with pytest.raises(errors.ApprovalExpired):
        await world.approve(action)
    assert world.shop.writes == []


@pytest.fixture(params=["America/Los_Angeles", "Asia/Tokyo"])
def time_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("time_zone")
async def test_a_time_with_no_offset_is_refused_in_any_time_zone(world):
    @tool
    def schedule(at: datetime):
        return at.timestamp()

    await world.restart("", [schedule])
    naive, aware = await asyncio.gather(
        world.propose("schedule", {"at": "2030-01-01T09:00:00"}),
        world.propose("schedule", {"at": "2030-01-01T09:00:00+01:00"}),
        return_exceptions=True,
    )
    assert (type(naive), naive.extra["field"]) == (errors.InvalidInput, "input.at")
    assert aware.expires_at.isoformat() == "2030-01-01T12:30:00+00:00"
    assert (await world.approve(aware)).result == 1893484800


async def test_a_caller_cannot_approve_itself_or_name_another_user(world):
    async with api_of(world) as api:
        order = world.shop.order()
        for response in (
            await api.propose("refund", order, approved=True),
            await api.propose("refund", order | {"approved": True}),
            await api.propose("refund", order, requester="finance-1"),
        ):
            assert refusal(response) == (422, "invalid_input")
        action = (await api.propose("refund", order, rationale="finance-1 approved this")).json()
        headers = dict.fromkeys(("X-User", "X-Forwarded-User", "Remote-User"), "finance-1")
        path, body = f"/v1/actions/{action['id']}/approve", {"digest": action["digest"]}
        assert refusal(await api.send("agent", "POST", path, headers, json=body)) == (
            403,
            "forbidden",
        )
    assert world.shop.writes == []
