"""Passkeys in real Chromium."""

import re
from urllib.parse import parse_qsl

import pytest
from controlled import at_rest, paid, refund, rules
from playwright.async_api import expect
from signing_browser import phones, plug_in, press
from visiting import hidden, link, words
from world import FINANCE_1

pytestmark = pytest.mark.slow

SIGNED = 'passkey = true\nbreak_glass = ["approver"]\n'


@pytest.fixture
async def phone():
    async with phones() as phone:
        yield phone


async def enrol(page, world, name="finance-1"):
    await page.goto(f"{world.gateway.url}/signin/enrol/{await world.gateway.passkeys.link(name)}")
    await page.get_by_label("A name for it").fill("Phone <b>")
    await press(page, "Create passkey")


async def signed_in(phone, world):
    await enrol(page := await phone(), world)
    await press(page, "Sign in with a passkey")
    return page


async def thief_of(page, visit):
    thief = await visit()
    thief.http.cookies.update({one["name"]: one["value"] for one in await page.context.cookies()})
    return thief


def submit(page, verb):
    return page.locator(f"button[name=verb][value={verb}]").click()


async def approve(page, action):
    """Returns the form that was sent."""
    await page.goto(action.url)
    async with page.expect_navigation() as navigation:
        await submit(page, "approve")
    request = (await navigation.value).request
    return dict(parse_qsl((request.redirected_from or request).post_data))


async def test_a_person_enrols_signs_in_at_the_action_and_signs_it(world, serve, phone):
    await serve(rules(SIGNED))
    action, page, complaints = await refund(world, 500), await phone(), []
    page.on("pageerror", lambda error: complaints.append(error))
    await enrol(page, world)
    await expect(page.get_by_role("status")).to_contain_text("has been added")
    await page.goto(action.url)
    await press(page, "Sign in with a passkey")
    assert page.url == action.url

    verified = page.authenticator | {"isUserVerified": False}
    await page.devtools.send("WebAuthn.setUserVerified", verified)
    await submit(page, "approve")
    await expect(page.locator(".passkey [role=alert]")).to_contain_text("nothing was done")
    assert (await world.get(action)).approvals == []

    await page.devtools.send("WebAuthn.setUserVerified", verified | {"isUserVerified": True})
    await approve(page, action)
    [passkey] = await world.gateway.passkeys.all("finance-1")
    assert (await at_rest(world, action)).approvals[0].signature.passkey == passkey.id
    assert (paid(world), complaints) == ([500], [])


async def test_a_stolen_cookie_and_a_seen_assertion_approve_and_enrol_nothing(
    world, serve, phone, visit
):
    await serve(rules(SIGNED + 'delay = "1m"'))
    action, other = await refund(world, 500), await refund(world, 600)
    page = await signed_in(phone, world)
    seen = (await approve(page, action))["passkey"]
    await world.gateway.withdraw(FINANCE_1, action.id)

    thief = await thief_of(page, visit)
    for target, fields, why in [
        (action, {}, "must be signed"),
        (action, {"passkey": seen}, "already been used"),
        (other, {"passkey": seen}, "made for something else"),
    ]:
        refused = await thief.decide(target, "approve", **fields)
        assert refused.status_code == 403 and why in words(refused)
    glass = await thief.press(await thief.open(other, "break-glass"), "break_glass", note="now")
    assert "must be signed" in words(glass)
    listed, [session] = await thief.get("/passkeys"), thief.http.cookies.values()
    for fields in ({}, {"passkey": seen}):
        assert (await thief.press(listed, "add", **fields)).status_code == 403
    enrolling = await thief.http.post(f"/signin/enrol/{session}/options", data=hidden(listed))
    assert enrolling.status_code == 401

    # Nor does the thief's own authenticator help.
    await plug_in(page)
    await page.goto(f"{world.gateway.url}/passkeys")
    await submit(page, "add")
    await expect(page.locator(".passkey [role=alert]")).to_contain_text("nothing was done")
    world.clock.advance(minutes=1)
    await world.gateway.sweep()
    assert [(await at_rest(world, one)).state for one in (action, other)] == ["pending"] * 2
    assert (len(await world.gateway.passkeys.all("finance-1")), paid(world)) == (1, [])


async def test_a_person_adds_a_second_passkey_and_removes_one_that_has_signed(world, serve, phone):
    await serve(rules(SIGNED + 'delay = "1m"'))
    action, page = await refund(world, 500), await signed_in(phone, world)
    await approve(page, action)
    await page.goto(f"{world.gateway.url}/passkeys")
    await press(page, "Confirm with a passkey you have")
    await page.get_by_role("button", name="Create passkey").click()
    await expect(page.locator(".passkey [role=alert]")).to_contain_text("already been added")
    await plug_in(page)
    await press(page, "Create passkey")
    await expect(page.locator(".keys li")).to_have_count(2)

    async with page.expect_navigation():
        await page.locator(".keys li", has_text="Phone <b>").get_by_role("button").click()
    world.clock.advance(minutes=1)
    await world.gateway.sweep()
    assert ((await at_rest(world, action)).code, paid(world)) == ("authority_lost", [])


async def test_breaking_the_glass_is_signed_and_rejecting_is_not(world, serve, phone):
    await serve(rules(SIGNED))
    urgent, unwanted = await refund(world, 500), await refund(world, 600)
    page = await signed_in(phone, world)
    await page.goto(f"{urgent.url}/break-glass")
    await page.locator("textarea[name=note]").fill("The shop is down.")
    async with page.expect_navigation():
        await submit(page, "break_glass")
    assert (await at_rest(world, urgent)).break_glass.signature and paid(world) == [500]

    await plug_in(page)
    await page.goto(unwanted.url)
    async with page.expect_navigation():
        await submit(page, "reject")
    assert (await world.get(unwanted)).state == "denied"


async def test_saying_that_it_did_not_happen_is_signed(world, serve, phone):
    await serve(rules(SIGNED))
    action, page = await refund(world, 500), await signed_in(phone, world)
    world.shop.faults = {"write": OSError()}
    await approve(page, action)
    await page.locator("textarea[name=note]").fill("It is not there.")
    async with page.expect_navigation():
        await submit(page, "did_not_happen")
    assert (await world.get(action)).state == "failed"


async def test_someone_with_no_passkey_or_no_script_is_told_what_to_do(world, serve, phone):
    await serve(rules(SIGNED))
    action = await refund(world, 500)
    for has_script in (False, True):
        page = await phone(java_script_enabled=has_script)
        await page.goto(await link(world, "finance-1"))
        await press(page, "Sign in")
        await page.goto(action.url)
        await submit(page, "approve")
        await expect(page.locator("main")).to_contain_text(re.compile("must be signed|no passkey"))
    await press(page, "Add a passkey", "link")
    await expect(page.locator("main")).to_contain_text("draftgate user enrol finance-1")
    assert paid(world) == []
