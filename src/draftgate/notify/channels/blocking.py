"""A channel whose library blocks."""

import asyncio
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from draftgate.notify.channel import Channel, Message


class BlockingChannel(Channel):
    """It has a thread of its own, so that a call that hangs takes none from the database's work."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "draftgate-channel")

    async def send(self, message: Message) -> None:
        await asyncio.wrap_future(self._thread.submit(copy_context().run, self._send, message))

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    @abstractmethod
    def _send(self, message: Message) -> None: ...
