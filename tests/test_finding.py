"""Filters and search, related actions, and what an invalidated action found instead."""

import pytest
from controlled import refused
from world import ADMIN, AGENT, FINANCE_1, FINANCE_2, INTERN

from draftgate import errors
from draftgate.gateway import listing


async def listed(world, by=ADMIN, **wanted):
    return [action.id for action in (await world.gateway.actions(by, **wanted)).items]


@pytest.mark.parametrize(
    "words", ["ÜBER", "müller@EXAMPLE.com", "张伟", '"50%"', "über   mail.send", "a\\b", "ΩΜΈΓΑ"]
)
async def test_a_search_finds_words_in_any_case_and_script(world, words):
    wanted = await world.propose(
        "mail.send", {"to": 'Über Müller@example.com 张伟 "50%" a\\b Ωμέγα'}
    )
    await world.propose("mail.send", {"to": "uber muller 张 50 a b"})
    assert await listed(world, search=words) == [wanted.id]
    assert await listed(world, INTERN, search=words) == []
    await refused(errors.Forbidden, listed(world, AGENT, search=words))


async def test_a_search_with_many_near_misses_goes_on_from_its_cursor(world, monkeypatch):
    monkeypatch.setattr(listing, "_MOST_PASSED_OVER", 3)
    wanted = await world.propose("mail.send", {"to": "salt"})  # each record has a field so named
    for number in range(6):
        await world.propose("mail.send", {"to": str(number)})
    first = await world.gateway.actions(ADMIN, search="salt")
    assert first.items == []
    assert await listed(world, search="salt", cursor=first.next) == [wanted.id]


async def test_filters(world):
    order = world.shop.order(5000)
    refund, own = await world.propose("refund", order), await world.refund(by=FINANCE_2)
    read = await world.propose("order.get", {"order_id": order["order_id"]}, wait=10)
    assert await listed(world, requester="Finance-2") == [own.id]
    assert await listed(world, risk=refund.risk, without_routine_reads=True) == [own.id, refund.id]
    assert await listed(world, risk="medium") == []
    assert await listed(world, requester="clerk") == [read.id, refund.id]


async def test_related_actions_and_what_changed_under_one(world):
    order, gateway = world.shop.order(5000), world.gateway
    earlier, rejected = await world.refund(), await world.refund()
    await world.approve(earlier)
    await gateway.reject(FINANCE_1, rejected.id)
    twin, action = [await world.propose("refund", order) for _ in range(2)]

    related = await gateway.related(FINANCE_1, action.id)
    found = (related.duplicates, related.rejections, related.similar)
    assert [[one.id for one in some] for some in found] == [[twin.id], [rejected.id], [earlier.id]]
    await refused(errors.NotFound, gateway.related(INTERN, action.id))

    world.shop.orders[order["order_id"]].status = "disputed"
    stale = await world.approve(action)
    assert stale.drift == [{"field": "status", "before": "paid", "after": "disputed"}]
    assert (await world.get(action, AGENT)).drift is None
