"""Times the insight page, a run's story and the feed, in DRAFTGATE_DATABASE_URL or SQLite."""

import asyncio
import os
import random
import subprocess
import time
import tracemalloc
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
from queued import furnish
from visiting import Person
from world import AUDITOR, FINANCE_1, World

STORED, IN_ONE_RUN, AT_ONCE = 100_000, 10_000, 100
CONFIG = """
limits.requests_per_hour = 1000000

[[rules]]
name = "small credits"
tools = ["credit"]
when = "params.amount < 100"
decision = "allow"
"""


async def store(world):
    """Over 29 days. Half are put to a person, who rejects one in ten."""
    chance = random.Random(8)

    def propose(number):
        input = {"customer": f"C-{number}", "amount": 5 if number % 2 else 500}
        return world.propose("credit", input, run_id="long" if number < IN_ONE_RUN else f"{number}")

    def decide(action):
        if chance.random() < 0.1:
            return world.gateway.reject(FINANCE_1, action.id)
        return world.approve(action, wait=0)

    for start in range(0, STORED, AT_ONCE):
        made = await asyncio.gather(*map(propose, range(start, start + AT_ONCE)))
        await world.gateway.drain()
        world.clock.advance(seconds=chance.uniform(1, 600))
        await asyncio.gather(*(decide(one) for one in made if one.state == "pending"))
        await world.gateway.drain()
        world.shop.writes.clear()
        world.clock.advance(seconds=29 * 86_400 * AT_ONCE / STORED - 300)
    return made[0]


async def timed(work):
    began = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - began)


async def show(http, path):
    """As a browser would, until the page no longer asks to be fetched again."""
    while "Refresh" in (await http.get(path)).raise_for_status().headers:
        pass


async def follow(http, headers):
    cursor, page = "", {"items": True}
    while page["items"]:
        page = (await http.get(f"/v1/events?limit=1000&cursor={cursor}", headers=headers)).json()
        cursor = page["next"]


async def measure(world, http, action):
    headers = {"Authorization": f"Bearer {await world.gateway.tokens.for_person('auditor')}"}
    await Person(world, http).sign_in("auditor")

    def other():
        return timed(http.get(f"/v1/actions/{action.id}", headers=headers))

    alone, beside = [await other() for _ in range(50)][10:], []
    first = asyncio.create_task(timed(show(http, "/insight")))
    while not first.done():
        beside.append(await other())
        await asyncio.sleep(0.05)
    print(f"| Insight, the first time after a start | {await first:,.0f} ms |")
    for title, times in (("before", alone), ("meanwhile", beside)):
        print(f"| Another request {title} | {median(times):.0f} ms, at most {max(times):.0f} |")
    [(middle,)] = world.sql("SELECT max(seq) / 2 FROM events WHERE run_id = 'long'")
    for title, path in {
        "Insight, afterwards": "/insight",
        f"A page in a run of {IN_ONE_RUN:,}": f"/runs?id=long&cursor={middle}",
    }.items():
        print(f"| {title} | {median([await timed(show(http, path)) for _ in range(9)]):,.0f} ms |")
    [(events,)] = world.sql("SELECT count(*) FROM events")
    print(f"| The feed, {events:,} events | {await timed(follow(http, headers)):,.0f} ms |")


async def main():
    with TemporaryDirectory() as home:
        async with World(Path(home)) as world:
            await furnish(world, CONFIG)
            action = await store(world)
            await furnish(world, CONFIG)
            async with world.served() as url, httpx2.AsyncClient(base_url=url, timeout=60) as http:
                await measure(world, http, action)
            await furnish(world, CONFIG)
            tracemalloc.start()
            found = await world.gateway.insight(AUDITOR, wait=600)
            kept, most = (size / 2**20 for size in tracemalloc.get_traced_memory())
            tracemalloc.stop()
            print(f"| Memory for {found.total.proposed:,} | {kept:.1f} MiB, at most {most:.1f} |")
        Path(home, "draftgate.toml").touch()
        command = ["draftgate", "audit", "show", "long"]
        told = asyncio.to_thread(subprocess.check_output, command, cwd=home)
        print(f"| `audit show` of that run | {await timed(told):,.0f} ms |")
        print(f"The load average is {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    asyncio.run(main())
