"""A month of decisions, and a run with a bit of everything. Run it to retake docs/insight.png.

With a folder as its argument, it fills that with each page's screenshots instead.
"""

import asyncio
import random
import sys
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urlencode

from controlled import ON_CALL, amend
from queued import DESKTOP, PHONE, sign_in
from showcase import SECRET
from showcase import furnish as furnish_tools
from signing_browser import phones
from world import AGENT, CLERK, FINANCE_1, FINANCE_2, INTERN, World

from draftgate import errors

RULES = """
[[rules]]
name = "only the clerk's own orders"
tools = ["refund"]
when = "facts.owner != requester.name"
decision = "deny"

[[rules]]
name = "small refunds"
tools = ["refund"]
when = "params.amount <= 500"
decision = "allow"

[[rules]]
name = "refunds"
tools = ["refund"]
when = "params.amount > 500"
decision = "review"
approvers = ["finance"]
break_glass = ["sre"]
grants = true
expires_in = "20m"

[[rules]]
name = "large refunds"
tools = ["refund"]
when = "params.amount > 100000"
decision = "review"
approvers = ["finance"]
quorum = 2

[[rules]]
name = "undoing"
tools = ["refund.undo"]
decision = "review"
approvers = ["finance"]

[[rules]]
name = "password resets"
tools = ["set_password"]
decision = "review"
approvers = ["approver"]

[[rules]]
name = "payouts"
tools = ["pay"]
decision = "review"
approvers = ["finance"]
delay = "10m"
"""
WEIGHTS = {
    "allowed": 8,
    "denied": 1,
    "approved": 6,
    "twice": 2,
    "reset": 5,
    "rejected": 1.5,
    "amended": 1,
    "expired": 1,
    "glass": 0.5,
    "dropped": 0.5,
}


class Deed(NamedTuple):
    """What the people in a test know that they did, without asking the gateway."""

    at: datetime
    tool: str
    rules: tuple[str, ...]
    fate: str
    seconds: float | None = None


async def furnish(world):
    await furnish_tools(world, RULES)
    world.shop.writes = []  # only the shop's own, which its verify steps look through


async def play(world, kind, seconds):
    """One proposal, and what people do about it so many seconds later."""
    gateway, at = world.gateway, world.clock()
    if kind in ("allowed", "denied"):
        owner, rule = (
            ("clerk", "small refunds") if kind == "allowed" else ("", "only the clerk's own orders")
        )
        await world.propose("refund", world.shop.order(300, owner=owner), wait=10)
        return [Deed(at, "refund", (rule,), kind)]
    if kind == "reset":
        action = await world.propose("set_password", {"user": f"{at}", "password": SECRET})
        world.clock.advance(seconds=(seconds := 2 + seconds % 6))
        await world.approve(action)
        return [Deed(at, "set_password", ("password resets",), "approved", seconds)]
    action = await world.refund(200_000 if kind == "twice" else 5000)
    world.clock.advance(seconds=seconds)
    deed = Deed(at, "refund", ("refunds",), kind, seconds)
    match kind:
        case "approved":
            await world.approve(action)
        case "twice":
            await world.approve(action, FINANCE_2, wait=0)
            world.clock.advance(seconds=90)
            await world.approve(action)
            return [Deed(at, "refund", ("refunds", "large refunds"), "approved", seconds + 90)]
        case "rejected":
            await gateway.reject(FINANCE_1, action.id)
        case "amended":
            await amend(world, action, amount=400)
            await gateway.cancel(AGENT, (await world.get(action)).replaced_by)
            return [deed, Deed(world.clock(), "refund", ("refunds",), "dropped")]
        case "expired":
            world.clock.advance(minutes=20)
            await world.get(action)
        case "glass":
            await gateway.break_glass(ON_CALL, action.id, digest=action.digest, reason="Down.")
            await gateway.close_review(FINANCE_1, action.id, note="Fine.")
            await gateway.drain()
        case "dropped":
            await gateway.cancel(AGENT, action.id)
    return [deed if kind in ("approved", "rejected") else deed._replace(seconds=None)]


async def live(world, days, each_day):
    """Weekends are quiet."""
    chance, deeds = random.Random(8), []
    for _ in range(days):
        world.clock.now = (world.clock() + timedelta(days=1)).replace(hour=8, minute=0, second=0)
        count = each_day * chance.uniform(0.7, 1.3) / (4 if world.clock().weekday() > 4 else 1)
        for kind in chance.choices([*WEIGHTS], [*WEIGHTS.values()], k=round(count)):
            deeds += await play(world, kind, min(int(chance.lognormvariate(5, 0.8)), 1000))
            world.clock.advance(minutes=5)
    return deeds


def fates(deeds):
    return Counter(deed.fate for deed in deeds)


async def eventful(world, run_id="chat-81"):
    """A refused proposal, an amendment, a quorum, a refused vote, an undo and a secret."""
    gateway = world.gateway
    with suppress(errors.InvalidInput):
        await world.propose("refund", {"order": 1}, run_id=run_id)
    first = await world.refund(250_000, run_id=run_id)
    world.clock.advance(minutes=2)
    second = await amend(world, first, CLERK, amount=125_000)
    for _ in range(3):
        with suppress(errors.SelfApproval):
            await world.approve(second, CLERK)
    note = "Matches the bank statement."
    await gateway.approve(FINANCE_2, second.id, digest=second.digest, note=note)
    world.clock.advance(minutes=3)
    second = await world.approve(second)
    undo = await world.approve(await gateway.undo(CLERK, second.id, note="Wrong order."))
    input = {"user": "u-1", "password": SECRET}
    secret = await world.approve(await world.propose("set_password", input, run_id=run_id))
    theirs = await world.propose("mail.send", {"to": "ops@example.com"}, INTERN, run_id=run_id)
    await gateway.seal()
    return first, second, undo, secret, theirs


def run_page(run_id, **more):
    return f"/runs?{urlencode({'id': run_id, **more})}"


PAGES = {
    "insight": "/insight",
    "day": "/insight?period=24h",
    "allowed": "/insight?period=13w&rule=small+refunds",
    "empty": "/insight?tool=nothing",
    "run": run_page("chat-81"),
}


async def main(folder=None):
    with TemporaryDirectory() as home:
        async with World(Path(home)) as world, phones() as device:
            await furnish(world)
            await live(world, 30, 32)
            await eventful(world)
            async with world.served():
                await (every_page(world, device, folder) if folder else picture(world, device))


async def picture(world, device):
    page = await device()
    await sign_in(page, world, "auditor")
    await page.set_viewport_size(DESKTOP | {"height": 900})
    await page.goto(world.gateway.url + PAGES["insight"])
    await page.screenshot(path=Path(__file__).parent.parent / "docs/insight.png")


async def every_page(world, device, folder):
    for locale, scheme in (("en", "light"), ("zh-CN", "dark")):
        page = await device(locale=locale, color_scheme=scheme)
        await sign_in(page, world, "auditor")
        for (name, path), size in product(PAGES.items(), (PHONE, DESKTOP)):
            await page.set_viewport_size(size)
            await page.goto(world.gateway.url + path)
            file = f"{folder}/{name}-{size['width']}-{locale}.png"
            await page.screenshot(path=file, full_page=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
