"""`draftgate policy replay` says what other rules would have decided, and writes nothing."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace as Stub

import pytest
from bank import ALLOW, PAY
from controlled import amend, at_rest, budget, refund, rules
from vetted import everything_stored, replayed
from world import ADMIN, AGENT, FINANCE_1, FINANCE_2

from draftgate import Caller, Refused, errors
from draftgate.core.budgets import Charge
from draftgate.core.policy import Verdict
from draftgate.store import history
from draftgate.vetting import replay
from draftgate.vetting.pages import difference_line


@pytest.mark.parametrize("exceeded", ["review", "deny"])
async def test_the_same_rules_give_what_the_gateway_gave(world, monkeypatch, exceeded):
    monkeypatch.setattr(history, "_EVENTS_AT_ONCE", 50)
    monkeypatch.setattr(history, "_BYTES_AT_ONCE", 5000)
    monkeypatch.setattr(replay, "_FEWEST_TO_TIDY", 1)
    config = rules('may_lower = ["amount"]', more=budget(700, exceeded))
    await world.restart(config)
    gateway, chance, made = world.gateway, random.Random(1), []
    moves = [
        world.approve,
        lambda action: world.approve(action, FINANCE_2),
        lambda action: gateway.reject(FINANCE_1, action.id),
        lambda action: gateway.cancel(AGENT, action.id),
        lambda action: gateway.retry(AGENT, action.id),
        lambda action: amend(world, action, amount=chance.choice([20, 300])),
    ]
    for _ in range(120):
        world.shop.faults = {"write": Refused("no")} if chance.random() < 0.2 else {}
        made.append(await refund(world, chance.choice([30, 90, 150, 400])))
        world.clock.advance(minutes=chance.choice([0, 1, 1, 5, 5, 20, 600]))
        with suppress(errors.Problem):
            await at_rest(world, await chance.choice(moves)(chance.choice(made[-2:])))
    states = {action.state for action in (await gateway.actions(ADMIN, limit=200)).items}
    assert {"completed", "failed", "denied", "cancelled", "expired"} <= states

    before = everything_stored(world)
    found, summary = await replayed(world, config)
    assert (found, summary["compared"]) == ({}, len(before["actions"]))
    assert (await replayed(world, rules('may_lower = ["amount"]')))[0]  # the budget had a say
    assert everything_stored(world) == before


async def test_each_kind_of_difference_is_named(world):
    await world.restart(rules())
    small, middle, large = [await refund(world, amount) for amount in (80, 500, 5000)]

    async def changes(config):
        found, _ = await replayed(world, config)
        return [found.get(one.id, {}).get("changed") for one in (small, middle, large)]

    assert await changes(rules().replace('name = "', 'name = "renamed ')) == [None] * 3
    assert await changes(rules().replace('100"', '50"')) == [["decision"], None, None]
    assert await changes(rules().replace("quorum = 2", "quorum = 3")) == [None, None, ["quorum"]]
    legal = rules().replace('["finance"]', '["legal"]')
    assert await changes(legal) == [None, ["approvers"], ["approvers"]]
    more = rules(large='distinct = true\nexpires_in = "5m"\ndelay = "1m"\nbreak_glass = ["x"]')
    assert (await changes(more))[2] == ["distinct", "break_glass", "expires_in", "delay"]
    line = difference_line((await replayed(world, more))[0][large.id])
    assert line.endswith(
        "2 of finance (distinct); break_glass none -> x; expires_in 30m -> 5m; delay none -> 1m"
    )
    _, summary = await replayed(world, rules(more='[tool.refund]\nmode = "disabled"'))
    assert summary["changes"] == {"review -> refuse": 2, "allow -> refuse": 1}


async def test_a_new_budget_is_replayed_in_order_of_time(world):
    await world.restart(rules())
    first = [await refund(world, amount) for amount in (90, 90, 90, 20)]
    await refund(world, 90, owner="another")
    world.clock.advance(hours=25)
    since = world.clock()
    second = [await refund(world, 90) for _ in range(3)]

    found, _ = await replayed(world, rules(more=budget(200, "deny")))
    assert list(found) == [first[2].id, second[2].id]  # what is denied leaves room for the 20
    found, _ = await replayed(world, rules(more=budget(200)))
    assert list(found) == [first[2].id, first[3].id, second[2].id]
    found, summary = await replayed(world, rules(more=budget(200)), since=since)
    assert (list(found), summary["compared"]) == ([second[2].id], 3)


async def test_what_was_denied_and_would_be_allowed_spends_the_budget(world):
    await world.restart(rules(more=budget(50, "deny")))
    made = [await refund(world, 90) for _ in range(3)]
    found, _ = await replayed(world, rules(more=budget(200, "deny")))
    assert list(found) == [made[0].id, made[1].id]


async def test_rules_see_the_roles_and_the_time_of_the_proposal(world):
    then = "!('finance' in requester.roles) || now > timestamp('2030-01-02T00:00:00Z')"
    await world.restart(rules())
    await refund(world, 10)
    await world.gateway.people.set_roles("clerk", [])
    world.clock.advance(days=5)
    late = await refund(world, 10)
    deny = f'[[rules]]\nname = "no"\ntools = ["refund"]\ndecision = "deny"\nwhen = "{then}"'
    assert list((await replayed(world, rules(more=deny)))[0]) == [late.id]


async def test_tenants_have_budgets_of_their_own_and_altered_records_are_left_out(world):
    both = '[tool.refund]\ntenants = ["default", "acme"]\n'
    await world.restart(rules(more=both))
    await world.gateway.people.add("clerk", tenant="acme")
    await world.refund(90, by=Caller("clerk", tenant="acme"), wait=10)
    await refund(world, 90)
    altered = await refund(world, 90)
    world.sql("UPDATE actions SET run_id = 'other' WHERE id = :id", id=altered.id)
    found, summary = await replayed(world, rules(more=both + budget(100)))
    assert (found, summary["compared"], summary["skipped"]) == ({}, 2, {"record_altered": 1})


def test_the_books_forget_what_is_out_of_every_window():
    books, now, hour = replay._Books(), datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)
    for n in range(10_000):
        now += timedelta(minutes=1)
        charge = Charge("daily", f"customer {n}", Decimal(1), Decimal(5), hour)
        action = Stub(id=n, terms=Stub(decision="allow"), expires_at=now + hour)
        action.sent_at = action.finished_at = None
        books.enter(action, Verdict("allow", (), hour, charges=(charge,)), now)
    assert len(books._ledgers) + len(books._holdings) <= replay._FEWEST_TO_TIDY


@pytest.mark.slow
async def test_an_upstreams_actions_are_replayed_only_while_it_answers(lone, bank):
    await lone.restart(bank.config() + ALLOW)
    action = await lone.propose("pay", PAY, wait=60)
    found, _ = await replayed(lone, bank.config())
    assert (found[action.id]["changed"], found[action.id]["tool_changed"]) == (["decision"], False)
    (bank.folder / "broken").touch()
    assert (await replayed(lone, bank.config()))[1]["skipped"] == {"upstream_unheard": 1}
