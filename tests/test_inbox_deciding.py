"""What an action's page adds to a decision, over HTTP: precedents, secrets, and the next one."""

import logging
import re

import pytest
from changing import propose_changes
from controlled import at_rest, paid, refund, rules
from showcase import RULES, SECRET, furnish, wordy_payout
from visiting import buttons, form_with, listed, offers, words
from world import FINANCE_1, FINANCE_2

from draftgate import Refused
from draftgate.sheet import brief
from draftgate.states import MASK
from draftgate.web.action_wording import delay, headline

ONWARD = "Then open next"


def first_screen(page):
    """Up to the first section."""
    return " ".join(re.sub("<[^>]*>", "", page.text.split("<section")[0]).split())


# Reading


async def test_duplicates_and_rejections_are_flagged_and_precedents_listed(world, visit):
    input, person = world.shop.order(), await visit("finance-1")
    done, other = await world.approve(await world.propose("refund", input)), await world.refund()
    await world.approve(other)
    rejected = await world.propose("refund", input | {"amount": 900})
    assert "duplicate" not in words(await person.open(rejected))
    await world.gateway.reject(FINANCE_2, rejected.id, note="Already <paid>.")
    world.clock.advance(minutes=5)

    page = await person.open(await world.propose("refund", input))
    assert "Likely duplicate of one requested 5 min ago: Done" in first_screen(page)
    assert "A similar request was rejected 5 min ago" in first_screen(page)
    assert listed(page, "related") == [done.id, rejected.id, other.id]
    assert "Rejected finance-2 5 min ago Already <paid>." in words(page)
    assert 'id="related"' not in (await person.open(done)).text


async def test_the_rejection_of_something_else_is_listed_and_no_warning(world, visit):
    await world.gateway.reject(FINANCE_2, (await world.refund()).id)
    page = await (await visit("finance-1")).open(await world.refund())
    assert 'id="rejected"' not in page.text and "Rejected finance-2" in words(page)


async def test_one_who_decides_their_own_request_gets_reject_and_no_cancel(world, visit):
    await world.restart('defaults.approvers = ["requester"]')
    page = await (await visit("clerk")).open(await world.refund())
    assert buttons(page) == ["reject", "approve"]


async def test_a_new_thing_has_no_before(world, visit):
    action = await propose_changes(world, ("notes", None, {"kind": "folder"}))
    assert 'notes Newkind"folder" Parameters' in words(
        await (await visit("finance-1")).open(action)
    )
    shown = {one.label: one.lines for one in brief(await world.get(action, FINANCE_1))}
    assert [*map(str, shown["Changes"])] == ['notes new: {"kind": "folder"}']


async def test_several_actions_on_one_page_repeat_no_id(world, visit):
    await world.restart(rules('delay = "10m"'))
    both = [await refund(world, 500, rationale="It broke.") for _ in range(2)]
    page = await (await visit("finance-1")).get("/several", params={"id": [one.id for one in both]})
    ids = re.findall(r' id="(.*?)"', page.text)
    assert words(page).count("It broke.") == 2 and len(ids) == len({*ids})


async def test_a_cooling_off_is_stated_before_approval(world, visit):
    await world.restart(rules('delay = "10m"'))
    page = await (await visit("finance-1")).open(await refund(world, 500))
    assert "Once approved, it waits 10 min" in first_screen(page)
    assert (delay(90), delay(50 * 3600)) == ("0:01:30", "2 days, 2:00:00")


async def test_an_invalidated_action_shows_what_changed(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    world.shop.orders["ORDER-1"].status = "<b>disputed"
    page = await person.decide(action, "approve")
    assert 'since it was drafted status Then"paid" Now"<b>disputed"' in words(page)
    assert (buttons(page), paid(world)) == ([], [])


async def test_a_long_summary_is_whole_on_the_page(world, visit):
    await furnish(world)
    action = await wordy_payout(world)
    page = await (await visit("finance-1")).open(action)
    assert action.summary in page.text.partition('id="summary"')[2].partition("</section>")[0]
    assert "+11 more" in first_screen(page) and "approve" in buttons(page)


@pytest.mark.parametrize("start", ["word ", "付", "path/"])
def test_a_headline_never_ends_inside_a_number(start):
    for count in range(1, 80):
        shown = headline(f"{start * count}1,250,000.00 {start * 80}")
        assert shown.endswith(" …") and ("1" not in shown or "1,250,000.00" in shown)


async def test_invisible_characters_are_spelled_out_in_every_place(world, visit):
    hidden, spelled = "\u202e\u200b\u2028\r\x1b", "⟨U+202E⟩⟨U+200B⟩⟨U+2028⟩⟨U+000D⟩⟨U+001B⟩"
    await furnish(world)
    text = f"{hidden}مرحبا こんにちは"
    person, input = await visit("finance-1"), {"summary": text, "accounts": [text]}
    twin = await world.propose("pay", input)
    mail = await world.propose("mail.send", {"to": text, "extra": {text: text}}, rationale=text)
    pages = [await person.open(await world.propose("pay", input)), await person.open(mail)]
    pages += [await person.open(mail, "amend"), await person.decide(twin, "reject", onward="on")]
    for page in pages:
        assert not set(hidden) & set(page.text)
        assert f"{spelled}مرحبا こんにちは" in words(page)
    await person.submit(pages[1], "approve")
    assert [write.params for write in world.shop.writes] == [mail.params]


async def test_the_page_speaks_chinese_and_leaves_values_alone(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    person.http.headers["Accept-Language"] = "zh-CN"
    shown = words(await person.decide(action, "approve"))
    for part in (
        "不可撤销",
        "并经目标系统确认",
        '变更前"paid"',
        "finance-1 已批准",
        "已提交审批",
    ):
        assert part in shown
    assert paid(world) == [5000]


async def test_the_page_gives_the_gateways_reasons_in_chinese(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    person.http.headers["Accept-Language"] = "zh-CN"
    world.shop.faults["reply"] = OSError()
    await person.decide(action, "approve")
    await at_rest(world, action)
    assert "请填写在目标系统中的核实结果" in words(await person.decide(action, "did_not_happen"))
    page = await person.decide(action, "did_not_happen", note="Not in the ledger.")
    assert "finance-1 核实该操作并未发生" in words(page)


# Sensitive values


async def test_a_secret_shows_only_in_the_answer_to_a_recorded_post(world, visit, caplog):
    caplog.set_level(logging.INFO)
    await furnish(world)
    action = await world.propose("set_password", {"user": "u-1", "password": SECRET})
    person = await visit("finance-1")
    page = await person.open(action)
    assert buttons(page) == ["reveal", "reject", "approve"] and MASK in page.text

    shown = await person.press(page, "reveal", note="Half a thought")
    assert (shown.history, shown.headers["Cache-Control"]) == ([], "no-store")
    assert f'"{SECRET}"' in words(shown) and "Sensitive values revealed finance-1" in words(shown)
    assert SECRET not in shown.text.partition("<body>")[0]  # a title goes into the history
    assert form_with(shown, "approve").values["note"] == "Half a thought"

    others = [page, await person.press(page, "reveal", token="")]
    for path in ("?verb=reveal", "/progress", "/amend", "/grant"):
        others.append(await person.get(action.url + path))
    for name in ("clerk", "auditor", "admin"):
        reader = await visit(name)
        others += [await reader.open(action), await reader.decide(action, "reveal")]
        assert "reveal" not in buttons(others[-2]) and others[-1].status_code == 403
    others += [await person.submit(shown, "approve"), await person.press(page, "reveal")]
    for text in (caplog.text, *(one.text for one in others)):
        assert SECRET not in text and "old-dummy" not in text
    assert (await world.story(action)).count("revealed") == 1
    assert world.shop.writes == [("u-1", SECRET)]


@pytest.mark.parametrize(
    ("name", "path", "verb"),
    [("finance-1", None, "approve"), ("on-call", "break-glass", "break_glass")],
)
async def test_reveal_takes_the_place_of_a_button_that_would_authorize_unseen(
    world, visit, name, path, verb
):
    await furnish(world)
    action = await world.propose("set_password", {"user": "the-root-user", "password": "root"})
    person = await visit(name)
    assert {"grant", "break-glass"}.isdisjoint(offers(await person.open(action)))
    page = await person.open(action, path)
    assert "A sensitive value also masks user" in first_screen(page)
    assert buttons(page)[-1] == "reveal" and verb not in buttons(page)
    assert (await person.press(page, verb, note="Now.")).status_code == 409
    assert world.shop.writes == []

    shown = await person.submit(page, "reveal")
    assert "the-root-user" in words(shown)
    await person.submit(shown, verb, note="Now.")
    assert world.shop.writes == [("the-root-user", "root")]


# Going on


async def test_a_queue_is_cleared_one_after_another(world, visit):
    actions, person = [], await visit("finance-1")
    for amount in (600, 700, 200_000, 900):
        actions.append(await world.refund(amount))
        world.clock.advance(seconds=1)
    page = await person.submit(await person.open(actions[3]), "approve", note="Only for this.")
    assert "Last one: Done Refund 9.00 EUR" in first_screen(page)
    assert form_with(page, "approve").values["note"] == ""
    page = await person.submit(page, "approve")
    assert "Last one: You approved Refund 2000.00 EUR" in first_screen(page)
    page = await person.submit(page, "reject")
    assert "Last one: Rejected Refund 7.00 EUR" in first_screen(page) and ONWARD not in words(page)
    page = await person.submit(page, "approve")
    assert page.url == actions[0].url and paid(world) == [900, 600]


async def test_sending_a_form_twice_never_decides_the_next(world, visit):
    following, first, person = (
        await world.refund(600),
        await world.refund(),
        await visit("finance-1"),
    )
    page = await person.open(first)
    for _ in range(2):
        await person.submit(page, "approve")
    assert ((await at_rest(world, following)).state, paid(world)) == ("pending", [5000])


async def test_a_refusal_and_a_failure_stay_on_their_page(world, visit):
    _, action, person = await world.refund(), await world.refund(), await visit("finance-1")
    page = await person.submit(await person.open(action), "approve", digest="sha256:other")
    assert page.url == action.url and form_with(page, "approve")[ONWARD] == "on"
    world.shop.faults["write"] = Refused("Closed.")
    page = await person.submit(page, "approve")
    assert page.url == action.url and "Failed It did not happen." in first_screen(page)


async def test_a_link_cannot_claim_a_decision_or_show_what_is_not_yours(world, visit):
    await furnish(
        world, RULES.replace('["pay"]', '["mail.send"]').replace('["finance"]\nd', '["x"]\nd')
    )
    hidden = await world.propose("mail.send", {"to": "a"})
    action, theirs = await world.refund(), await world.approve(await world.refund(), FINANCE_2)
    person = await visit("finance-1")
    for after in (hidden.id, theirs.id, "<nonsense>"):
        page = await person.get(action.url, params={"after": after})
        assert page.status_code == 200 and "Last one" not in words(page)
    assert (await person.get(f"{hidden.url}/progress")).status_code == 404


async def test_progress_changes_with_the_action_and_nothing_refreshes_the_page(world, visit):
    action, person = await world.refund(), await visit("auditor")
    write, seen = world.shop.hold("write"), []

    async def look():
        page, progress = await person.open(action), (await person.open(action, "progress")).json()
        assert "refresh" not in page.headers and "http-equiv" not in page.text
        assert f'data-version="{progress["version"]}"' in page.text
        seen.append(progress)

    await look()
    world.clock.advance(minutes=1)
    await look()
    await world.approve(action, FINANCE_1, wait=0)
    await write.reached.wait()
    await look()
    write.opened.set()
    await at_rest(world, action)
    await look()
    assert [one["wait"] for one in seen] == [10, 10, 2, 0]
    assert [one["clock"] for one in seen] == ["30 min left", "29 min left", "", ""]
    assert len({one["version"] for one in seen}) == 3


@pytest.mark.parametrize(
    ("fault", "error", "is_first"),
    [
        (OSError("reset"), "refund raised OSError.", False),
        (Refused("The limit was raised today."), "The limit was raised today.", True),
    ],
)
async def test_only_an_error_meant_for_people_is_on_the_first_screen(
    world, visit, fault, error, is_first
):
    world.shop.faults["write"] = fault
    page = await (await visit("finance-1")).open(await world.approve(await world.refund()))
    assert (error in first_screen(page)) is is_first
    assert error in words(page).partition("Full record")[2]
