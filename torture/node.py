"""A server process: the product's own, with the traps put in and a pipe to take orders from.

Nodes are forked from a process that has imported this module and done nothing else.
"""

import asyncio
import faulthandler
import logging
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Literal

from draftgate import server
from torture.site import Site
from torture.statements import Spell, Trace, saboteur
from torture.steps import Trap, tripwire
from torture.tools import link

Order = Trap | Trace | Spell | None
"""Each replaces the last. None calls it off."""


@dataclass(frozen=True, slots=True)
class Word:
    """From a node: its port, that a trap has sprung, or the trace so far on taking an order."""

    says: Literal["ready", "sprung", "obeyed"]
    port: int = 0
    trace: tuple[str, ...] = ()


def listen(pipe: Connection, receive: Callable[[], None]) -> None:
    asyncio.get_running_loop().add_reader(pipe.fileno(), receive)
    os.set_blocking(pipe.fileno(), True)  # uvloop undid that, and a long message comes in parts


def main(site: Site, pipe: Connection) -> None:
    with (site.folder / "nodes.log").open("a") as log:
        os.dup2(log.fileno(), 2)
    logging.basicConfig(format="%(asctime)s %(process)d %(levelname)s %(message)s")
    faulthandler.enable()
    tripwire.on_sprung = lambda: pipe.send(Word("sprung"))
    tripwire.install()
    saboteur.install()
    server.run(_serve(site, pipe))


async def _serve(site: Site, pipe: Connection) -> None:
    link.connect(site.target_port)
    listen(pipe, lambda: _obey(pipe))
    gateway = site.gateway()
    await server.serve(gateway, "127.0.0.1", 0, lambda: pipe.send(Word("ready", gateway.port or 0)))


def _obey(pipe: Connection) -> None:
    try:
        order: Order = pipe.recv()
    except (EOFError, ConnectionError):  # the driver is gone
        signal.raise_signal(signal.SIGKILL)
    trace, saboteur.trace = saboteur.trace, []
    with tripwire.arming:  # so that the driver hears of orders and traps in their true order
        tripwire.trap = order if isinstance(order, Trap) else None
        saboteur.order = None if isinstance(order, Trap) else order
        pipe.send(Word("obeyed", trace=tuple(trace)))
