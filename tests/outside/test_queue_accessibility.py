"""axe-core on the lists, the review of several actions, and the admins' pages."""

import pytest
from axe import violations
from queued import DESKTOP, NARROWEST, PHONE, fill, tour
from signing_browser import phones


@pytest.mark.timeout(600)
@pytest.mark.parametrize("locale", ["en-GB", "zh-CN"])
async def test_no_page_has_a_violation_or_scrolls_sideways(outside, lone, locale):
    cast, found = await fill(lone), []
    async with lone.served(), phones() as phone:
        page = await phone(locale=locale)
        async for name in tour(lone, page, cast):
            await page.set_viewport_size(NARROWEST)
            if await page.evaluate("document.documentElement.scrollWidth") > NARROWEST["width"]:
                found.append(f"{name} scrolls sideways")
            for size in (PHONE, DESKTOP):
                await page.set_viewport_size(size)
                found += [f"{name}, {size['width']}: {one}" for one in await violations(page)]
        await page.evaluate("document.title = ''")
        assert "document-title" in "".join(await violations(page))  # so axe is looking
    assert found == []
