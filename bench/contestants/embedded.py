"""draftgate's `Gateway` in the callers' own process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench import site
from bench.contestants import Cycle, Setting
from bench.target import AMOUNT
from draftgate import Gateway


@asynccontextmanager
async def start(setting: Setting) -> AsyncIterator[Cycle]:
    async def cycle(order: str) -> str:
        input = {"order_id": order, "amount": AMOUNT}
        held = await gateway.propose(site.AGENT, "refund", input, run_id=order)
        site.check_held(held.state)
        done = await gateway.approve(site.APPROVER, held.id, digest=held.digest, wait=site.WAIT)
        return str(done.result)

    async with Gateway(site.configure(setting, tools="bench.site")) as gateway:
        await site.enrol(gateway)
        yield cycle
