"""The insight page's figures, against what the people in a test know that they did."""

import asyncio
import re
from datetime import timedelta
from statistics import median

import pytest
from controlled import amend
from overseen import fates, furnish, live, play
from visiting import words
from world import ADMIN, AGENT, AUDITOR, FINANCE_1, FINANCE_2

from draftgate import Caller, errors
from draftgate.audit.insight import Counting
from draftgate.gateway.erasing import Erasure
from draftgate.web import insight as page_module
from draftgate.web.insight import duration, percent


@pytest.fixture
async def world(world):
    await furnish(world)
    return world


def counted(deeds):
    seconds = sorted(deed.seconds for deed in deeds if deed.seconds is not None)
    if not seconds:
        return fates(deeds), None, None
    slow = next(one for place, one in enumerate(seconds, 1) if 10 * place >= 9 * len(seconds))
    return fates(deeds), median(seconds), slow


def stated(figures):
    return figures.fates, figures.median, figures.slow


async def total(world, period="30d", **options):
    await world.gateway.drain()
    return stated((await world.gateway.insight(AUDITOR, period, **options)).total)


def rows(page, section):
    html = page.text.partition(f'id="{section}"')[2].partition("</section>")[0]
    cells = (re.findall("<t[hd][ >].*?</t[hd]>", row, re.S) for row in html.split("<tr>")[2:])
    table = ([" ".join(re.sub("<[^>]*>", "", cell).split()) for cell in row] for row in cells)
    return {name: rest for name, *rest in table}


async def test_every_figure_agrees_with_a_count_of_what_was_done(world, visit):
    deeds, gateway = await play(world, "approved", 5), world.gateway
    for gap, days in ((70, 2), (20, 9)):  # and so some are too old for each period
        world.clock.advance(days=gap)
        deeds += await live(world, days, 18)
        await gateway.insight(AUDITOR)  # the rest is added to what it has counted
    deeds += await play(world, "rejected", 30)
    assert len(fates(deeds)) == 8

    now = world.clock().replace(minute=0, second=0)
    for period, step, steps in (("24h", 1, 24), ("7d", 24, 7), ("30d", 24, 30), ("13w", 168, 13)):
        end = now + timedelta(hours=1) if step == 1 else now.replace(hour=0) + timedelta(days=1)
        starts = [end - timedelta(hours=step * back) for back in range(steps, 0, -1)]
        within = [deed for deed in deeds if deed.at >= starts[0]]
        found = await gateway.insight(AUDITOR, period)
        assert stated(found.total) == counted(within) and len(within) < len(deeds)
        assert {start: stated(one) for start, one in found.steps.items()} == {
            start: counted(
                [one for one in within if 0 <= (one.at - start) / (end - starts[-1]) < 1]
            )
            for start in starts
        }
        assert {name: stated(one) for name, one in found.tools.items()} == {
            deed.tool: counted([one for one in within if one.tool == deed.tool]) for deed in within
        }
        assert {name: stated(one) for name, one in found.rules.items()} == {
            rule: counted([one for one in within if rule in one.rules])
            for rule in {rule for deed in within for rule in deed.rules}
        }

    under = [deed for deed in within if "refunds" in deed.rules]
    assert await total(world, "13w", rule="refunds", tool="refund") == counted(under)
    count = fates(under)
    settled = count.total() - count["glass"] - count["dropped"]
    shares = [f"{count[fate] / settled:.0%}" for fate in ("rejected", "expired", "amended")]
    page = await (await visit("auditor")).get("/insight?period=13w")
    expected = [f"{len(under)}", f"{settled}", duration(counted(under)[1]), *shares]
    assert rows(page, "rules")["refunds"] == expected
    assert sum(int(cell) for row in rows(page, "volume").values() for cell in row) == len(within)
    assert "style=" not in page.text and "<style" not in page.text

    erasure = Erasure(gateway.store)
    assert len((await erasure.erase(await erasure.plan("requester", ["clerk"]))).erased) > 100
    async with world.node() as fresh:
        assert await fresh.insight(AUDITOR, "13w") == found


async def test_only_a_persons_decision_has_a_time(world):
    gateway = world.gateway
    action, _ = await world.refund(), await world.refund(200_000)
    world.clock.advance(seconds=40)
    await gateway.grant(
        FINANCE_1, action.id, digest=action.digest, uses=1, lasts="1h", vary=["order_id"]
    )
    await world.refund(wait=10)
    for kind in ("glass", "allowed", "denied", "dropped"):
        await play(world, kind, 3)
    found = (await gateway.insight(AUDITOR)).total
    once = ("approved", "waiting", "granted", "glass", "allowed", "denied", "dropped")
    assert stated(found) == (dict.fromkeys(once, 1), 40, 40)
    assert (found.asked, found.allowed, found.settled, found.rate("approved")) == (4, 2, 1, 1)


async def test_a_decision_that_is_taken_back_counts_as_what_followed(world):
    gateway = world.gateway
    vetoed, withdrawn, lapsed = [
        await world.propose("pay", {"summary": f"{n}", "accounts": [f"{n}"]}) for n in range(3)
    ]
    world.clock.advance(seconds=5)
    for action in (vetoed, withdrawn, lapsed):
        await world.approve(action, wait=0)
    assert await total(world) == ({"approved": 3}, 5, 5)
    world.clock.advance(seconds=55)
    await gateway.veto(FINANCE_2, vetoed.id)
    await gateway.withdraw(FINANCE_1, withdrawn.id)
    assert await total(world) == ({"approved": 1, "rejected": 1, "waiting": 1}, 32.5, 60)
    world.clock.advance(hours=2)
    await gateway.sweep()
    assert await total(world) == ({"approved": 1, "rejected": 1, "expired": 1}, 32.5, 60)


async def test_a_rejection_counts_once_however_often_it_is_asked_again(world):
    action = await world.refund()
    await world.gateway.reject(FINANCE_1, action.id)
    await world.propose("refund", action.input)
    await world.gateway.people.add_agent("other")
    await world.propose("refund", action.input, Caller("other", AGENT.acts_for))
    assert (await total(world))[0] == {"rejected": 1, "denied": 1}


async def test_a_rule_is_pointed_out_only_past_the_stated_threshold(world, visit):
    person = await visit("admin")

    async def is_pointed_out():
        page = await person.get("/insight")
        assert ('id="stamps"' in page.text) is ("refunds Always approved" in rows(page, "rules"))
        return 'id="stamps"' in page.text

    for seconds in (*[10] * 17, 500, 500):
        await play(world, "approved", seconds)
    await play(world, "glass", 1)
    assert not await is_pointed_out()  # 19 are too few
    await play(world, "approved", 10)
    assert await is_pointed_out()
    assert "all 20 approved, nine in ten within 10 s" in words(await person.get("/insight"))
    await play(world, "approved", 11)
    assert not await is_pointed_out()
    for _ in range(9):
        await play(world, "approved", 1)
    assert await is_pointed_out()
    await amend(world, await world.refund(), amount=4000)
    assert not await is_pointed_out()


async def test_a_changed_event_is_left_out_and_said(world, visit):
    await play(world, "rejected", 5)
    await world.gateway.seal()
    world.sql("UPDATE events SET type = 'approved' WHERE type = 'denied'")
    assert (await total(world))[0] == {"waiting": 1}
    assert "are left out: 1" in words(await (await visit("auditor")).get("/insight"))


async def test_a_log_that_went_back_is_counted_afresh(world):
    await play(world, "approved", 5)
    [(last,)] = world.sql("SELECT max(seq) FROM events")
    await play(world, "rejected", 5)
    assert (await total(world))[0] == {"approved": 1, "rejected": 1}
    await world.gateway.seal()
    world.sql("DELETE FROM events WHERE seq > :last", last=last)
    assert (await total(world))[0] == {"approved": 1}


async def test_a_long_log_is_counted_in_turns_and_once(world, visit, monkeypatch):
    await asyncio.gather(*(world.refund() for _ in range(600)))
    monkeypatch.setattr(page_module, "PATIENCE", 0)
    page = await (await visit("auditor")).get("/insight")
    assert page.headers["Refresh"] == "0" and re.search(r"Reading the log: 3\d%", words(page))
    further = await world.gateway.insight(AUDITOR, wait=0)
    assert isinstance(further, Counting) and 0.5 < further.done < 0.7
    assert await asyncio.gather(total(world), total(world)) == [({"waiting": 600}, None, None)] * 2


async def test_who_may_see_it_and_what_it_says_of_little(world, visit):
    auditor, approver = await visit("auditor"), await visit("finance-1")
    assert "Nothing was proposed in this period" in words(await auditor.get("/insight"))
    await world.refund()
    text = words(await auditor.get("/insight?period=24h"))
    assert "Nobody has decided." in text and "No request is settled yet." in text
    assert "<b>x" not in (await auditor.get("/insight?tool=<b>x&rule=%00")).text
    assert (await auditor.get("/insight?period=1y")).status_code == 422
    assert (await approver.get("/insight")).status_code == 403
    assert ['href="/insight"' in (await one.get("/")).text for one in (auditor, approver)] == [1, 0]
    for caller in (AGENT, Caller(ADMIN.name, tools=("refund",))):
        with pytest.raises(errors.Forbidden):
            await world.gateway.insight(caller)
    await world.gateway.people.add("auditor", ["auditor"], tenant="other")
    assert (await world.gateway.insight(Caller("auditor", tenant="other"))).total.proposed == 0


def test_figures_are_spelled_without_misleading():
    assert [*map(percent, (None, 0, 0.004, 0.126, 0.996, 1))] == [
        *("—", "0%", "<1%", "13%", ">99%", "100%")
    ]
    assert [*map(duration, (0, 2.54, 59, 60, 150, 3600, 9000, 86_400, 7 * 86_400))] == [
        *("0 s", "2.5 s", "59 s", "1 min", "2.5 min", "1 h", "2.5 h", "24 h", "7 days")
    ]
