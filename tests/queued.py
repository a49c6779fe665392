"""A busy inbox, with something on every list and admin page.

Run it with a folder as its argument to fill that with screenshots. docs/queue.png is one.
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from authenticator import enrolled
from controlled import ON_CALL
from signing_browser import chromium
from world import FINANCE_1, FINANCE_2, World

from draftgate import Call, Change, Draft, tool
from support.postgres import free_port

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
NARROWEST = {"width": 320, "height": 640}  # of WCAG's rule on reflow
RULES = """
[[rules]]
name = "money"
tools = ["refund", "credit"]
decision = "review"
approvers = ["finance"]
break_glass = ["sre"]
grants = true

[[rules]]
name = "large refunds"
tools = ["refund"]
when = "params.amount > 100000"
decision = "review"
approvers = ["finance"]
quorum = 2

[tool."mail.send"]
risk = "low"
"""


async def furnish(world, config=RULES):
    """The shop, and a tool of medium risk whose writes it counts too."""

    @tool(risk="medium", effect="reversible")
    async def credit(customer: str, amount: int, call: Call):
        await world.shop.write(call)

    @credit.draft
    async def draft_credit(customer: str, amount: int):
        return Draft(
            {"customer": customer, "amount": amount},
            f"Credit {amount / 100:.2f} EUR to {customer}",
            scope=[f"customer:{customer}"],
            changes=[Change("balance", 0, amount)],
        )

    await world.restart(config, [*world.shop.tools(), credit])


async def credits(world, count, first=1):
    """Newest first, as they are listed."""
    made = [
        await world.propose("credit", {"customer": f"C-{number}", "amount": 750 * number})
        for number in range(first, first + count)
    ]
    return made[::-1]


async def fill(world):
    """By name, who looks and at which path."""
    webhook = f'type = "webhook"\nurl = "http://127.0.0.1:{free_port()}/"\nsecret = "${{SECRET}}"'
    (world.folder / ".draftgate/secrets.toml").write_text(f'SECRET = "whsec_{"A" * 32}"')
    (world.folder / ".draftgate/secrets.toml").chmod(0o600)
    await furnish(world, f"{RULES}\n[channels.audit]\n{webhook}")
    gateway = world.gateway
    await gateway.people.add(ON_CALL.name, ["sre"], email="on-call@example.com")
    await gateway.tokens.for_agent("helpdesk", "clerk", tools=["refund"], expires_in="30d")
    await world.approve(await world.refund(8900))
    await gateway.reject(FINANCE_2, (await world.refund(64_000)).id)
    (granted,) = await credits(world, 1, first=9)
    await gateway.grant(FINANCE_1, granted.id, digest=granted.digest, uses=5, lasts="1h")
    broken = await world.refund(31_000)
    await gateway.break_glass(ON_CALL, broken.id, digest=broken.digest, reason="Down.", wait=10)
    world.shop.faults["reply"] = OSError()
    await world.approve(await world.propose("mail.send", {"to": "billing@example.com"}))
    world.shop.faults.clear()
    await world.approve(await world.refund(125_000), FINANCE_2, wait=0)
    await gateway.notifier.deliver()
    world.clock.advance(minutes=22)
    waiting = [*await credits(world, 4), await world.refund(4999)]
    await world.propose("mail.send", {"to": "customer@example.com", "body": "It is on its way."})
    several = "&".join(f"id={action.id}" for action in waiting[2:])
    return {
        "finance-1": {
            "waiting": "/",
            "attention": "/lists/attention",
            "history": "/lists/history",
            "filtered": "/lists/history?search=credit&risk=medium",
            "mine": "/lists/mine",
            "several": f"/several?{several}",
            "grants": "/grants",
            "problem": "/people",
        },
        "on-call": {"glass": "/"},
        "admin": {
            "people": "/people",
            "person": "/people?name=finance-2",
            "tokens": "/tokens",
            "notices": "/notices",
            "pauses": "/pauses",
        },
    }


async def sign_in(page, world, name):
    """In any language."""
    await page.goto(f"{world.gateway.url}/signin/{await world.gateway.tokens.link(name)}")
    await submit(page, "main button")


async def submit(page, selector):
    async with page.expect_navigation():
        await page.locator(selector).click()


async def tour(world, page, cast):
    """Open each page, and what only a click leads to. Yields their names."""
    await enrolled(world, FINANCE_2)
    for person, paths in cast.items():
        await sign_in(page, world, person)
        for name, path in paths.items():
            await page.goto(world.gateway.url + path)
            yield name
            if name == "waiting":
                await page.locator("#waiting .pick input").nth(1).check()
                await page.locator(".menu summary").click()
                yield "menu"
                await page.locator("#show-shortcuts").click()
                yield "shortcuts"
            if name == "person":  # so that it asks for the admin's passkey
                await page.locator("#roles").fill("finance, auditor")
            if name == "tokens":
                await page.locator("#name").fill("reporting")
            verbs = {
                "several": "approve",
                "person": "roles",
                "tokens": "create",
                "pauses": "pause",
            }
            if name in verbs:
                await submit(page, f"button[value={verbs[name]}]")
                yield f"{name}-sent"


async def main(folder):
    async with chromium() as browser:
        for locale in ("en-GB", "zh-CN"):
            with TemporaryDirectory() as home:
                async with World(Path(home)) as world:
                    cast, page = await fill(world), await browser.new_page(locale=locale)
                    async with world.served():
                        async for name in tour(world, page, cast):
                            await shoot(page, f"{folder}/{name}-{locale[:2]}")


async def shoot(page, stem):
    for size in (PHONE, DESKTOP):
        await page.set_viewport_size(size)
        for scheme in ("light", "dark"):
            await page.emulate_media(color_scheme=scheme)
            await page.screenshot(path=f"{stem}-{size['width']}-{scheme}.png")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
