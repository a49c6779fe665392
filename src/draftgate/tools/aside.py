"""Keeping work on very many values off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from draftgate.canonical import every_value

T = TypeVar("T")

MANY_VALUES = 5_000

# Large drafts take turns, for each busy thread makes the store wait longer for the GIL.
_thread = ThreadPoolExecutor(1, "draftgate-drafts")


def are_many(values: Any) -> bool:
    return len(every_value(values, MANY_VALUES)) > MANY_VALUES


async def aside_if_many(values: Any, work: Callable[..., T], *arguments: Any) -> T:
    """A long text gains nothing by it: the calls that read one hold the GIL from end to end."""
    if not are_many(values):
        return work(*arguments)
    return await asyncio.wrap_future(_thread.submit(copy_context().run, work, *arguments))
