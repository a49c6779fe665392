"""The inbox's forms over HTTP: deciding, and settling what is in doubt."""

import re
from html import unescape

from undoable import look_again, with_undo
from visiting import buttons, listed, words
from world import ADMIN, FINANCE_2

from draftgate import Refused

# Deciding


async def test_expired_stale_and_decided_each_read_differently_and_keep_the_note(world, visit):
    person = await visit("finance-1")
    stale, decided, expired = [await person.open(await world.refund()) for _ in range(3)]
    await world.gateway.reject(FINANCE_2, decided.url.path.rpartition("/")[2])
    note = "rang </textarea> the bank"

    answer = await person.press(stale, "approve", digest="sha256:other", note=note)
    assert "Your page was out of date" in words(answer)
    assert unescape(re.search(r"<textarea.*>\n(.*?)</textarea>", answer.text)[1]) == note

    answer = await person.press(decided, "approve", note=note)
    assert "Already decided finance-2 has rejected" in words(answer)
    assert note in words(answer)

    world.clock.advance(minutes=30)
    answer = await person.press(expired, "approve", note=note)
    assert "this has expired" in words(answer)
    assert note in words(answer)
    assert (buttons(answer), world.shop.writes) == ([], [])


async def test_a_double_click_refunds_once(world, visit):
    person = await visit("finance-1")
    page = await person.open(await world.refund())
    for _ in range(2):
        assert "the target system confirms it" in words(await person.press(page, "approve"))
    assert len(world.shop.writes) == 1


async def test_a_target_that_changed_is_explained(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    world.shop.orders["ORDER-1"].status = "disputed"
    assert "The target changed" in words(await person.decide(action, "approve"))
    assert world.shop.writes == []


async def test_a_rejection_carries_its_note_and_can_be_lifted(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    page = await person.decide(action, "reject", note="Not ours.\r\nAsk billing.")
    assert "finance-1 rejected it" in words(page)
    assert (await world.get(action)).approvals[0].note == "Not ours.\nAsk billing."
    assert "may now be requested again" in words(await person.press(page, "reopen"))
    assert (await world.propose("refund", action.input)).state == "pending"


async def test_the_requester_cancels(world, visit):
    action = await world.refund()
    page = await (await visit("clerk")).decide(action, "cancel", note="wrong order")
    assert "wrong order" in words(page)
    assert (await world.get(action)).state == "cancelled"


async def test_an_unknown_outcome_is_resolved_and_then_retried(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    world.shop.faults["write"] = OSError("password=dummy")
    page = await person.decide(action, "approve")
    assert buttons(page) == ["did_not_happen", "happened"]
    assert listed(await person.get("/"), "unknown") == [action.id]
    assert "password=dummy" not in page.text
    assert "password=dummy" in (await (await visit(ADMIN.name)).open(action)).text

    assert "Say what you found" in words(await person.press(page, "did_not_happen"))
    page = await person.press(page, "did_not_happen", note="No refund in the ledger.")
    world.shop.faults.clear()
    assert "the target system confirms it" in words(await person.press(page, "retry"))
    assert len(world.shop.writes) == 1


async def test_a_refusal_by_the_target_is_shown_as_text(world, visit):
    world.shop.faults["write"] = Refused("<b>card\u202e closed")
    page = await (await visit("finance-1")).decide(await world.refund(), "approve")
    assert "Failed It did not happen. <b>card⟨U+202E⟩ closed" in words(page)


# Recovery


async def test_a_page_says_before_approval_whether_there_is_an_undo(world, visit):
    await with_undo(world)
    person, refund = await visit("finance-1"), await world.refund()
    page = await person.open(refund)
    assert "Can be undone" in words(page) and "undo" not in buttons(page)
    mail = await world.propose("mail.send", {"to": "a"})
    assert "Cannot be undone" in words(await person.open(mail))


async def test_a_double_click_on_undo_leads_to_one_action_that_no_agent_sent(world, visit):
    await with_undo(world)
    person, refund = await visit("clerk"), await world.approve(await world.refund())
    page = await person.open(refund)
    first, second = [await person.press(page, "undo", note="Wrong order.") for _ in range(2)]
    undo_id = (await world.get(refund)).undo_id
    assert first.url.path == second.url.path == f"/actions/{undo_id}"
    assert listed(first, "undoes") == [refund.id] and "Wrong order." in words(first)
    assert "the agent" not in words(first).lower() and "as recorded" in words(first)
    assert listed(await person.open(refund), "undo")[0] == undo_id
    assert len(world.shop.writes) == 1


async def test_doubts_stand_first_and_say_who_will_settle_them(world, visit):
    world.shop.faults["reply"] = OSError()
    mail = await world.approve(await world.propose("mail.send", {"to": "a"}))
    refund = await world.approve(await world.refund())
    person, waiting = await visit("finance-1"), await world.refund()
    queue = await person.get("/")
    assert listed(queue) == [mail.id, refund.id, waiting.id]
    assert re.findall("Needs you|Still checking", words(queue)) == ["Needs you", "Still checking"]
    assert "Needs someone else" in words(await (await visit("auditor")).get("/"))
    assert "A person must look" in words(await person.open(mail))
    assert "still checking by itself" in words(await person.open(refund))

    await look_again(world, refund)
    assert listed(await person.get("/"), "unknown") == [mail.id]
    world.shop.orders["ORDER-1"].status = "paid"
    page = await person.open(await world.propose("refund", refund.input))
    assert "Likely duplicate" in words(page) and listed(page, "repeats") == [refund.id]


async def test_a_write_that_is_not_confirmed_yet_does_not_look_done(world, visit):
    world.shop.faults["verify"] = OSError()
    page = await (await visit("finance-1")).decide(await world.refund(), "approve")
    assert "Sent, still checking" in words(page) and "Done" not in words(page)


async def test_a_page_that_is_unavailable_says_when_to_come_back(world, visit):
    await with_undo(world)
    person, refund = await visit("clerk"), await world.approve(await world.refund())
    world.shop.faults["draft undo"] = OSError()
    page = await person.decide(refund, "undo", note="Keep me.")
    assert (page.status_code, page.headers["Retry-After"]) == (503, "1")
    assert "Keep me." in page.text
