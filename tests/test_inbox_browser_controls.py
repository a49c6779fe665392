"""The controls in a real browser, on a phone and without JavaScript."""

import pytest
from controlled import ON_CALL, budget, paid, refund, rules, swept
from playwright.async_api import expect
from test_inbox_amending import AWKWARD, MAY_LOWER, ship_tool
from test_inbox_browser import page, press, sign_in  # noqa: F401

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 844}
EVERY_CONTROL = f'{MAY_LOWER}\nbreak_glass = ["sre"]\ngrants = true'


@pytest.fixture
async def phone(page):  # noqa: F811
    await page.set_viewport_size(PHONE)
    return page


@pytest.fixture
def look(phone, tmp_path):
    """Checks that the page fits, and leaves a screenshot in the test's temporary folder."""

    async def look(name, *first_screen):
        assert await phone.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        await phone.screenshot(path=tmp_path / f"{name}.png")
        for words in first_screen:
            await expect(phone.get_by_text(words).first).to_be_in_viewport(ratio=1)

    return look


async def follow(phone, name):
    await phone.get_by_role("link", name=name).first.click()


async def test_finance_corrects_a_mistake_lowers_an_amount_and_approves(world, phone, look):
    await world.restart(rules(EVERY_CONTROL))
    async with world.served():
        action = await refund(world, 900)
        await sign_in(phone, world, "finance-1")
        await phone.goto(action.url)
        await look("action", "Change values", "Allow ones like this")
        await follow(phone, "Change values")
        await look("amend", "You may lower amount")
        await phone.get_by_label("amount").fill("4,50")
        await phone.get_by_label("Why?").fill("Only one item came back.")
        await press(phone, "Save as a new request")
        await look("amend-error", "amount: Write a number")
        await phone.get_by_label("amount").fill("450")
        await press(phone, "Save as a new request")
        await look("replacement", "Changed since the first request by finance-1")
        await follow(phone, "the previous version")
        await look("replaced")
        await follow(phone, "Open the new version")
        await press(phone, "Approve")
        await expect(phone.get_by_role("status")).to_contain_text("Done")
    assert paid(world) == [450]


async def test_a_browser_sends_back_every_awkward_value_unchanged(world, phone, look):
    await world.restart("", ship_tool(world))
    async with world.served():
        action = await world.propose("ship", AWKWARD)
        await sign_in(phone, world, "clerk")
        await phone.goto(f"{action.url}/amend")
        await look("amend-kinds")
        await phone.get_by_label("speed").select_option(label="slow")
        await phone.get_by_label("extra").scroll_into_view_if_needed()
        await look("amend-kinds-below")
        await press(phone, "Save as a new request")
        address = phone.url
        await sign_in(phone, world, "finance-1")
        await phone.goto(address)
        await press(phone, "Approve")
        await expect(phone.get_by_role("status")).to_contain_text("Done")
    assert [write.params for write in world.shop.writes] == [action.params | {"speed": "slow"}]


async def test_on_call_breaks_the_glass_and_finance_reviews_it(world, phone, look):
    await world.restart(rules(EVERY_CONTROL))
    await world.gateway.people.add(ON_CALL.name, ["sre"])
    async with world.served():
        await refund(world, 900)
        await sign_in(phone, world, "on-call")
        await follow(phone, "Refund 9.00 EUR")
        await look("on-call")
        await follow(phone, "Break glass")
        reason = phone.get_by_label("Why can this not wait?")
        await reason.fill(" ")
        await look("break-glass", "only in an emergency", "Refund 9.00 EUR")
        await press(phone, "Break glass and authorize")
        await look("no-reason", "Give a reason")
        assert paid(world) == []
        await reason.fill("The chargeback lands at noon.")
        await press(phone, "Break glass and authorize")

        await refund(world, 700)
        await sign_in(phone, world, "finance-1")
        await look("review-alert", "Someone skipped the approvers")
        await follow(phone, "Refund 9.00 EUR")
        await look("review", "The chargeback lands at noon.")
        await phone.get_by_label("Your review").fill("Justified.")
        await press(phone, "Close review")
        await expect(phone.locator("#glass")).to_contain_text("finance-1 has reviewed this")
    assert paid(world) == [900]


async def test_an_approver_allows_ones_like_this_and_revokes_it(world, phone, look):
    await world.restart(rules(EVERY_CONTROL))
    async with world.served():
        action = await refund(world, 900)
        await sign_in(phone, world, "finance-1")
        await phone.goto(action.url)
        await follow(phone, "Allow ones like this")
        await phone.get_by_label("Any value of order_id").check()
        await phone.get_by_label("For how long").select_option(label="8 h")
        await look("grant-limits")
        await press(phone, "Review the grant")
        await look("grant-scope", "Any value of", "Up to 5 more", "8 h from", "Refund 9.00 EUR")
        assert paid(world) == []
        await press(phone, "Approve and allow")

        await phone.goto((await refund(world, 900)).url)
        await look("granted")
        await follow(phone, "standing grant")
        await look("grants", "1 of 5 used")
        await press(phone, "Revoke")
        await expect(phone.get_by_text("Revoked by")).to_be_visible()
        assert (await refund(world, 900)).state == "pending"
    assert paid(world) == [900, 900]


async def test_writes_are_paused_and_one_that_cools_off_is_stopped(world, phone, look):
    await world.restart(rules('delay = "10m"', more=budget(1000)))
    await phone.emulate_media(color_scheme="dark")
    async with world.served():
        await refund(world, 90)
        stopped = await refund(world, 950)
        await sign_in(phone, world, "admin")
        await phone.get_by_role("banner").get_by_text("admin").click()
        await follow(phone, "Pause writes")
        await phone.get_by_label("Why?").fill("The provider reports an incident.")
        await press(phone, "Pause")
        await look("pauses", "All writes are paused")

        held = await refund(world, 80, owner="another")
        await sign_in(phone, world, "finance-1")
        await phone.goto(stopped.url)
        await look("over-budget", "Over budget", "All writes are paused")
        await press(phone, "Approve")
        await look("cooling-off", "can start in 10 min")
        await press(phone, "Stop it")

        await sign_in(phone, world, "admin")
        await look("paused-queue")
        await follow(phone, "All writes are paused")
        assert paid(world) == [90]
        await press(phone, "Resume")
        world.clock.advance(minutes=10)
        await swept(world, held)
    assert paid(world) == [90, 80]
