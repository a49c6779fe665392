"""Setting up a real gateway, its people and the shop for a script, and stopping them again."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rich.console import Console

from draftgate import server
from draftgate.client import AsyncClient
from draftgate.config import FILE_NAME, Config
from draftgate.demo import cast
from draftgate.demo.shop import Shop, open_shop
from draftgate.demo.tools import tools
from draftgate.gateway import Gateway

RULES = Path(__file__).with_name(FILE_NAME)


class Clock:
    """The real time, until the script skips ahead."""

    def __init__(self) -> None:
        self._ahead = timedelta()

    def __call__(self) -> datetime:
        return datetime.now(UTC) + self._ahead

    def skip_to(self, moment: datetime) -> None:
        self._ahead += moment - self()


@dataclass(frozen=True)
class Stage:
    gateway: Gateway
    clock: Clock
    shop: Shop
    agent: AsyncClient
    console: Console


Script = Callable[[Stage], Awaitable[bool]]


async def perform(script: Script, console: Console, folder: Path, port: int) -> bool | None:
    """What the script returns, or None if a signal stops the gateway first."""
    # The environment may name the user's real database and key.
    config = Config.parse(RULES.read_text(encoding="utf-8"), folder / FILE_NAME, environ={})
    async with open_shop() as shop:
        clock, ready = Clock(), asyncio.Event()
        gateway = Gateway(config, tools=tools(shop), clock=clock)

        async def play() -> bool:
            await ready.wait()
            for name, roles in cast.PEOPLE.items():
                await gateway.people.add(name, roles)
            token = await gateway.tokens.for_agent(cast.AGENT, acts_for=cast.CLERK)
            async with AsyncClient(gateway.url, token) as agent:
                return await script(Stage(gateway, clock, shop, agent, console))

        playing = asyncio.create_task(play())
        serving = asyncio.create_task(server.serve(gateway, "127.0.0.1", port, ready.set))
        try:
            await asyncio.wait([playing, serving], return_when=asyncio.FIRST_COMPLETED)
            return serving.result() if serving.done() else playing.result()
        finally:
            for task in (playing, serving):
                task.cancel()
                await asyncio.wait([task])
