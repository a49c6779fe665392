"""Ten thousand calls that wait on one `draftgate serve`, each on a connection of its own.

A wake is timed from just before a rejection is sent until its waiter has the answer, so it includes
the decision's commit. The other node is a gateway in this process. It needs Linux's /proc.
"""

import asyncio
import gc
import os
import re
import resource
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from random import Random
from statistics import median, quantiles

import aiohttp
import uvloop

from bench import report, site, target
from bench.contestants import Setting
from bench.parts import Bench
from bench.roster import DATABASES
from draftgate import Gateway
from draftgate.gateway.nodes import Nodes

_WAITERS, _WAKES, _AT_ONCE = 10_000, 300, 200


def measure(bench: Bench) -> str:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    count, rows = max(8, bench.scaled(_WAITERS)), []
    for database in bench.databases:
        with bench.empty(database) as setting:
            figures = uvloop.run(_figures(setting, count, bench.runs * bench.seconds))
        rows.append([DATABASES[database], *figures])
    wakes = [f"Wake from {node}, median / p99 in ms" for node in ("this node", "another")]
    return report.table([f"{count:,} waiting calls", "Memory, MB", "Idle CPU", *wakes], rows)


async def _figures(setting: Setting, count: int, idle_seconds: float) -> list[str]:
    async def wait_for(action_id: str) -> float:
        async with session.get(f"/v1/actions/{action_id}?wait=300", headers=agent) as answer:
            if (state := (await answer.json())["state"]) != "denied":
                raise target.Miscount(f"A waiter was told that its action is {state}.")
        return time.perf_counter()

    async def reject_here(action_id: str) -> None:
        async with session.post(f"/v1/actions/{action_id}/reject", headers=approver) as answer:
            await answer.read()

    config = site.configure(setting, tools="bench.site")
    async with Gateway(config) as other:
        await site.enrol(other)
        agent = _bearing(await other.tokens.for_agent(site.AGENT.name, site.AGENT.acts_for))
        approver = _bearing(await other.tokens.for_person(site.APPROVER.name))
        ids = await _propose(other, count)
        with site.served(config) as url:
            [pid] = {node.pid for node in await Nodes(other.store).all()} - {os.getpid()}
            pool, patience = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
            async with aiohttp.ClientSession(url, connector=pool, timeout=patience) as session:
                waits: dict[str, asyncio.Task[float]] = {}
                for start in range(0, count, _AT_ONCE):
                    some = ids[start : start + _AT_ONCE]
                    waits |= {one: asyncio.create_task(wait_for(one)) for one in some}
                    await asyncio.sleep(0.1)
                gc.freeze()
                while await _busy_share(pid, 0.5) > 0.3:  # it is still taking them in
                    pass
                idle, megabytes = await _busy_share(pid, idle_seconds), _megabytes(pid)
                if any(wait.done() for wait in waits.values()):
                    raise target.Miscount("A call did not wait.")
                wakes = min(_WAKES, count // 2)
                here = await _wakes(waits, wakes, reject_here)
                there = await _wakes(waits, wakes, lambda one: other.reject(site.APPROVER, one))
                for wait in waits.values():
                    wait.cancel()
    return [f"{megabytes:.0f}", f"{idle:.1%}", here, there]


async def _propose(gateway: Gateway, count: int) -> list[str]:
    ids = []
    for start in range(0, count, _AT_ONCE):
        orders = map(str, range(start, min(count, start + _AT_ONCE)))
        inputs = ({"order_id": order, "amount": target.AMOUNT} for order in orders)
        held = (gateway.propose(site.AGENT, "refund", one, run_id="waiting") for one in inputs)
        ids += [action.id for action in await asyncio.gather(*held)]
    return ids


async def _wakes(
    waits: dict[str, asyncio.Task[float]], count: int, reject: Callable[[str], Awaitable[object]]
) -> str:
    random, taken = Random(count), []
    for action_id in random.sample([*waits], count):
        await asyncio.sleep(random.uniform(0, 0.02))  # out of step with the node's polls
        began = time.perf_counter()
        await reject(action_id)
        taken.append(1000 * (await waits.pop(action_id) - began))
    return f"{median(taken):.1f} / {quantiles(taken, n=100, method='inclusive')[-1]:.1f}"


async def _busy_share(pid: int, seconds: float) -> float:
    def used() -> int:
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return int(user) + int(system)

    before = used()
    await asyncio.sleep(seconds)
    return (used() - before) / os.sysconf("SC_CLK_TCK") / seconds


def _megabytes(pid: int) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def _bearing(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
