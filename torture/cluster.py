"""The nodes as the driver sees them: starting one, giving it orders, and choosing one to call."""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Self

from torture import node
from torture.node import Order, Word
from torture.site import Site

PATIENCE = 60  # seconds for a node to start, obey or stop

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["torture.preload"])


class Stuck(Exception):
    """The run cannot go on."""


class Node:
    def __init__(self, site: Site, on_change: Callable[[], None]) -> None:
        self.url: str | None = None
        """Set while it listens."""
        self.sprung = asyncio.Event()
        self._on_change = on_change
        self._answers: asyncio.Queue[Word | None] = asyncio.Queue()
        self._pipe, theirs = _forks.Pipe()
        self.process = _forks.Process(target=node.main, args=(site, theirs))
        self.process.start()
        theirs.close()
        self.ended = asyncio.Event()
        node.listen(self._pipe, self._hear)

    async def answer(self) -> Word | None:
        """None if it has died."""
        if self.ended.is_set():
            return None
        return await asyncio.wait_for(self._answers.get(), PATIENCE)

    async def tell(self, order: Order) -> tuple[str, ...]:
        """Give an order, and get the statements that were traced under the last one."""
        if order:
            self.sprung.clear()
        with suppress(OSError):
            self._pipe.send(order)
        word = await self.answer()
        return word.trace if word else ()

    def signal(self, number: signal.Signals) -> None:
        if self.process.pid and self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    async def exit_code(self) -> int | None:
        await asyncio.to_thread(self.process.join, PATIENCE)
        return self.process.exitcode

    def _hear(self) -> None:
        try:
            word: Word = self._pipe.recv()
        except (EOFError, ConnectionError):
            asyncio.get_running_loop().remove_reader(self._pipe.fileno())
            self._pipe.close()
            self.url = None
            self.ended.set()
            self._answers.put_nowait(None)
        else:
            if word.says == "sprung":
                self.sprung.set()
                return
            if word.says == "ready":
                self.url = f"http://127.0.0.1:{word.port}"
            self._answers.put_nowait(word)
        self._on_change()


class Cluster:
    def __init__(self, site: Site, seed: int) -> None:
        self.nodes: list[Node] = []
        self.is_paused = False
        self.pauses = 0
        self._site, self._random = site, Random(seed)
        self._is_serving = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._kill_all()

    async def start_afresh(self) -> None:
        await self._kill_all()
        await self.add()

    async def _kill_all(self) -> None:
        for one in self.nodes:
            one.signal(signal.SIGKILL)
        while self.nodes:
            await self.nodes.pop().ended.wait()

    async def add(self) -> Node:
        self.nodes.append(new := Node(self._site, self._note_change))
        if await new.answer() is None:
            raise Stuck("A node did not start. See nodes.log.")
        return new

    async def replace(self, old: Node, expected: int) -> None:
        """Wait for a node to end as it should, and start another."""
        if (code := await old.exit_code()) != expected:
            raise Stuck(f"Node {old.process.pid} ended with {code}, not {expected}. See nodes.log.")
        await old.ended.wait()
        self.nodes.remove(old)
        await self.add()

    def check(self) -> None:
        for one in self.nodes:
            if one.ended.is_set():
                raise Stuck(f"Node {one.process.pid} ended unasked. See nodes.log.")

    async def pick(self) -> str:
        """Any node that listens, as a load balancer would choose. It may be frozen or dying."""
        while not (urls := [one.url for one in self.nodes if one.url]):
            await self._is_serving.wait()
        return self._random.choice(urls)

    def _note_change(self) -> None:
        if any(one.url for one in self.nodes):
            self._is_serving.set()
        else:
            self._is_serving.clear()
