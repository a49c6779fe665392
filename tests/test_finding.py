"""Filters and search, related actions, and what an invalidated action found instead."""

from hashlib import sha256

import pytest
from controlled import refused
from world import ADMIN, AGENT, FINANCE_1, FINANCE_2, INTERN

from draftgate import Caller, errors
from draftgate.gateway import listing
from draftgate.store import finding
from draftgate.store.batch import Batch


async def listed(world, by=ADMIN, **wanted):
    return [action.id for action in (await world.gateway.actions(by, **wanted)).items]


@pytest.mark.parametrize(
    "words", ["ÜBER", "büro@EXAMPLE.com", "财务", '"50%"', "über   mail.send", "a\\b", "ΩΜΈΓΑ"]
)
async def test_a_search_finds_words_in_any_case_and_script(world, words):
    wanted = await world.propose("mail.send", {"to": 'Über Büro@example.com 财务 "50%" a\\b Ωμέγα'})
    await world.propose("mail.send", {"to": "uber buro 财 50 a b"})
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


async def test_a_search_reads_only_so_many_for_a_page(world, monkeypatch):
    monkeypatch.setattr(finding, "MOST_SEARCHED", 2)
    wanted, *others = [await world.propose("mail.send", {"to": to}) for to in ("zebra", "a", "b")]
    first = await world.gateway.actions(ADMIN, search="zebra", limit=1)
    assert (first.items, first.next) == ([], others[0].id)
    assert await listed(world, search="zebra", cursor=first.next) == [wanted.id]


async def test_pages_keep_their_order_over_more_shelves_than_rows(world):
    made = []
    for decide in (None, world.gateway.reject, world.gateway.cancel) * 2:
        for action in (await world.refund(), await world.refund(by=FINANCE_2)):
            made.append(action.id)
            if decide and action.state == "pending":
                await decide(ADMIN, action.id)
    for caller in (ADMIN, FINANCE_2):
        found, cursor = [], None
        for _ in made:
            page = await world.gateway.actions(caller, limit=1, cursor=cursor)
            found, cursor = [*found, page.items[0].id], page.next
        assert (found, cursor) == (made[::-1], None)


async def test_an_edited_shelf_shows_nobody_an_action(world):
    action = await world.refund()
    label = "intern\tpending\t,,\thigh\t\trefund\t"
    world.sql("UPDATE actions SET own_shelf = :label, shelf = 'nonsense'", label=label)
    assert await listed(world, INTERN) == await listed(world) == []
    await refused(errors.RecordAltered, world.approve(action))


async def test_more_approvers_than_an_index_holds_find_their_action_and_nobody_else(world):
    roles = [sha256(bytes(number)).hexdigest() for number in range(80)]  # these do not compress
    await world.restart(f"defaults.approvers = {[*roles, 'requester']}")
    await world.gateway.people.add("last", [roles[-1]])
    action = await world.refund(by=FINANCE_2)
    for caller in (Caller("last"), FINANCE_2):
        assert await listed(world, caller, waiting_for_me=True) == [action.id]
    assert await listed(world, INTERN) == await listed(world, FINANCE_1) == []


async def test_an_altered_write_is_not_left_out_as_a_routine_read(world):
    action = await world.refund(100, execute="manual")
    world.sql("UPDATE actions SET run_id = 'other'")
    await refused(errors.RecordAltered, world.execute(action))
    assert await listed(world, without_routine_reads=True) == [action.id]


async def test_an_erased_write_is_not_left_out_as_a_routine_read(world):
    action, erasure = await world.refund(100, wait=10), world.gateway.erasure
    await erasure.erase(await erasure.plan("action", [action.id]))
    assert await listed(world, without_routine_reads=True) == [action.id]


async def test_what_a_caller_cannot_see_adds_no_steps_to_their_list_or_events(lone):
    own = await lone.refund(by=FINANCE_2, run_id="own")
    actor = await lone.gateway.identify(INTERN)
    owner = await lone.gateway.identify(FINANCE_2)

    def steps(batch: Batch):
        counted, driver = [], batch.connection.connection.driver_connection
        driver.set_progress_handler(lambda: counted.append(1), 1)
        listing.actions(batch, actor, finding.Filter(), 50, None)
        listing.actions(batch, owner, finding.Filter(requester=FINANCE_2.name), 50, None)
        listing.events(batch, owner, "own", own.id, 50, None)
        driver.set_progress_handler(None, 1)
        return len(counted)

    async def after(count):
        for _ in range(count):
            await lone.refund()
        return await lone.gateway.store.search("default", steps)

    assert await after(2) + 40 > await after(40)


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
