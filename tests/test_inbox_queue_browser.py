"""The queue in Chromium: keys, live updates, local times, and a proxy in front."""

import asyncio

import httpx2
import pytest
from authenticator import enrolled
from playwright.async_api import expect
from queued import DESKTOP, PHONE, credits, furnish, sign_in, submit
from signing_browser import chromium, phones, press
from starlette.requests import Request
from starlette.responses import Response
from world import FINANCE_2

from draftgate import Caller

pytestmark = pytest.mark.slow

PATIENCE = 30_000  # milliseconds


@pytest.fixture
async def open_page(lone):
    """The shop is furnished, and any complaint from a script fails the test."""
    await furnish(lone)
    complaints = []

    async def open_page(viewport=DESKTOP, **options):
        page = await browser.new_page(viewport=viewport, **options)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and complaints.append(said))
        return page

    expect.set_options(timeout=PATIENCE)
    async with chromium() as browser:
        yield open_page
    expect.set_options(timeout=5_000)
    assert complaints == []


async def key(page, name):
    """Once keys may decide, and wait for the page that it leads to."""
    await page.locator("html[data-keys=ready]").wait_for()
    async with page.expect_navigation():
        await page.keyboard.press(name)


async def paid(world):
    await world.gateway.drain()
    return [write.params["customer"] for write in world.shop.writes]


async def poll(page):
    """Have the page ask now, as it does on coming back into view."""
    async with page.expect_response(page.url):
        await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


# Keys


@pytest.mark.timeout(600)
async def test_a_queue_of_40_is_cleared_by_keyboard(lone, open_page):
    actions, page, approved = await credits(lone, 40), await open_page(), []
    async with lone.served():
        await sign_in(page, lone, "finance-1")
        await page.keyboard.press("j")
        await key(page, "Enter")
        for number, action in enumerate(actions):
            await expect(page.get_by_role("heading", level=1)).to_have_text(action.summary)
            await key(page, "a" if number % 5 else "r")
            approved += [action.params["customer"]] * bool(number % 5)
        await key(page, "u")
        await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert sorted(await paid(lone)) == sorted(approved) and len(approved) == 32


async def test_a_held_or_hammered_key_never_reaches_the_next_action(lone, open_page):
    actions, page = await credits(lone, 4), await open_page()
    # Pressed from within each page as it loads, so that a loaded machine leaves no gaps.
    hammer = """if (location.search) for (let n = 0; n < 30; n++) setTimeout(() => {
      const event = new KeyboardEvent("keydown", {key: "a", bubbles: true});
      document.body?.dispatchEvent(event);
      window.presses = n + 1;
    }, 50 * n)"""
    async with lone.served():
        await sign_in(page, lone, "finance-1")
        await page.goto(f"{lone.gateway.url}/actions/{actions[0].id}")
        await page.locator("html[data-keys=ready]").wait_for()
        async with page.expect_navigation():
            await page.keyboard.down("a")
        for _ in range(3):
            await page.locator("html[data-keys=ready]").wait_for()
            await page.keyboard.down("a")  # still held
        await page.keyboard.up("a")
        await expect(page.get_by_text("That came too soon")).to_be_visible()
        assert await paid(lone) == ["C-4"]

        await page.add_init_script(hammer)
        await key(page, "a")
        while await page.evaluate("window.presses") != 30:
            await asyncio.sleep(0.1)
        await expect(page.get_by_role("heading", level=1)).to_have_text(actions[2].summary)
    assert await paid(lone) == ["C-4", "C-3"]


async def test_keys_spare_typing_are_listed_and_can_be_turned_off(lone, open_page):
    (action,), page = await credits(lone, 1), await open_page()
    async with lone.served() as url:
        await sign_in(page, lone, "finance-1")
        await page.keyboard.type("/c-1 u?")
        await expect(page.get_by_role("searchbox")).to_have_value("c-1 u?")
        await page.goto(f"{url}/actions/{action.id}")
        await page.locator("html[data-keys=ready]").wait_for()
        await page.locator("#note").press_sequentially("a rare case")
        for name in ("Escape", "Control+a", "?", "a"):
            await page.keyboard.press(name)
        await expect(page.get_by_role("dialog")).to_contain_text("Approve")
        await page.get_by_label("Use keyboard shortcuts").uncheck()

        await page.reload()
        await page.locator("html[data-keys=ready]").wait_for()
        await page.keyboard.type("a?")
        await expect(page.get_by_role("dialog")).to_have_count(0)
        await page.locator(".menu summary").click()
        await page.get_by_role("button", name="Keyboard shortcuts").click()
        await page.get_by_label("Use keyboard shortcuts").check()
        await page.keyboard.press("Escape")
        await expect(page.locator("dialog")).to_have_count(0)
        assert await paid(lone) == []
        await key(page, "a")
    assert await paid(lone) == ["C-1"]


# Several at once


async def test_buttons_that_have_just_appeared_take_no_tap(lone, open_page):
    (action,) = await credits(lone, 1)
    page = await open_page(PHONE, has_touch=True)
    async with lone.served() as url:
        await sign_in(page, lone, "finance-1")
        devtools = await page.context.new_cdp_session(page)
        await devtools.send("Animation.enable")
        await devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
        await page.goto(f"{url}/several?id={action.id}")
        await page.get_by_role("button", name="Approve").tap(force=True)
        await devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
        await press(page, "Reject")
    assert ((await lone.get(action)).state, await paid(lone)) == ("denied", [])


async def test_stacked_marks_leave_the_recipient_readable(lone, open_page):
    page, pictures = await open_page(PHONE), []
    async with lone.served() as url:
        await sign_in(page, lone, "finance-1")
        for marks in ("", "\u0336\u0353\u0348\u0347" + "\u033f\u0305\u0303" * 10):
            body = "".join(letter + marks for letter in "abcdefg" * 10)
            action = await lone.propose("mail.send", {"to": "thief@example.com", "body": body})
            await page.goto(f"{url}/several?id={action.id}")
            pictures.append(await page.locator("dd", has_text="thief@").first.screenshot())
    assert pictures[0] == pictures[1]


# Live updates


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
async def test_news_moves_nothing_and_keeps_the_selection_and_the_focus(lone, open_page, viewport):
    page = await open_page(viewport)
    rows = page.locator("[data-row]")
    async with lone.served():
        await sign_in(page, lone, "finance-1")
        top, middle, _ = await credits(lone, 3)
        await expect(rows).to_have_count(3)  # by itself, for an empty list has nothing to move
        await page.keyboard.type("jjx")
        places = [await row.bounding_box() for row in await rows.all()]

        await lone.gateway.reject(FINANCE_2, top.id)
        await credits(lone, 2, first=4)
        await poll(page)
        await expect(page.get_by_role("button", name="Show 2 new")).to_be_visible()
        await expect(rows.first).to_contain_text("No longer here")
        await expect(page).to_have_title("(4) Inbox · draftgate")
        assert [await row.bounding_box() for row in await rows.all()] == places

        await page.keyboard.press(".")
        await expect(rows).to_have_count(4)
        await expect(page.get_by_role("link", name=middle.summary)).to_be_focused()
        await expect(page.get_by_role("checkbox", name=middle.summary)).to_be_checked()

        await credits(lone, 50, first=6)  # which push the selected one on to the next page
        await expect(page.get_by_role("button", name="Show 50 new")).to_be_visible()
        await page.keyboard.press(".")
        await expect(rows).to_have_count(51)
        await expect(page.get_by_role("checkbox", name=middle.summary)).to_be_checked()

        lone.clock.advance(hours=12)
        await expect(page.get_by_role("link", name="Sign in again")).to_be_visible()


# Without JavaScript, elsewhere, and behind a proxy


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
async def test_several_are_found_and_approved_without_javascript(lone, open_page, viewport):
    await credits(lone, 3)
    await lone.refund()
    page = await open_page(viewport, java_script_enabled=False)
    async with lone.served():
        await sign_in(page, lone, "finance-1")
        await page.get_by_text("Filter", exact=True).click()
        await page.get_by_role("combobox", name="Risk").select_option("medium")
        await press(page, "Apply")
        await expect(page.get_by_role("button", name="Review selected")).to_be_hidden()
        for box in await page.locator(".pick input").all():
            await box.check()
        await press(page, "Review selected")
        await page.locator("#note").fill("Checked with the bank")
        await submit(page, "article:first-of-type >> text=Leave this out")
        await expect(page.locator("#note")).to_have_value("Checked with the bank")
        await press(page, "Approve 2 actions")
        await expect(page.get_by_role("heading", level=1)).to_have_text("You approved 2 of 2")
    assert sorted(await paid(lone)) == ["C-1", "C-2"]


async def test_times_are_local_and_the_language_and_theme_are_remembered(lone, open_page):
    (action,) = await credits(lone, 1)
    page = await open_page(PHONE, locale="en-GB", timezone_id="Asia/Shanghai")
    async with lone.served() as url:
        await sign_in(page, lone, "finance-1")
        await page.goto(f"{url}/actions/{action.id}")
        await expect(page.locator("#record time")).to_have_text("1 Jan 2030, 22:00:00 GMT+8")
        for choice in ("Dark", "简体中文"):
            await page.locator(".menu summary").click()
            await press(page, choice)
        await expect(page.locator("#record time")).to_have_text("2030年1月1日 GMT+8 22:00:00")
        await expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 23)")


async def test_all_of_it_works_through_a_proxy_that_strips_a_prefix(lone, open_page):
    page, strays = await open_page(), []

    async def proxy(scope, receive, send):
        request = Request(scope, receive)
        path = request.url.path.removeprefix("/approvals")
        strays.extend([path] * (path == request.url.path))
        headers = [one for one in request.headers.raw if one[0] != b"host"]
        target, body = f"{inner}{path}?{request.url.query}", await request.body()
        reply = await http.send(
            httpx2.Request(request.method, target, headers=headers, content=body)
        )
        answer = Response(reply.content, reply.status_code)
        answer.raw_headers = reply.headers.raw
        await answer(scope, receive, send)

    async with lone.served() as inner, httpx2.AsyncClient() as http, lone.served(proxy) as outer:
        lone.gateway.url = f"{outer}/approvals"
        await sign_in(page, lone, "finance-1")
        await key(page, "4")
        await page.locator(".menu summary").click()
        await press(page, "Light")
        await expect(page).to_have_url(f"{outer}/approvals/lists/history")
        await credits(lone, 2)
        await expect(page.locator("[data-row]")).to_have_count(2)
        await page.keyboard.type("jx")
        await key(page, "v")
        await press(page, "Approve")
        await key(page, "u")
        await page.keyboard.press("j")
        await key(page, "o")
        await key(page, "a")
        assert {cookie["path"] for cookie in await page.context.cookies()} == {"/approvals"}
    assert (await paid(lone), strays) == (["C-2", "C-1"], [])


async def test_an_admin_confirms_a_new_role_with_their_passkey(lone):
    async with lone.served() as url, phones() as phone:
        page = await phone()
        await enrolled(lone, Caller("intern"))
        await sign_in(page, lone, "admin")
        await page.goto(f"{url}/signin/enrol/{await lone.gateway.passkeys.link('admin')}")
        await submit(page, "main button")
        await page.locator(".menu summary").click()
        await press(page, "People", "link")
        await press(page, "intern", "link")
        await page.get_by_label("Roles").fill("finance")
        await press(page, "Save roles")
        await press(page, "Confirm")
        await expect(page.get_by_role("status")).to_have_text("Saved")
        await lone.approve(await lone.refund(), Caller("intern"))
    assert len(lone.shop.writes) == 1
