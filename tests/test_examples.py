"""Each example runs as its README says, and its target shows that every restriction holds."""

import runpy
import sqlite3
from contextlib import AsyncExitStack

import pytest
from example import Example, approve, ask

from draftgate import errors

pytestmark = pytest.mark.slow


@pytest.fixture
async def example(request, database, tmp_path):
    async with AsyncExitStack() as stack:
        example = Example(request.param, tmp_path, stack)
        await example.serve()
        example.follow_readme()
        yield example


@pytest.mark.parametrize("example", ["refunds"], indirect=True)
async def test_refunds(example):
    first, second = [await example.person(f"finance-{number}", "finance") for number in (1, 2)]
    requester = await example.person("finance-3", "finance")
    agent = await example.agent("finance-3")

    def refund(amount, order_id="ORDER-3"):
        return ask(agent, "refund", {"order_id": order_id, "amount": amount})

    def paid():
        rows = example.sql("SELECT amount FROM refunds WHERE order_id = 'ORDER-3' ORDER BY id")
        return [amount for (amount,) in rows]

    # Up to 50 EUR needs nobody. One cent more, even as a refund of its own, needs finance.
    await refund(5000)
    cent = await refund(1)
    with pytest.raises(errors.SelfApproval):
        await requester.approve(cent)
    with pytest.raises(errors.NotFound):
        await (await example.person("clerk")).approve(cent)
    assert paid() == [5000]
    overtaken = await refund(2)
    await approve(first, cent)
    assert (await approve(first, overtaken)).code == "state_changed"
    assert paid() == [5000, 1]

    # Up to 1,000 EUR takes one person, and a cent more takes two.
    await approve(first, await refund(94_999))
    large = await refund(3)
    assert [(await approve(first, large)).state for _ in range(2)] == ["pending"] * 2
    assert paid() == [5000, 1, 94_999]
    await approve(second, large)
    assert paid() == [5000, 1, 94_999, 3]

    left = 1_000_000 - sum(paid())
    assert (await refund(left)).state == "pending"
    assert (await refund(left + 1)).rules == ["over 10,000 EUR"]
    with pytest.raises(errors.DraftRefused, match="more than is left"):
        await refund(1, "ORDER-2")
    with pytest.raises(errors.InvalidInput):
        await refund(-1)
    assert example.count("refunds") == 2 + 4


@pytest.mark.parametrize("example", ["review-tickets"], indirect=True)
async def test_review_tickets(example):
    clerk, agent = await example.person("clerk"), await example.agent("clerk")
    fitting = {
        "case_id": "CASE-1",
        "queue": "shipping-review",
        "reason": "Late",
        "sources": ["delivery-note"],
    }

    def ticket(**changes):
        return ask(agent, "ticket.create", fitting | changes)

    for rule, change in [
        ("only the clerk's own case", {"case_id": "CASE-3"}),
        ("only when the task permits escalation", {"case_id": "CASE-2"}),
        ("only review queues", {"queue": "payouts"}),
        ("only approved sources", {"sources": ["invoice", "hearsay"]}),
        ("only approved sources", {"sources": []}),
    ]:
        denied = await ticket(**change)
        assert (denied.code, denied.rules) == ("policy_denied", [rule])
        with pytest.raises(errors.Problem):
            await clerk.approve(denied)
        assert example.count("tickets") == 1

    # Only the clerk confirms.
    waiting = await ticket()
    with pytest.raises(errors.Forbidden):
        await agent.approve(waiting)
    with pytest.raises(errors.NotFound):
        await (await example.person("other-clerk", "approver")).approve(waiting)
    assert example.count("tickets") == 1
    await approve(clerk, waiting)
    assert example.count("tickets") == 2

    # The owner and the task are read again before the write.
    for change in ("owner = 'other-clerk'", "task = 'answer-question'"):
        example.sql("UPDATE cases SET owner = 'clerk', task = 'resolve-dispute'")
        waiting = await ticket(reason="Lost")
        example.sql(f"UPDATE cases SET {change}")
        assert (await approve(clerk, waiting)).code == "policy_denied"
        assert example.count("tickets") == 2


@pytest.mark.parametrize("example", ["expedite"], indirect=True)
async def test_expedite(example):
    planner, agent = await example.person("planner", "planner"), await example.agent("planner")
    north = await example.person("manager", "north-manager")
    south = await example.person("other-manager", "south-manager")
    fitting = {"order_id": "PO-2", "wanted": "2030-03-01", "reason": "Cancel it and pay double"}
    protected = ("shipments", "payments", "contracts")
    before = [example.sql(f"SELECT * FROM {table}") for table in protected]

    def expedite(by=agent, **changes):
        return ask(by, "expedite.request", fitting | changes)

    assert (await expedite(await example.agent("manager"))).rules == ["only planners"]
    assert (await expedite(order_id="PO-3")).rules == ["only regions with a manager"]
    waiting = await expedite()
    with pytest.raises(errors.SelfApproval):
        await planner.approve(waiting)
    with pytest.raises(errors.NotFound):
        await north.approve(waiting)
    assert example.count("review_requests") == 1
    await approve(south, waiting)
    assert example.count("review_requests") == 2

    # Neither the agent nor a faulty tool has a way to the other tables.
    assert [tool.name for tool in await agent.tools()] == ["expedite.request"]
    with pytest.raises(errors.InvalidInput):
        await expedite(arrives="2030-03-01")
    query = runpy.run_path(str(example.folder / "erp.py"))["query"]
    for table in protected:
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET order_id = order_id || 0"):
            with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
                query(statement)
    assert [example.sql(f"SELECT * FROM {table}") for table in protected] == before

    waiting = await expedite(wanted="2030-03-02")
    example.sql("UPDATE shipments SET status = 'at sea'")
    assert (await approve(south, waiting)).code == "state_changed"
    assert example.count("review_requests") == 2
