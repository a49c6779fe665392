"""What the commands that work on the database directly have in common."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from draftgate.store import Store

T = TypeVar("T")

ConfigPath = Annotated[Path | None, typer.Option("--config", help="The draftgate.toml to use.")]
Tenant = Annotated[str, typer.Option(help="The tenant to work in.")]


def with_store(config: Path | None, work: Callable[["Store"], Awaitable[T]]) -> T:
    """Open the database, whether or not a server runs, without importing any tool."""
    import asyncio

    from draftgate.config import Config
    from draftgate.store import Store

    async def run() -> T:
        store = Store(Config.load(config))
        try:
            return await work(store)
        finally:
            await store.close()

    return asyncio.run(run())
