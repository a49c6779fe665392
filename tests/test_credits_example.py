"""The credits example sets every control by configuration, and its target shows that they hold."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

import pytest
from controlled import refused
from example import Example, approve

from draftgate import AsyncClient, errors

pytestmark = pytest.mark.slow


@pytest.fixture
async def example(database, tmp_path):
    async with AsyncExitStack() as stack:
        yield Example("credits", tmp_path, stack)


async def test_it_does_what_its_readme_says(example):
    await example.serve()
    example.follow_readme()
    first, second = [await example.person(f"finance-{number}", "finance") for number in (1, 2)]
    on_call = await example.person("engineer", "on-call")
    requester = await example.person("finance-3", "finance")
    agent = await example.agent("finance-3")

    async def credit(customer, amount, run_id="test"):
        input = {"customer": customer, "amount": amount}
        action = await agent.propose("credit", input, run_id=run_id)
        return action if action.state == "pending" else await agent.wait(action)

    def amend(action, amount):
        return first.amend(action, action.input | {"amount": amount})

    def paid(customer):
        rows = example.sql(f"SELECT amount FROM credits WHERE customer = '{customer}' ORDER BY id")
        return [amount for (amount,) in rows]

    # Over 100 needs finance, over 1,000 needs two, and the requester never counts.
    await credit("C-2", 100)
    single, double = await credit("C-2", 101), await credit("C-2", 1001)
    await refused(errors.SelfApproval, requester.approve(single))
    await approve(first, single)
    assert [(await approve(first, double)).state for _ in range(2)] == ["pending"] * 2
    await refused(errors.SelfApproval, requester.approve(double))
    assert paid("C-2") == [100, 101]
    await approve(second, double)
    assert paid("C-2") == [100, 101, 1001]

    # Finance may lower an amount and approve it, but not raise it. The agent is told.
    asked = await credit("C-3", 500)
    waiting = asyncio.create_task(agent.wait(asked))
    await approve(first, await amend(asked, 150))
    told = (await waiting).amendment
    assert (told.by, told.before, told.after) == (["finance-1"], {"amount": 500}, {"amount": 150})
    raised = await amend(await credit("C-3", 600), 900)
    await refused(errors.SelfApproval, first.approve(raised))
    assert paid("C-3") == [150]
    await approve(second, raised)
    assert paid("C-3") == [150, 900]

    # At most 200 a day per customer runs unreviewed.
    small = [await credit("C-4", 90, f"ticket-{number}") for number in range(30)]
    assert Counter(action.state for action in small) == {"executed": 2, "pending": 28}
    await refused(errors.InvalidInput, credit("c-4", 90))
    assert paid("C-4") == [90, 90]

    # On-call may break the glass, and nobody else.
    urgent = await credit("C-5", 5000)
    for caller in (agent, first):
        await refused(errors.Forbidden, caller.break_glass(urgent, reason="Outage"))
    assert paid("C-5") == []
    await on_call.break_glass(urgent, reason="Outage", wait=10)
    assert paid("C-5") == [5000]
    assert [one.id for one in (await first.actions(under_review=True)).items] == [urgent.id]
    await refused(errors.Forbidden, on_call.close_review(urgent, note="Fine"))
    await first.close_review(urgent, note="The outage was real.")
    assert (await first.actions(under_review=True)).items == []


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
async def test_200_proposals_on_two_servers_exceed_neither_a_budget_nor_a_grant(example):
    config = example.folder / "draftgate.toml"
    text = config.read_text().replace('name = "over 100"', 'name = "over 100"\ngrants = true')
    config.write_text(text)
    await example.serve()
    other, _ = await example.start("draftgate serve")
    finance = await example.person("finance-1", "finance")
    token = await example.tokens.for_agent("helpdesk")

    async with AsyncClient(example.url, token) as near, AsyncClient(other, token) as far:

        async def states(inputs):
            async def credit(agent, number, input):
                action = await agent.propose("credit", input, run_id=f"ticket-{number}")
                return (action if action.state == "pending" else await agent.wait(action)).state

            racing = map(credit, [near, far] * 100, range(200), inputs)
            return Counter(await asyncio.gather(*racing))

        budgeted = [{"customer": "C-1", "amount": 7}] * 200
        assert await states(budgeted) == {"executed": 28, "pending": 172}

        first = await near.propose("credit", {"customer": "C-2", "amount": 150}, run_id="first")
        await finance.grant(first, uses=20, lasts="1h", vary=["customer"])
        await near.wait(first)
        granted = [{"customer": f"C-{number}", "amount": 150} for number in range(3, 203)]
        assert await states(granted) == {"executed": 20, "pending": 180}

    counts = example.sql("SELECT amount, count(*) FROM credits GROUP BY amount")
    assert counts == [(7, 28), (150, 1 + 20)]
