"""The inbox in a real browser, at the size of a phone."""

import json

import pytest
from changing import EDITED, SOURCE, propose_changes
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.async_api import expect
from signing_browser import chromium
from undoable import with_undo

from draftgate import create_app

PHONE = {"width": 360, "height": 780}


@pytest.fixture
async def page():
    async with chromium() as browser:
        yield await browser.new_page(viewport=PHONE, java_script_enabled=False)


async def sign_in(page, world, name):
    await page.goto(f"{world.gateway.url}/signin/{await world.gateway.tokens.link(name)}")
    await press(page, "Sign in")
    await expect(page.get_by_role("banner").first).to_contain_text(name)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def test_a_person_signs_in_approves_a_refund_and_the_shop_holds_exactly_one(world, page):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request))
    page.on("console", lambda message: complaints.append(message.text))
    async with world.served() as url:
        action = await world.refund(5000, rationale="A long story. " * 200)
        await sign_in(page, world, "finance-1")
        await page.get_by_role("link", name="Refund 50.00 EUR for ORDER-1").click()

        for first_screen in (
            page.get_by_role("heading", name="Refund 50.00 EUR for ORDER-1"),
            page.get_by_text("High risk"),
            page.get_by_text("30 min left"),
            page.get_by_role("button", name="Approve"),
            page.get_by_role("button", name="Reject"),
        ):
            await expect(first_screen).to_be_in_viewport(ratio=1)
        assert world.shop.writes == []

        await page.get_by_label("Note").fill("Checked with the bank.")
        await press(page, "Approve")
        await expect(page.get_by_role("status")).to_contain_text("the target system confirms it")
        await page.reload()

    assert [write.params for write in world.shop.writes] == [action.params]
    assert (await world.get(action)).approvals[0].note == "Checked with the bank."
    assert complaints == []
    assert all(request.url.startswith(url) for request in requests)
    assert {request.headers.get("referer") for request in requests} <= {None, f"{url}/"}


@pytest.mark.slow
async def test_two_people_share_a_browser_under_a_prefix_and_watch_it_run(world, page):
    host = FastAPI()
    host.mount("/approvals", create_app(world.gateway))

    @host.get("/mail", response_class=HTMLResponse)
    async def mail():
        return f'<a href="{action.url}">Review</a>'

    async with world.served(host) as url:
        world.gateway.url = f"{url}/approvals"
        action, write = await world.refund(200_000), world.shop.hold("write")
        await sign_in(page, world, "finance-1")
        await page.goto(f"{url.replace('localhost', '127.0.0.1')}/mail")  # another site
        await page.get_by_role("link", name="Review").click()
        await press(page, "Approve")
        await expect(page.get_by_role("status")).to_contain_text("still needs someone else")

        await sign_in(page, world, "finance-2")
        await page.get_by_role("link", name="Refund 2000.00 EUR").click()
        await press(page, "Approve")
        await expect(page.get_by_role("status")).to_contain_text("Running")
        write.opened.set()
        await world.gateway.drain()
        await page.get_by_role("link", name="Check again").click()
        await expect(page.get_by_role("status")).to_contain_text("Done")

        await press(page, "Sign out")
        await expect(page.get_by_role("heading")).to_have_text("You are signed out")
    assert [write.approvers for write in world.shop.writes] == [("finance-1", "finance-2")]


@pytest.mark.slow
async def test_an_agents_text_stays_text_and_the_tool_gets_the_original(world, page):
    hidden = "\u202e\u200b\u2028\r\x1b"
    spelled = "⟨U+202E⟩⟨U+200B⟩⟨U+2028⟩⟨U+000D⟩⟨U+001B⟩"
    writing = "مرحبا  こんにちは"
    markup = '<img src=x><a href="/">x</a>'
    input = {
        "to": "w" * 500,
        "body": f"{markup}\n  {hidden}{writing}",
        "extra": {f"{markup}{hidden}{writing}": 1, "number": 5000, "string": "5000"},
    }
    async with world.served():
        action = await world.propose("mail.send", input, rationale=markup + hidden, run_id=markup)
        await sign_in(page, world, "finance-1")
        await page.goto(action.url)
        await page.get_by_text("Exact JSON").click()

        values = await page.locator("#parameters dd").all_inner_texts()
        assert {f'"{markup}\n  {spelled}{writing}"', "5000", '"5000"'} <= set(values)
        assert markup + spelled + writing in await page.locator("#parameters dt").all_inner_texts()
        assert await page.get_by_role("blockquote").inner_text() == markup + spelled
        assert json.loads(await page.locator("#exact pre").inner_text()) == input
        assert not set(hidden) & set(await page.content())
        assert await page.locator("main img, section a:not(#timeline .paging a)").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        await press(page, "Approve")
        await expect(page.get_by_role("status")).to_contain_text("Done")
    assert [write.params for write in world.shop.writes] == [input]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_a_one_character_edit_is_read_on_the_first_screen(world, page, scheme):
    action = await propose_changes(world, ("limits.py", SOURCE, EDITED), content=EDITED)
    await page.emulate_media(color_scheme=scheme)
    async with world.served() as url:
        await sign_in(page, world, "finance-1")
        await page.goto(f"{url}/actions/{action.id}")

        await expect(page.locator(".removed")).to_have_text("1000 \N{MINUS SIGN}limit_1000 = 10000")
        await expect(page.locator(".added")).to_have_text("1000 +limit_1000 = 19000")
        for role, character in (("deletion", "0"), ("insertion", "9")):
            await expect(page.get_by_role(role)).to_have_text(character)
            await expect(page.get_by_role(role)).to_be_in_viewport(ratio=1)
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        await expect(page.locator(".fold .string")).to_be_hidden()
        await page.get_by_text("The new text of limits.py").click()
        assert await page.locator(".fold .string").inner_text() == f'"{EDITED}"'

        await press(page, "Approve")
        await expect(page.get_by_role("status")).to_contain_text("Done")
    assert world.shop.writes == [EDITED]


async def test_a_right_to_left_word_in_a_diff_cannot_reorder_the_numbers_after_it(world, page):
    action = await propose_changes(world, ("pay", "أحمد 100 200 EUR\n", "أحمد 900 700 EUR\n"))
    async with world.served() as url:
        await sign_in(page, world, "finance-1")
        await page.goto(f"{url}/actions/{action.id}")
        first, second = [await mark.bounding_box() for mark in await page.locator("ins").all()]
    assert first["x"] < second["x"]


async def test_a_changed_files_name_stays_in_one_piece(world, page):
    action = await propose_changes(world, ("tests/conftest.py", None, "x"))
    async with world.served() as url:
        await sign_in(page, world, "finance-1")
        await page.goto(f"{url}/actions/{action.id}")
        assert (await page.locator("#changes dt").bounding_box())["height"] < 30


@pytest.mark.slow
async def test_one_person_asks_for_an_undo_and_another_approves_it(world, page):
    await with_undo(world)
    async with world.served():
        refund = await world.approve(await world.refund())
        await sign_in(page, world, "clerk")
        await page.goto(refund.url)
        await page.get_by_label("Note").fill("Wrong order.")
        await press(page, "Request undo")
        await expect(page.get_by_role("heading", level=1)).to_contain_text("Charge 50.00 EUR again")
        assert len(world.shop.writes) == 1

        await sign_in(page, world, "finance-1")
        await page.get_by_role("link", name="Charge 50.00 EUR again").click()
        await expect(page.get_by_role("link", name="an earlier action")).to_be_in_viewport()
        await press(page, "Approve")
        await page.get_by_role("link", name="an earlier action").click()
        await page.get_by_role("link", name="See how the undo stands").click()
        await expect(page.get_by_role("status")).to_contain_text("the target system confirms it")
    assert [write.tool for write in world.shop.writes] == ["refund", "refund.undo"]
