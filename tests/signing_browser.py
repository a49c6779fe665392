"""Chromium, kept on loopback, and phones in it with JavaScript and a virtual authenticator."""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
AUTHENTICATOR = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
    "automaticPresenceSimulation": True,
}


@asynccontextmanager
async def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    if (path := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip(f"Chromium was left out: none of {', '.join(names)} is on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=QUIET)
        try:
            yield browser
        finally:
            await browser.close()


@asynccontextmanager
async def phones():
    """Yields a function that gives a page on a new device."""

    async def phone(**options):
        page = await browser.new_page(viewport={"width": 390, "height": 844}, **options)
        page.set_default_timeout(20_000)
        page.devtools = await page.context.new_cdp_session(page)
        await page.devtools.send("WebAuthn.enable")
        await plug_in(page)
        return page

    async with chromium() as browser:
        yield phone


async def plug_in(page):
    """An empty authenticator, in place of the last."""
    if hasattr(page, "authenticator"):
        await page.devtools.send("WebAuthn.removeVirtualAuthenticator", page.authenticator)
    options = {"options": AUTHENTICATOR}
    page.authenticator = await page.devtools.send("WebAuthn.addVirtualAuthenticator", options)


async def press(page, name, role="button"):
    """And wait for the page that it leads to."""
    async with page.expect_navigation():
        await page.get_by_role(role, name=name, exact=True).click()
