"""Waiting for work that cancelling would not stop."""

import asyncio
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


async def see_out(work: asyncio.Future[T]) -> T:
    """The result of some work, however often the caller is cancelled meanwhile."""
    while not work.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([work])
    return work.result()
