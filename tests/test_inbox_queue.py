"""The inbox's lists, and deciding several actions at once, over HTTP."""

import re
from html import unescape

import pytest
from authenticator import enrolled
from controlled import ON_CALL, refused
from queued import RULES, credits, furnish
from visiting import buttons, form_with, listed, words
from world import AGENT, CLERK, FINANCE_1, FINANCE_2

from draftgate import Sensitive, errors, tool
from draftgate.gateway import listing


async def older(person, page):
    return await person.get(unescape(re.search(r'rel="next" href="(.*?)"', page.text)[1]))


async def review(person, actions):
    return await person.get("/several", params={"id": [action.id for action in actions]})


async def paid(world):
    await world.gateway.drain()
    return sorted(write.params.get("customer", "") for write in world.shop.writes)


# Lists


async def test_the_queue_counts_and_pages_through_what_waits_for_me(world, visit):
    done, voted = await world.refund(), await world.refund(200_000)
    await world.approve(done)
    await world.approve(voted, FINANCE_1, wait=0)
    person = await visit("finance-1")
    assert "Nothing is waiting for you" in words(await person.get("/"))
    assert listed(await person.get("/lists/history")) == [voted.id, done.id]

    waiting = [(await world.refund()).id for _ in range(52)]
    queue = await person.get("/")
    assert "for ORDER-54 High risk for clerk 30 min left" in words(queue)
    assert "<title>(50+) Inbox" in queue.text
    assert listed(queue) + listed(await older(person, queue)) == waiting[::-1]
    assert (await person.get("/lists/history?cursor=nonsense")).status_code == 422
    assert (await person.get("/lists/nonsense")).status_code == 404


async def test_a_row_gives_the_values_that_its_summary_leaves_out(world, visit):
    await world.propose("mail.send", {"to": "<b>sales"})
    await world.refund()
    rows = words(await (await visit("finance-1")).get("/"))
    assert 'Send a mail. to: "<b>sales"' in rows and "amount: 5000" not in rows


async def test_each_list_holds_what_concerns_its_reader(world, visit):
    await furnish(world)
    await world.gateway.people.add(ON_CALL.name, ["sre"])
    broken, pending = await world.refund(), await world.refund()
    await world.gateway.break_glass(ON_CALL, broken.id, digest=broken.digest, reason="x", wait=10)
    world.shop.faults["reply"] = OSError()
    unknown = await world.approve(await world.propose("mail.send", {"to": "a"}))
    own = await world.propose("mail.send", {"to": "b"}, FINANCE_1)

    person, on_call = await visit("finance-1"), await visit("on-call")
    assert listed(await person.get("/"), "waiting") == [pending.id]
    assert listed(await person.get("/lists/attention")) == [broken.id, unknown.id]
    assert listed(await person.get("/lists/mine?requester=clerk")) == [own.id]
    assert 'id="glass"' not in (await person.get("/")).text
    assert listed(await on_call.get("/"), "glass") == [pending.id]
    intern = await visit("intern")
    for path in ("/", "/lists/attention", "/lists/history", "/lists/history?search=refund"):
        assert listed(await intern.get(path)) == []


async def test_filters_and_search_narrow_a_list_and_stay_in_its_form(world, visit):
    await furnish(world)
    second, first = await credits(world, 2)
    refund = await world.approve(await world.refund())
    read = await world.propose("order.get", refund.input, FINANCE_2, wait=10)
    person = await visit("admin")
    for query, found in [
        ("", [refund, second, first]),
        ("reads=on", [read, refund, second, first]),
        ("reads=on&requester=finance-2", [read]),
        ("search=c-1+7.50", [first]),
        ("risk=medium&state=pending&tool=credit&requester=&search=", [second, first]),
        ("state=completed", [refund]),
        ("search=%22><b>", []),
    ]:
        page = await person.get(f"/lists/history?{query}")
        assert listed(page) == [action.id for action in found]
    assert 'value="&#34;&gt;&lt;b&gt;"' in page.text and "Nothing matches" in words(page)
    for query in ("risk=dire", "state=odd", "search=%00", f"tool={'x' * 5000}"):
        assert (await person.get(f"/lists/history?{query}")).status_code == 422


async def test_a_search_that_ends_early_does_not_say_that_nothing_matches(
    world, visit, monkeypatch
):
    monkeypatch.setattr(listing, "_MOST_PASSED_OVER", 2)
    wanted = await world.propose("mail.send", {"to": "salt"})
    for _ in range(3):
        await world.refund()  # each has a salt in its record
    person = await visit("admin")
    page = await person.get("/lists/history?search=salt")
    assert "Nothing found so far" in words(page)
    assert listed(await older(person, page)) == [wanted.id]


async def test_a_row_never_ends_inside_a_number(world, visit):
    await furnish(world)
    await world.propose("credit", {"customer": "长" * 55 + "1234567890" * 20, "amount": 1})
    rows = words(await (await visit("finance-1")).get("/"))
    assert "长 …" in rows and "123" not in rows


# Several at once


async def test_several_are_shown_whole_and_each_has_its_own_result(world, visit):
    await furnish(world)
    stale, taken, second, first = await credits(world, 4)
    high, person = await world.refund(), await visit("finance-1")
    page = await review(person, [first, second, taken, stale, high])
    assert re.search('Before0 After750.*amount ?750.*customer ?"C-1"', words(page))
    assert "Approve 4 of 5" in words(page) and "It is high risk" in words(page)
    assert high.digest not in page.text and await paid(world) == []

    await world.gateway.reject(FINANCE_2, taken.id)
    for _ in range(2):  # as after a double click
        results = await person.submit(
            page, "approve", note="Batch 7.", **{f"digest_{stale.id}": first.digest}
        )
        assert "You approved 2 of 4" in words(results)
        assert await paid(world) == ["C-1", "C-2"]
    assert listed(results, "decided") == [first.id, second.id]
    assert listed(results, "refused") == [taken.id, stale.id]
    assert listed(results, "left") == [high.id]
    assert re.search("Already decided.*Your page was out of date", words(results))
    assert (await world.get(first)).approvals[0].note == "Batch 7."


async def test_several_of_any_risk_are_rejected(world, visit):
    actions, person = [await world.refund() for _ in range(3)], await visit("finance-1")
    page = await review(person, actions[:2])
    assert buttons(page) == ["reject"]
    assert (await person.submit(page, "reject", token="")).status_code == 403
    assert "You rejected 2 of 2" in words(await person.submit(page, "reject"))
    assert [(await world.get(one)).state for one in actions] == ["denied", "denied", "pending"]
    assert "There is nothing to decide" in words(await review(person, actions[:2]))
    assert "ORDER" not in (await review(await visit("intern"), actions)).text
    for chosen in ([], actions * 17):
        assert (await review(person, chosen)).status_code == 422


@pytest.mark.parametrize("why", ["high risk", "passkey", "reveal", "too long"])
async def test_the_gateway_keeps_some_to_their_own_page_whatever_the_form_says(world, visit, why):
    @tool(risk="low")
    async def set_password(user: str, password: Sensitive[str]):
        world.shop.writes.append(user)

    if why == "reveal":
        await world.restart("", [set_password])
        action = await world.propose("set_password", {"user": "the-root", "password": "root"})
    else:
        await furnish(
            world, RULES.replace("grants = true", f"passkey = {why == 'passkey'}".lower())
        )
        await enrolled(world, FINANCE_1)
        customer = "x" * 20_000 if why == "too long" else "C-1"
        action = await (
            world.refund()
            if why == "high risk"
            else world.propose("credit", {"customer": customer, "amount": 1})
        )
    person = await visit("finance-1")
    page = await review(person, [action])
    assert why in words(page) and buttons(page) == ["reject"]

    fields = form_with(page, "reject").values | {f"digest_{action.id}": action.digest}
    results = await person.http.post("/several", data=fields | {"verb": "approve"})
    assert "You approved 0 of 1" in words(results) and why in words(results)
    assert ((await world.get(action)).approvals, await paid(world)) == ([], [])
    assert (await world.story(action))[-1] == "approve_refused"


@pytest.mark.parametrize("precedent", ["ran", "twin", "rejected", "cancelled", "elsewhere"])
async def test_a_duplicate_or_what_follows_a_rejection_is_kept_to_its_page(world, visit, precedent):
    await furnish(world)
    person, same = await visit("finance-1"), {"customer": "C", "amount": 900}
    (other,) = await credits(world, 1)
    action = await world.propose("credit", same)
    before = await review(person, [action, other])
    differences = {"rejected": {"amount": 901}, "elsewhere": {"customer": "D"}}
    earlier = await world.propose("credit", same | differences.get(precedent, {}))
    if precedent == "ran":
        await world.approve(earlier)
    elif precedent == "cancelled":
        await world.gateway.cancel(CLERK, earlier.id)
    elif precedent != "twin":
        await world.gateway.reject(FINANCE_2, earlier.id)

    why = {"ran": "likely duplicate", "twin": "likely duplicate", "rejected": "was rejected"}
    page = await review(person, [action, earlier, other])
    results = await person.submit(before, "approve")  # a page that knew nothing of it
    if precedent in why:
        assert why[precedent] in words(page) and why[precedent] in words(results)
        assert action.digest not in page.text and earlier.digest not in page.text
        assert await paid(world) == ["C"] * (precedent == "ran") + ["C-1"]
    else:
        assert await paid(world) == ["C", "C-1"]


async def test_among_several_one_sees_what_was_sent_changed_and_noted(world, visit):
    await furnish(world, f'{RULES}\n[tool.refund]\nrisk = "medium"')
    world.shop.order(200_000)
    refund = await world.propose("refund", {"order_id": " order-1"})
    await world.gateway.approve(FINANCE_2, refund.id, digest=refund.digest, note="Is it the VAT?")
    mail = await world.propose("mail.send", {"to": "a"})
    mail = await world.gateway.amend(CLERK, mail.id, {"to": "b"}, digest=mail.digest)
    page = await review(await visit("finance-1"), [refund, mail])
    for part in ('The agent sent " order-1"', "Is it the VAT?", 'Before"a" After"b"'):
        assert part in words(page)
    assert f'href="/actions/{refund.id}#approvals">1 of 2 approvals' in page.text


async def test_nobody_gains_a_vote_by_approving_several(world):
    await furnish(world)
    (action,) = await credits(world, 1)
    digests = {action.id: action.digest, "act_none": ""}
    for caller, code in ((AGENT, "forbidden"), (CLERK, "self_approval")):
        results = await world.gateway.approve_several(caller, digests)
        assert [one.refusal.code for one in results] == [code, "not_found"]
    await refused(errors.InvalidInput, world.gateway.approve_several(FINANCE_1, {}))
    assert await paid(world) == []


async def test_among_several_markup_stays_text_and_hidden_characters_show(world, visit):
    await furnish(world)
    customer = "<img src=x>\u202e\x1b مرحبا"
    action = await world.propose("credit", {"customer": customer, "amount": 1}, rationale=customer)
    person = await visit("finance-1")
    for page in (await person.get("/"), await review(person, [action])):
        assert "<img src=x>⟨U+202E⟩⟨U+001B⟩ مرحبا" in words(page)
        assert "<img" not in page.text and not {"\u202e", "\x1b"} & {*page.text}
    await person.submit(page, "approve")
    assert await paid(world) == [customer]
