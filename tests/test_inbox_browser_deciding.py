"""Deciding in Chromium, with JavaScript, on a phone and on a desktop."""

import pytest
from controlled import at_rest, paid
from playwright.async_api import expect
from queued import DESKTOP, PHONE, sign_in
from showcase import SECRET, furnish, wordy_payout
from signing_browser import phones, press
from world import FINANCE_2

pytestmark = pytest.mark.slow

PATIENCE = 40_000  # milliseconds; a waiting action's page asks every ten seconds

on_both = pytest.mark.parametrize("page", [PHONE, DESKTOP], ids=["phone", "desktop"], indirect=True)


@pytest.fixture
async def world(lone):
    await furnish(lone)
    async with lone.served():
        yield lone


@pytest.fixture
async def device(world):
    async with phones() as device:
        yield device


@pytest.fixture
async def page(request, device):
    page, complaints = await device(), []
    page.on("pageerror", complaints.append)
    await page.set_viewport_size(getattr(request, "param", PHONE))
    yield page
    assert complaints == []


async def open_as(page, world, name, action):
    await sign_in(page, world, name)
    await page.goto(action.url)


async def says(page, words):
    await expect(page.get_by_role("status")).to_contain_text(words, timeout=PATIENCE)


@pytest.mark.parametrize(
    ("locale", "words"),
    [
        ("en", "Pay 1,204,000.50 EUR to the suppliers of the northern depot "),
        ("zh-CN", "向北方仓库的供应商支付 1,204,000.50 欧元货款。"),
    ],
    ids=["en", "zh"],
)
async def test_the_first_screen_holds_the_essentials_of_a_wordy_action(
    world, device, locale, words
):
    page, last = await device(locale=locale), await world.approve(await world.refund())
    await sign_in(page, world, "finance-1")
    await page.goto(f"{(await wordy_payout(world, words)).url}?after={last.id}")
    bar = await page.locator("#decide").bounding_box()
    for part in ("#previous", ".subject", "#duplicate", "#rejected", "#delay"):
        box = await page.locator(part).bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= bar["y"], part
    for verb in ("approve", "reject"):
        await expect(page.locator(f"[value={verb}]")).to_be_in_viewport(ratio=1)
    for width in (PHONE["width"], 320):
        await page.set_viewport_size(PHONE | {"width": width})
        assert await page.evaluate("document.documentElement.scrollWidth") == width


@on_both
async def test_one_is_amended_and_approved_and_the_next_rejected(world, page):
    _, action = await world.refund(700), await world.refund(900)
    await open_as(page, world, "finance-1", action)
    await press(page, "Change values", "link")
    await page.get_by_label("amount").fill("450")
    await press(page, "Save as a new request")
    await press(page, "Approve")
    await expect(page.locator("#previous")).to_contain_text("Done", timeout=PATIENCE)
    await expect(page.get_by_role("heading", level=1)).to_contain_text("7.00 EUR")
    await page.get_by_label("Note").fill("Not ours.")
    await press(page, "Reject")
    await says(page, "finance-1 rejected it")
    assert paid(world) == [450]


@on_both
async def test_two_people_approve_and_one_has_it_undone(world, page):
    action = await world.refund(200_000)
    for name, said in (("finance-1", "still needs someone else"), ("finance-2", "confirms it")):
        assert paid(world) == []
        await open_as(page, world, name, action)
        await press(page, "Approve")
        await says(page, said)
    await press(page, "Request undo")
    undo = await world.get(await world.get(action), FINANCE_2)
    await sign_in(page, world, "finance-1")
    await page.goto(action.url.replace(action.id, undo.undo_id))
    await press(page, "Approve")
    await says(page, "confirms it")
    assert [write.tool for write in world.shop.writes] == ["refund", "refund.undo"]


@on_both
async def test_glass_is_broken_and_the_unknown_outcome_resolved(world, page):
    action = await world.refund()
    world.shop.faults["reply"] = OSError()
    await open_as(page, world, "on-call", action)
    await press(page, "Break glass", "link")
    await page.get_by_label("Why can this not wait?").fill("The chargeback lands at noon.")
    await press(page, "Break glass and authorize")
    await says(page, "Outcome unknown")
    await open_as(page, world, "finance-1", action)
    await page.get_by_label("What did you find").fill("It is in the ledger.")
    await press(page, "It happened")
    await says(page, "Done")
    assert paid(world) == [5000]


@on_both
async def test_a_secret_is_revealed_and_the_history_does_not_keep_it(world, page):
    action = await world.propose("set_password", {"user": "u-1", "password": SECRET})
    await open_as(page, world, "finance-1", action)
    assert SECRET not in await page.content()
    await page.get_by_label("Note").fill("Checked.")
    await press(page, "Reveal")
    await expect(page.locator("#parameters")).to_contain_text(SECRET)
    await press(page, "Approve")
    await says(page, "Done")
    assert (await world.get(action)).approvals[0].note == "Checked."
    session = await page.devtools.send("Page.getNavigationHistory")
    assert SECRET not in str(session) + await page.content()
    assert world.shop.writes == [("u-1", SECRET)]


@pytest.mark.parametrize("has_scripts", [True, False])
async def test_a_second_tap_does_not_decide_the_next_action(world, device, has_scripts):
    page = await device(java_script_enabled=has_scripts)
    following, action = await world.refund(700), await world.refund(900)
    await open_as(page, world, "finance-1", action)
    approve = page.get_by_role("button", name="Approve")
    await approve.click(trial=True)
    # Time stands still on the next page, so that the tap is early however slow this machine is.
    await page.devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    await press(page, "Approve")
    box = await approve.bounding_box()
    await page.mouse.click(box["x"] + 20, box["y"] + 20)
    await page.devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
    await press(page, "Reject")
    assert ((await at_rest(world, following)).state, paid(world)) == ("denied", [900])


async def test_an_early_tap_that_a_busy_browser_handles_late_decides_nothing(world, page):
    action = await world.refund()
    await open_as(page, world, "finance-1", action)
    approve = page.get_by_role("button", name="Approve")
    await approve.click(trial=True)  # which waits for the shield to go
    box, opened = await approve.bounding_box(), await page.evaluate("performance.timeOrigin / 1000")
    tap = {"x": box["x"] + 20, "y": box["y"] + 20, "button": "left", "clickCount": 1}
    for kind in ("mousePressed", "mouseReleased"):
        event = tap | {"type": kind, "timestamp": opened + 0.1}
        await page.devtools.send("Input.dispatchMouseEvent", event)
    await press(page, "Reject")
    assert ((await at_rest(world, action)).state, paid(world)) == ("denied", [])


async def test_keys_decide_and_enter_on_the_checkbox_does_not(world, page):
    following, action = await world.refund(700), await world.refund(900)
    await open_as(page, world, "finance-1", action)
    await page.get_by_label("Then open next").press("Enter")
    for key in "are":
        await expect(page.locator(f"#decide [data-key={key}]")).to_be_visible()
    for key in "ar":
        await page.locator("html[data-keys=ready]").wait_for()
        async with page.expect_navigation():
            await page.keyboard.press(key)
    assert ((await at_rest(world, following)).state, paid(world)) == ("denied", [900])


async def test_the_page_follows_the_action_and_keeps_the_note_and_the_place(world, page):
    action, write = await world.refund(rationale="A long story. " * 200), world.shop.hold("write")
    await page.clock.install()
    await open_as(page, world, "finance-1", action)
    await page.get_by_text("Exact JSON").click()
    note, story = page.get_by_label("Note"), page.locator("#rationale")
    await note.fill("Half a th")
    await story.evaluate("one => one.scrollIntoView()")
    top = (await story.bounding_box())["y"]

    await world.approve(action, FINANCE_2, wait=0)
    await write.reached.wait()
    await page.clock.fast_forward(10_000)
    await says(page, "Running")
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    write.opened.set()
    await says(page, "confirms it")
    await expect(page.locator("#outcome")).to_contain_text("refund_id")
    await page.keyboard.type("ought")
    await expect(note).to_have_value("Half a thought")
    await expect(page.locator("#exact pre")).to_be_visible()
    assert (await story.bounding_box())["y"] == pytest.approx(top, abs=2)
    await press(page, "Request undo")
    await expect(page.get_by_role("blockquote")).to_have_text("Half a thought")
    assert paid(world) == [5000]


async def test_the_page_learns_of_a_duplicate_and_of_a_rejection(world, page):
    same = {"summary": "Pay the rent", "accounts": ["iban:DE01"]}
    await page.clock.install()
    await open_as(page, world, "finance-1", await world.propose("pay", same))
    await world.propose("pay", same)
    await page.clock.fast_forward(10_000)
    await expect(page.locator("#duplicate")).to_be_visible(timeout=PATIENCE)
    similar = await world.propose("pay", same | {"summary": "Pay it again"})
    await world.gateway.reject(FINANCE_2, similar.id, note="Paid already.")
    await page.clock.fast_forward(10_000)
    await expect(page.locator("#rejected")).to_be_visible(timeout=PATIENCE)
    await expect(page.locator("#related")).to_contain_text("Paid already.")


async def test_the_page_warns_of_a_changed_target_without_waiting_for_the_draft(world, page):
    action, warning = await world.refund(), page.locator("[data-part=outdated]")
    world.shop.orders["ORDER-1"].status = "disputed"
    gate = world.shop.hold("draft")
    await page.clock.install()
    await open_as(page, world, "finance-1", action)
    await gate.reached.wait()
    await expect(page.locator("[value=approve]")).to_be_visible()
    gate.opened.set()
    await expect(warning).to_contain_text("The target changed", timeout=PATIENCE)
    await expect(warning).to_be_in_viewport(ratio=1)
    await world.gateway.reject(FINANCE_2, action.id)
    await page.clock.fast_forward(10_000)
    await expect(warning).to_be_empty(timeout=PATIENCE)


async def test_the_page_says_when_the_session_ends_and_keeps_the_note_for_its_author(world, page):
    action = await world.refund()
    await page.clock.install()
    await open_as(page, world, "finance-1", action)
    await page.get_by_label("Note").fill("Half a thought")
    await page.context.clear_cookies()
    await page.clock.fast_forward(10_000)
    await expect(page.locator("h1")).to_have_text("You are signed out", timeout=PATIENCE)
    for name, note in (("finance-2", ""), ("finance-1", "Half a thought")):
        await open_as(page, world, name, action)
        await expect(page.get_by_label("Note")).to_have_value(note)


async def test_a_note_comes_along_on_a_side_trip(world, page):
    await world.gateway.people.add("lead", ["finance", "sre"])
    await open_as(page, world, "lead", await world.refund())
    await page.locator("#note").fill("Checked with the bank")
    for link in ("Change values", "Break glass", "Allow ones like this"):
        for step in (link, "Back to the action"):
            await press(page, step, "link")
            await expect(page.locator("#note")).to_have_value("Checked with the bank")


async def test_a_note_that_was_sent_is_not_offered_again(world, page):
    await open_as(page, world, "finance-1", await world.refund())
    await page.get_by_label("Note").fill("Not ours.")
    await press(page, "Reject")
    await expect(page.get_by_label("Note")).to_have_value("")


async def test_a_right_to_left_name_does_not_turn_a_summary_around(world, page):
    await sign_in(page, world, "finance-1")
    for summary, direction in (("דנה: 500 → 90000 EUR", "ltr"), ("שלום, דנה!", "rtl")):
        await page.goto((await world.propose("pay", {"summary": summary, "accounts": []})).url)
        await expect(page.locator("h1 > .text")).to_have_css("direction", direction)


# Puts each link just under the bar's edge, gives it the focus, and names those that stay covered.
COVERED = """() => [...document.querySelectorAll(".columns :is(a, summary)")].filter(link => {
  const bar = document.querySelector("#decide");
  const overlap = () => link.getBoundingClientRect().bottom - bar.getBoundingClientRect().top;
  scrollTo(0, 0);
  scrollBy(0, overlap() - 30);
  link.focus();
  return overlap() > 1;
}).map(link => link.textContent)"""


@pytest.mark.parametrize("has_scripts", [True, False])
async def test_the_bar_covers_nothing_that_has_the_focus(world, device, has_scripts):
    page = await device(java_script_enabled=has_scripts)
    await world.gateway.people.add("lead", ["finance", "sre"])
    await open_as(page, world, "lead", await world.refund())
    await page.locator("#note").fill("A long note makes the bar taller.\n" * 8)
    await page.screenshot()  # which waits for a frame, in which the bar is measured
    assert await page.evaluate(COVERED) == []
