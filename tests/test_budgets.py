"""Many small writes cannot add up to what one large write could not do."""

import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from controlled import at_rest, budget, paid, refund, refused, rules, swept
from hypothesis import given
from hypothesis import strategies as st
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2

from draftgate import Config, Draft, Gateway, Refused, errors, tool
from draftgate.core.budgets import Charge, Ledger, Share

ALLOW = '[[rules]]\nname = "all"\ntools = ["*"]\ndecision = "allow"\n'


async def states(world, *amounts, **options):
    return [(await refund(world, amount, **options)).state for amount in amounts]


async def test_thirty_refunds_of_90_do_not_slip_under_a_threshold_of_100(world):
    await world.restart(rules(more=budget(100)))
    actions = [await refund(world, 90) for _ in range(30)]
    assert paid(world) == [90]
    assert {(one.state, *one.rules, *one.over_budget) for one in actions[1:]} == {
        ("pending", "daily", "daily")
    }
    await world.approve(actions[1])
    assert paid(world) == [90, 90]
    assert await states(world, 90, owner="intern") == ["completed"]


async def test_it_counts_calls_by_default_and_can_deny(world):
    await world.restart(
        ALLOW + '[[budgets]]\ntools = ["mail.*"]\nmax = 2\nwindow = "1h"\nexceeded = "deny"'
    )
    sent = [await world.propose("mail.send", {"to": f"{n}"}, wait=10) for n in range(3)]
    assert [one.state for one in sent] == ["executed", "executed", "denied"]
    assert (
        sent[2].error == 'Denied by budget "deny budget: count of mail.* in 1h", which it exceeds.'
    )
    assert (await world.gateway.preview(AGENT, "mail.send", {"to": "x"})).decision == "deny"
    assert len(world.shop.writes) == 2


async def test_the_window_slides_from_when_each_was_sent(world):
    await world.restart(rules(more=budget(exceeded="deny")))
    await refund(world, 100)
    world.clock.advance(hours=12)
    await refund(world, 100)
    world.clock.advance(hours=12, seconds=-1)
    assert await states(world, 1) == ["denied"]
    world.clock.advance(seconds=1)
    assert await states(world, 100, 1) == ["completed", "denied"]


async def test_a_reservation_outlasts_the_window_until_it_runs(world):
    await world.restart(rules(more=budget(100, "deny").replace("1d", "1m")))
    held = await refund(world, 100, execute="manual")
    world.clock.advance(minutes=20)
    assert await states(world, 100) == ["denied"]
    await world.execute(held)
    world.clock.advance(seconds=59)
    assert await states(world, 100) == ["denied"]
    assert paid(world) == [100]


@pytest.mark.parametrize("end", ["reject", "cancel", "expire", "invalidate", "fail"])
async def test_what_never_ran_is_released(world, end):
    await world.restart(rules(more=budget(exceeded="deny")))
    action = await refund(world, 200)
    assert await states(world, 1) == ["denied"]
    match end:
        case "expire":  # and no sweeper has been
            world.clock.advance(minutes=30)
        case "invalidate":
            world.shop.orders["ORDER-1"].status = "disputed"
            await world.approve(action)
        case "fail":
            world.shop.faults = {"write": Refused("No.")}
            await world.approve(action)
            world.shop.faults = {}
        case _:
            await getattr(world.gateway, end)(ADMIN, action.id)
    assert await states(world, 100, 100, 1) == ["completed", "completed", "denied"]
    await swept(world, action)  # recording an expiry releases nothing twice
    assert await states(world, 1) == ["denied"]


async def test_unknown_is_spent_until_it_is_known_not_to_have_happened(world):
    await world.restart(rules(more=budget(100, "deny")))
    world.shop.faults = {"write": OSError()}
    lost = await refund(world, 100)
    world.shop.faults = {}
    world.clock.advance(minutes=10)
    assert (lost.state, await states(world, 1)) == ("unknown", ["denied"])
    await world.gateway.resolve(ADMIN, lost.id, outcome="did_not_happen", note="Not there.")
    assert await states(world, 60) == ["completed"]
    await refused(errors.OverBudget, world.gateway.retry(AGENT, lost.id), '"daily"')
    assert paid(world) == [60]


async def test_a_retry_reserves_again(world):
    await world.restart(rules(more=budget(100, "deny")))
    world.shop.faults = {"write": Refused("No.")}
    failed = await refund(world, 100)
    world.shop.faults = {}
    await world.gateway.retry(AGENT, failed.id, wait=10)
    assert (await states(world, 1), paid(world)) == (["denied"], [100])


async def test_a_negative_amount_is_refused_and_makes_no_room(world):
    await world.restart(rules(more=budget(100)))
    negative = await refund(world, -500)
    assert (negative.code, negative.rules) == ("policy_denied", ["daily"])
    assert "negative" in negative.error
    assert await states(world, 100, 100) == ["completed", "pending"]


async def test_amounts_add_up_exactly(world):
    @tool
    def pay(amount: Decimal, n: int): ...

    text = '[[budgets]]\ntools = ["pay"]\nsum = "params.amount"\nmax = 0.3\nwindow = "1d"'
    await world.restart(ALLOW + text, [pay])

    async def propose(amount, n):
        return await world.propose("pay", {"amount": amount, "n": n}, execute="manual")

    await propose("0.1", 0)
    await world.gateway.cancel(AGENT, (await propose("1e60", 0)).id)
    found = [(await propose(amount, 1)).state for amount in ("0.2", "0.000001")]
    assert found == ["approved", "pending"]


@pytest.mark.parametrize(
    ("per", "values", "shared"),
    [
        ("facts.who", [1, 1.0], True),
        ("facts.who", [1, "1"], False),
        ("facts.who", [None, None], True),
        ("facts.who", [{"a": 1, "b": 2}, {"b": 2, "a": 1}], True),
        ("[agent, facts.who]", ["a", "a"], True),
        ("[agent, facts.who]", ["a", "b"], False),
        ("now", ["a", "b"], True),
    ],
)
async def test_equal_values_of_per_share_a_budget(lone, per, values, shared):
    @tool
    def pay(n: int): ...

    pay.draft(lambda n: Draft({"n": n}, facts={"who": values[n]}))
    text = f'[[budgets]]\ntools = ["pay"]\nper = "{per}"\nmax = 1\nwindow = "1d"'
    await lone.restart(ALLOW + text, [pay])
    found = [(await lone.propose("pay", {"n": int(n)}, execute="manual")).state for n in "01"]
    assert found == ["approved", "pending" if shared else "approved"]


@pytest.mark.parametrize(
    "line", ['sum = "facts.missing"', 'sum = "facts.owner"', 'per = "facts.x"']
)
async def test_a_budget_that_cannot_be_evaluated_denies(lone, line):
    await lone.restart(ALLOW + f'[[budgets]]\ntools = ["refund"]\nmax = 9\nwindow = "1d"\n{line}')
    action = await refund(lone, 1)
    assert (action.code, paid(lone)) == ("policy_denied", [])
    assert "could not be evaluated" in action.error and "clerk" not in action.error


async def test_it_does_not_run_on_another_account_than_it_reserved_on(world):
    await world.restart(rules(more=budget()))
    action = await refund(world, 100, execute="manual")
    world.shop.orders["ORDER-1"].owner = "intern"
    await refused(errors.PolicyChanged, world.execute(action), "budget")
    assert paid(world) == []


async def test_a_budget_asks_its_own_approvers_or_else_anyone_but_the_requester(world):
    await world.restart(rules(more=budget()))
    assert (await refund(world, 500)).rules == ["finance"]
    await world.restart(rules(more=budget(more='approvers = ["legal"]')))
    assert (await refund(world, 500)).rules == ["finance", "daily"]

    await world.restart(rules(more=budget()).replace('["finance"]', '["requester"]', 1))
    action = await refund(world, 500)
    assert (await world.approve(action, CLERK, wait=0)).state == "pending"
    await refused(errors.NotFound, world.approve(action, FINANCE_2))
    assert (await world.approve(action, FINANCE_1)).state == "completed"


async def test_what_it_has_counted_survives_a_restart_and_a_new_maximum(world):
    await world.restart(rules(more=budget(100, "deny")))
    await refund(world, 100)
    await world.restart(rules(more=budget(150, "deny")))
    assert await states(world, 51, 50) == ["denied", "completed"]


async def test_a_read_over_budget_is_never_sent(world):
    await world.restart('[[budgets]]\ntools = ["order.get"]\nmax = 1\nwindow = "1h"')
    order = world.shop.order()
    assert (await world.propose("order.get", order, wait=10)).state == "executed"
    sent = world.shop.hold("write")
    second = await at_rest(world, await world.propose("order.get", order, wait=0.2))
    assert (second.state, sent.reached.is_set()) == ("pending", False)


async def test_200_simultaneous_proposals_on_two_nodes_never_exceed_it(world):
    config = rules(more=budget(1000, "deny"))
    await world.restart(config)
    async with world.node(config) as other:
        proposals = (
            node.propose(AGENT, "refund", world.shop.order(30), run_id="run", wait=60)
            for node in [world.gateway, other] * 100
        )
        actions = await asyncio.gather(*proposals)
    assert paid(world) == [30] * 33
    assert sum(action.state == "denied" for action in actions) == 167


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 50)), max_size=300))
def test_a_ledger_never_counts_less_than_the_window_holds_and_stays_small(entries):
    now, window, ledger, sent = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1), Ledger(), []
    for seconds, amount in entries:
        now += timedelta(seconds=seconds)
        charge = Charge("b", "a", Decimal(amount), Decimal(0), window)
        ledger = ledger.moved(charge, None, Share(True, now), now)
        sent.append((now, amount))
        exact, widest = (
            sum(amount for at, amount in sent if at > now - since)
            for since in (window, window * 1.01)
        )
        assert exact <= ledger.taken(window, now) <= widest
        assert len(ledger.spent) <= 102


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('params.amount"\nper', 'params.ammount"\nper', 'budget "daily": in sum .* mean \'amount'),
        ('params.amount"\nper', 'params.order_id"\nper', "it must give a number"),
        ("facts.owner", "customer", "'customer' is not a variable"),
        ("max = 200", 'max = "200"', 'budget "daily": max: it must be a number'),
        ("max = 200", "max = nan", "it must be a number"),
        ("max = 200", "", "max is missing"),
        ('"review"', '"alert"', "unknown exceeded 'alert'"),
        ('"review"', '"deny"\nquorum = 2', "quorum has no effect"),
        ('["refund"]', '["refnud"]', "Did you mean 'refund'"),
        ("[[budgets]]", "[budgets]", "with two brackets"),
    ],
)
def test_a_broken_budget_stops_the_load(lone, old, new, message):
    with pytest.raises(errors.ConfigError, match=message):
        Gateway(Config.parse(budget().replace(old, new)), tools=lone.shop.tools())


async def test_an_action_from_before_a_longer_window_erases_nothing(world):
    weekly = rules('expires_in = "1d"', more=budget(400, "deny").replace('"1d"', '"7d"'))
    await world.restart(weekly.replace('"7d"', '"1h"'))
    old = await refund(world, 101)
    await world.restart(weekly)
    for _ in range(2):
        await refund(world, 100)
    world.clock.advance(hours=4)
    await world.gateway.cancel(AGENT, old.id)
    for _ in range(4):
        await refund(world, 100)
    assert paid(world) == [100] * 4


async def test_an_idle_account_is_dropped_a_month_after_its_window(world):
    await world.restart(rules(more=budget()))
    await refund(world, 90, owner="intern")
    world.clock.advance(days=20)
    await refund(world, 90)
    await world.gateway._workers.tidy()
    assert len(world.sql("SELECT key FROM ledgers")) == 2
    world.clock.advance(days=13)
    await world.gateway._workers.tidy()
    assert len(world.sql("SELECT key FROM ledgers")) == 1
    await world.restart(rules(more=budget(100, "deny").replace('"1d"', '"30d"')))
    assert await states(world, 11, 10) == ["denied", "completed"]


@pytest.mark.parametrize(
    "per", ["'c:' + facts.owner", "facts.owner.upperAscii()", "facts.owner == 'café'"]
)
async def test_a_separate_accent_opens_no_second_account(world, per):
    await world.restart(rules(more=budget(100, "deny").replace("facts.owner", per)))
    assert await states(world, 90, owner="café") == ["completed"]
    assert await states(world, 90, owner="cafe\u0301") == ["denied"]
