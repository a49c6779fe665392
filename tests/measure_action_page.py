"""Times an action's page: the server's processor time, and Chromium's time to show it."""

import asyncio
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from changing import hard_changes, propose_changes
from queued import sign_in
from signing_browser import phones
from world import World

_LOADED = "performance.getEntriesByType('navigation')[0]"


async def measure(name, world, device, action, rounds):
    async with world.served() as url:
        page = await device()
        await sign_in(page, world, "finance-1")
        server, browser = [], []
        for _ in range(rounds):
            start = time.process_time()
            await page.goto(f"{url}/actions/{action.id}", timeout=120_000)
            server.append((time.process_time() - start) * 1000)
            browser.append(await page.evaluate(f"{_LOADED}.domComplete - {_LOADED}.responseStart"))
        size = await page.evaluate(f"{_LOADED}.decodedBodySize")
        await page.close()
    times = (f"{statistics.median(one):6.0f} ms" for one in (server, browser))
    print(f"{name:<28} {size / 1000:8,.0f} kB", *times)


async def main():
    large = hard_changes(4_000_000)
    async with phones() as device:
        for name in ("refund", "one character", "every tenth line"):
            with TemporaryDirectory() as home:
                async with World(Path(home)) as world:
                    if name in large:
                        action = await propose_changes(world, *large[name])
                    else:
                        for _ in range(20):  # its precedents
                            await world.approve(await world.refund())
                        action = await world.refund()
                    await measure(name, world, device, action, 3 if name in large else 15)


if __name__ == "__main__":
    asyncio.run(main())
