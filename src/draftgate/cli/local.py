"""Working on the database or the tools directly, whether or not a server runs."""

import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from draftgate.cli.output import say
from draftgate.cli.starting import lasting
from draftgate.errors import Unavailable

if TYPE_CHECKING:
    from draftgate.config import Config
    from draftgate.store import Store

T = TypeVar("T")


def with_store(
    config: "Config | Path | None", work: Callable[["Store"], Awaitable[T]], *, adds: bool = False
) -> T:
    """Open the database without importing any tool.

    A URL may be mistaken, so only work that `adds` someone sets up the database that one names.
    """
    with lasting():
        import asyncio

        from draftgate.audit.sealing import Sealer
        from draftgate.config import Config
        from draftgate.store import Store

    async def run() -> T:
        loaded = config if isinstance(config, Config) else Config.load(config)
        store = Store(loaded, creates=adds or not loaded.is_database_named)
        if store.is_new and loaded.is_database_named:
            say(f"Set up a new draftgate database at {store.name}.")
        try:
            return await work(store)
        finally:
            with suppress(Unavailable):  # no server may be running to seal what this has done
                await Sealer(store).seal()
            await store.close()

    return asyncio.run(run())


def with_tools(work: Coroutine[Any, Any, T]) -> T:
    """Run what imports the tools. Whatever they print is kept out of the command's result."""
    import asyncio

    with redirect_stdout(sys.stderr):
        return asyncio.run(work)
