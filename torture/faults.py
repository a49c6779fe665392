"""What is done to the nodes and the database, one fault after another."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import cycle, islice
from random import Random
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from statistics import mode

from support.postgres import Pair
from torture.clients import Clients
from torture.cluster import Cluster, Node, Stuck
from torture.kinds import LEASE, SETTLES_WITHIN
from torture.statements import Failure, Spell, Trace
from torture.steps import Step, Trap

Fault = Callable[[], Awaitable[None]]

KILLS = ("SIGKILL at a named step", "SIGKILL at random")
_PAUSE = 2 * LEASE + SETTLES_WITHIN + 0.5  # time enough for peers to draw the wrong conclusion
_LONG_PAUSE = 17  # seconds: PostgreSQL cuts off a node that stalls for 15 in its turn
_PAUSE_AT = (Step.BEFORE_WRITE, None, Step.AFTER_REDRAFT, Step.BEFORE_RESEND, Step.AFTER_CHECK)
_REACH_WITHIN = 60  # seconds
_MOST_TRIES = 100


class Faults:
    def __init__(self, cluster: Cluster, databases: Pair | None, seed: int) -> None:
        self.done: Counter[str] = Counter()
        self.killed_at: Counter[Step] = Counter()
        self.cycle_length = 0
        self._cluster, self._databases, self._random = cluster, databases, Random(seed)

    def plan(self, kills: int) -> list[Fault]:
        """Every kind of fault and every named step at least once, and more with more kills."""
        named = max(len(Step), kills // 2)
        rounds = 1 + kills // 125
        plan: list[Fault] = [partial(self._kill_at, step) for step in islice(cycle(Step), named)]
        plan += [self._kill] * max(1, kills - named)
        plan += [partial(self._pause, step) for step in islice(cycle(_PAUSE_AT), rounds)]
        plan += [self._terminate, *(partial(self._spell, one) for one in Failure)] * rounds
        if databases := self._databases:
            plan += [partial(self._restart, databases), partial(self._promote, databases)] * (
                (rounds + 1) // 2
            )
            plan += [partial(self._pause, Step.BEFORE_WRITE)] * (rounds - 1)
            if rounds > 1:
                plan.append(partial(self._pause, Step.BEFORE_INTENT, _LONG_PAUSE))
        self._random.shuffle(plan)
        return plan

    async def fail_every_statement(self, clients: Clients) -> None:
        """On one idle node, fail each statement of a cycle in each way, in a cycle of its own."""
        [node] = self._cluster.nodes
        traces = []
        for _ in range(12):
            await node.tell(Trace())
            await clients.cycle()
            traces.append(await node.tell(None))
        statements = list(mode(traces))  # the others have met some work in the background
        if "COMMIT" not in statements:
            raise Stuck("No commit of a cycle was traced.")
        self.cycle_length = len(statements)
        for length in range(1, len(statements) + 1):
            for failure in Failure:
                await self._fail_statement(node, clients, Trace(statements[:length], failure))
                self.done[f"Nth statement: {failure}"] += 1

    async def _fail_statement(self, node: Node, clients: Clients, order: Trace) -> None:
        # Recovery from an earlier fault may get in between. Then nothing fails, and it tries again.
        for _ in range(_MOST_TRIES):
            await node.tell(order)
            await asyncio.wait([clients.group.create_task(clients.cycle())], timeout=0.2)
            await node.tell(None)
            if node.sprung.is_set():
                return
        raise Stuck(f"Statement {len(order.until or ())} of a cycle was never reached.")

    def _any_node(self) -> Node:
        return self._random.choice(self._cluster.nodes)

    async def _kill(self) -> None:
        await asyncio.sleep(self._random.uniform(0, 0.1))
        (node := self._any_node()).signal(SIGKILL)
        await self._cluster.replace(node, -SIGKILL)
        self.done[KILLS[1]] += 1

    async def _kill_at(self, step: Step) -> None:
        # One node first, or a common step would always kill them all.
        trap, deadline = Trap(step, SIGKILL), time.monotonic() + _REACH_WITHIN
        killed = await _spring(trap, [self._any_node()], 0.2)
        while not killed:
            _check(deadline, step)
            killed = await _spring(trap, self._cluster.nodes, 1)
        for node in killed:
            await self._cluster.replace(node, -SIGKILL)
            self.killed_at[step] += 1
            self.done[KILLS[0]] += 1

    async def _pause(self, step: Step | None, seconds: float = _PAUSE) -> None:
        self._cluster.pauses += 1
        self._cluster.is_paused = True
        node = self._any_node()
        if step:
            deadline = time.monotonic() + _REACH_WITHIN
            while not await _spring(Trap(step, SIGSTOP), [node], 1):
                _check(deadline, step)
        else:
            node.signal(SIGSTOP)
        await asyncio.sleep(seconds)
        node.signal(SIGCONT)
        await node.tell(None)
        self._cluster.is_paused = False
        self.done["SIGSTOP past the lease"] += 1

    async def _terminate(self) -> None:
        (node := self._any_node()).signal(SIGTERM)
        await self._cluster.replace(node, 0)
        self.done["SIGTERM"] += 1

    async def _spell(self, failure: Failure) -> None:
        random = Random(self._random.random())
        await self._any_node().tell(Spell(failure, time.monotonic() + LEASE, random))
        await asyncio.sleep(LEASE)
        self.done[f"Spell under load: {failure}"] += 1

    async def _restart(self, databases: Pair) -> None:
        await asyncio.to_thread(databases.crash)
        self.done["PostgreSQL restarted"] += 1

    async def _promote(self, databases: Pair) -> None:
        await asyncio.to_thread(databases.fail_over)
        self.done["Standby promoted"] += 1


async def _spring(trap: Trap, nodes: list[Node], seconds: float) -> list[Node]:
    """Set the trap until a node reaches it or the time is up, and return those that did."""
    await asyncio.gather(*(node.tell(trap) for node in nodes))
    sprung = {node: asyncio.create_task(node.sprung.wait()) for node in nodes}
    await asyncio.wait(sprung.values(), timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for node, waiting in sprung.items():
        if not waiting.done():
            # If it springs just now, a frozen node answers only once it is woken.
            called_off = asyncio.create_task(node.tell(None))
            await asyncio.wait([called_off, waiting], return_when=asyncio.FIRST_COMPLETED)
            waiting.cancel()
    return [node for node in nodes if node.sprung.is_set()]


def _check(deadline: float, step: Step) -> None:
    if time.monotonic() > deadline:
        raise Stuck(f'No node came to the step "{step}" in {_REACH_WITHIN} seconds.')
