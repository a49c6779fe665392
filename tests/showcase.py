"""An action in each state worth looking at. Run it to retake docs/inbox.png.

With a folder as its argument, it fills that with every scene's screenshots instead.
"""

import asyncio
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from controlled import ON_CALL
from queued import DESKTOP, PHONE, sign_in, submit
from signing_browser import phones
from undoable import tools
from world import FINANCE_1, FINANCE_2, World

from draftgate import Change, Draft, Refused, Sensitive, tool

SECRET = "dummy-s3cret"
RULES = """
[[rules]]
name = "refunds"
tools = ["refund", "refund.undo", "set_password", "edit_file"]
decision = "review"
approvers = ["finance"]
may_lower = ["amount"]
break_glass = ["sre"]
grants = true

[[rules]]
name = "large refunds"
tools = ["refund"]
when = "params.amount > 100000"
decision = "review"
approvers = ["finance"]
quorum = 2

[[rules]]
name = "payouts"
tools = ["pay"]
decision = "review"
approvers = ["finance"]
delay = "10m"
"""
TERMS = """\
[refunds]
# Above this, finance must approve.
limit = 100000
currency = "EUR"
window_days = 30

[payouts]
provider = "sepa"
batch_size = 200
retries = 3
cutoff = "16:00"
holidays = "TARGET2"

[notices]
to = ["finance@example.com"]
"""


async def furnish(world, config=RULES):
    """The shop's refund with its undo, and tools with a secret, a diff and a wordy summary."""
    writes = world.shop.writes

    @tool(risk="medium")
    async def set_password(user: str, password: Sensitive[str]):
        writes.append((user, password))

    @set_password.draft
    async def draft_password(user: str, password: Sensitive[str]):
        return Draft(
            {"user": user, "password": password},
            f"Set the password of {user} to {password}",
            scope=[f"user:{user}"],
            changes=[Change("password", "old-dummy", password)],
        )

    @tool(risk="low", effect="reversible")
    async def edit_file(path: str, content: str):
        writes.append(content)

    @edit_file.draft
    async def draft_edit(path: str, content: str):
        params, changes = {"path": path, "content": content}, [Change(path, TERMS, content)]
        return Draft(params, f"Edit {path}", scope=[f"file:{path}"], changes=changes)

    @tool
    async def pay(summary: str, accounts: list[str]):
        writes.append(accounts)

    @pay.draft
    async def draft_pay(summary: str, accounts: list[str]):
        return Draft({"summary": summary, "accounts": accounts}, summary, scope=accounts)

    await world.restart(config, [*tools(world.shop), set_password, edit_file, pay])
    await world.gateway.people.add(ON_CALL.name, ["sre"])


async def large_refund(world):
    """What the README shows."""
    await world.approve(await world.refund(8900))
    rationale = "The customer was charged twice on 28 December, and support confirmed it."
    world.shop.order(125_000)
    action = await world.propose("refund", {"order_id": "order-2"}, rationale=rationale)
    world.clock.advance(minutes=3)
    note = "Matches the bank statement."
    await world.gateway.approve(FINANCE_2, action.id, digest=action.digest, note=note)
    return action


async def wordy_payout(world, words="Pay 1,204,000.50 EUR to the suppliers of the northern depot "):
    """With everything that competes for the first screen."""
    input = {"summary": words * 30, "accounts": [f"iban:DE{n:020}" for n in range(12)]}
    rejected = await world.propose("pay", input | {"summary": "Pay the depot's suppliers"})
    await world.gateway.reject(FINANCE_2, rejected.id, note="The invoices are not in yet.")
    await world.propose("pay", input)
    world.clock.advance(minutes=2)
    return await world.propose("pay", input)


async def scenes(world):
    """By name, who looks and at which address. Call it while the world is served."""
    gateway, shop = world.gateway, world.shop
    refund = await large_refund(world)
    small, done = await world.refund(), await world.approve(await world.refund())
    stale, failed, unknown, amended, broken = [await world.refund() for _ in range(5)]
    shop.orders[stale.params["order_id"]].status = "disputed"
    await world.approve(stale)
    for action, fault in ((failed, Refused("The card is closed.")), (unknown, OSError())):
        shop.faults["write"] = fault
        await world.approve(action)
    shop.faults.clear()
    lowered = amended.input | {"amount": 4500}
    amended = await gateway.amend(FINANCE_1, amended.id, lowered, digest=amended.digest)
    reason = "The chargeback lands at noon."
    await gateway.break_glass(ON_CALL, broken.id, digest=broken.digest, reason=reason)
    text = TERMS.replace("100000", "250000").replace('m"]', 'm", "au\u200bdit@example.com"]')
    edit = await world.propose("edit_file", {"path": "billing.toml", "content": text})
    masked = await world.propose("set_password", {"user": "u-1", "password": SECRET})
    hiding = await world.propose("set_password", {"user": "the-root-user", "password": "root"})
    cooling = await world.propose("pay", {"summary": "Pay the rent", "accounts": ["iban:DE01"]})
    await world.approve(cooling, wait=0)
    wordy = await wordy_payout(world)
    await gateway.drain()
    finance = {
        "refund": refund.url,
        "next": f"{small.url}?after={done.id}",
        "diff": edit.url,
        "wordy": wordy.url,
        "masked": masked.url,
        "must-reveal": hiding.url,
        "amend": f"{small.url}/amend",
        "amended": amended.url,
        "grant": f"{small.url}/grant",
        "cooling-off": cooling.url,
        "done": done.url,
        "drift": stale.url,
        "failed": failed.url,
        "unknown": unknown.url,
        "review": broken.url,
    }
    on_call = {"on-call": small.url, "break-glass": f"{small.url}/break-glass"}
    return {"finance-1": finance, "on-call": on_call}


async def tour(world, page, cast):
    """Open each scene, and those that only a form leads to. Yields their names."""
    buttons = {"masked": "reveal", "grant": "review", "amend": "amend"}
    for person, addresses in cast.items():
        await sign_in(page, world, person)
        for name, address in addresses.items():
            await page.goto(address)
            yield name
            if name in buttons:
                await submit(page, f"button[value={buttons[name]}]")
                yield f"{name}-sent"


async def main(folder=None):
    with TemporaryDirectory() as home:
        async with World(Path(home)) as world, phones() as device:
            await furnish(world)
            async with world.served():
                await (every_scene(world, device, folder) if folder else picture(world, device))


async def picture(world, device):
    page = await device()
    await sign_in(page, world, "finance-1")
    await page.goto((await large_refund(world)).url)
    await page.screenshot(path=Path(__file__).parent.parent / "docs/inbox.png")


async def every_scene(world, device, folder):
    cast = await scenes(world)
    for locale in ("en", "zh-CN"):
        page = await device(locale=locale)
        async for name in tour(world, page, cast):
            for size, scheme in product((PHONE, DESKTOP), ("light", "dark")):
                await page.set_viewport_size(size)
                await page.emulate_media(color_scheme=scheme)
                await page.screenshot(path=f"{folder}/{name}-{size['width']}-{locale}-{scheme}.png")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
