"""axe-core on the insight page and a run's page."""

import pytest
from axe import violations
from overseen import PAGES, eventful, furnish, live
from queued import DESKTOP, NARROWEST, PHONE, sign_in
from signing_browser import phones


@pytest.mark.timeout(600)
@pytest.mark.parametrize("locale", ["en-GB", "zh-CN"])
async def test_no_page_has_a_violation_scrolls_sideways_or_breaks_the_policy(outside, lone, locale):
    await furnish(lone)
    await live(lone, 4, 45)
    await eventful(lone)
    found = []
    async with lone.served(), phones() as phone:
        page = await phone(locale=locale)
        page.on("console", lambda message: found.append(message.text))
        await sign_in(page, lone, "auditor")
        for name, path in PAGES.items():
            await page.goto(lone.gateway.url + path)
            assert name != "insight" or await page.locator("#stamps").count()
            await page.evaluate(
                "document.querySelectorAll('main details').forEach(d => d.open = true)"
            )
            await page.set_viewport_size(NARROWEST)
            if await page.evaluate("document.documentElement.scrollWidth") > NARROWEST["width"]:
                found.append(f"{name} scrolls sideways")
            for size in (PHONE, DESKTOP):
                await page.set_viewport_size(size)
                found += [f"{name}, {size['width']}: {one}" for one in await violations(page)]
    assert found == []
