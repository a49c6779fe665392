"""draftgate's `Gateway` in the callers' own process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from bench import site
from bench.contestants import Cycle, Setting
from draftgate import Gateway


@asynccontextmanager
async def start(setting: Setting) -> AsyncIterator[Cycle]:
    async with Gateway(site.configure(setting, tools="bench.site")) as gateway:
        await site.enrol(gateway)
        yield partial(site.cycle, gateway)
