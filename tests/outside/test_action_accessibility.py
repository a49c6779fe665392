"""axe-core on an action's pages, in every state, language, theme and size."""

import pytest
from axe import violations
from showcase import DESKTOP, PHONE, furnish, scenes, tour
from signing_browser import phones


@pytest.mark.timeout(600)
@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
@pytest.mark.parametrize("locale", ["en", "zh-CN"])
async def test_no_page_of_an_action_has_a_violation(outside, lone, locale, size):
    await furnish(lone)
    found = []
    async with lone.served(), phones() as device:
        page = await device(locale=locale)
        await page.set_viewport_size(size)
        async for name in tour(lone, page, await scenes(lone)):
            # Higher up, the sticky bar may cover half a link, which axe takes for a small one.
            await page.evaluate("scrollTo(0, document.documentElement.scrollHeight)")
            found += [f"{name}: {one}" for one in await violations(page)]
            assert await page.evaluate("document.documentElement.scrollWidth") == size["width"]
    assert found == []
