"""Times the inbox's lists over 100,000 stored actions, in DRAFTGATE_DATABASE_URL or SQLite."""

import asyncio
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
from queued import credits, furnish
from visiting import Person, listed
from world import FINANCE_1, World

STORED, AT_ONCE = 100_000, 100
CONFIG = """
limits.requests_per_hour = 1000000

[[rules]]
name = "small credits"
tools = ["credit"]
when = "params.amount < 100"
decision = "allow"
"""
PAGES = {
    "The queue, with 40 waiting": ("finance-1", "/"),
    "The queue, for an admin": ("admin", "/"),
    "History": ("admin", "/lists/history"),
    "History, for someone who may see none of it": ("intern", "/lists/history"),
    "A search that fills a page": ("admin", "/lists/history?search=credit"),
    "A search for the oldest action": ("admin", "/lists/history?search=needle"),
    "The same, by an approver": ("finance-1", "/lists/history?search=needle"),
}


async def store(world):
    """Of each hundred, one is reviewed, and the rest are writes that a rule allows."""

    async def one(number):
        customer, amount = f"C-{number}" if number else "needle", 5 if number % 100 else 500
        action = await world.propose("credit", {"customer": customer, "amount": amount})
        if action.state == "pending":
            await world.gateway.reject(FINANCE_1, action.id)

    for start in range(0, STORED, AT_ONCE):
        await asyncio.gather(*map(one, range(start, start + AT_ONCE)))
        await world.gateway.drain()
    await credits(world, 40)


async def main():
    with TemporaryDirectory() as home:
        async with World(Path(home)) as world:
            await furnish(world, CONFIG)
            await store(world)
            async with world.served() as url, httpx2.AsyncClient(base_url=url, timeout=60) as http:
                for title, (name, path) in PAGES.items():
                    await Person(world, http).sign_in(name)
                    times = []
                    for _ in range(9):
                        began = time.perf_counter()
                        page = (await http.get(path)).raise_for_status()
                        times.append(1000 * (time.perf_counter() - began))
                    print(f"| {title} | {median(times):,.0f} ms | {len(listed(page))} rows |")


if __name__ == "__main__":
    asyncio.run(main())
