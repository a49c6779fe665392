"""One run: fail every statement, then load and faults together, then calm, then read back."""

import asyncio
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.postgres import Pair
from torture.api import Api
from torture.clients import Clients
from torture.cluster import Cluster, Stuck
from torture.faults import KILLS, Faults
from torture.records import Evidence, Stored
from torture.site import ADMIN, Site
from torture.target import Target

_CALM_WITHIN = 90  # seconds for everything to settle once the faults have stopped
_STALL = 90  # seconds without a new job, after which the run is given up
_PROGRESS_EVERY = 10


@dataclass(frozen=True, slots=True)
class Options:
    actions: int
    kills: int
    seed: int
    callers: int


@dataclass(frozen=True, slots=True)
class Result:
    database: str
    nodes: int
    evidence: Evidence
    faults: Faults
    mischief: Counter[str]
    repeats: int
    seconds: float


async def run(options: Options, folder: Path, databases: Pair | None) -> Result:
    began = time.monotonic()
    name, nodes = ("PostgreSQL", 3) if databases else ("SQLite", 1)
    with Target(options.seed) as target:
        site = Site(folder, databases.url if databases else "", target.port)
        tokens = await site.enrol()
        async with Cluster(site, options.seed) as cluster, Api(cluster, tokens) as api:
            clients = Clients(api, cluster, target, options.seed)
            faults = Faults(cluster, databases, options.seed)
            incidents: list[str] = []
            try:
                await _Trial(name, options, cluster, clients, faults).play(nodes)
            except* (Stuck, TimeoutError) as stuck:
                incidents += (str(error) or "A node did not answer." for error in stuck.exceptions)
                await cluster.start_afresh()
            actions = await _read_back(api, clients.runs)
            target.catch_up()
            log_faults = await asyncio.to_thread(site.audit)
    incidents += (f"{what} ({count} times)" for what, count in api.surprises.items())
    evidence = Evidence(clients.jobs, target.ledger, actions, incidents, log_faults)
    seconds = time.monotonic() - began
    return Result(name, nodes, evidence, faults, target.mischief, api.repeats, seconds)


class _Trial:
    def __init__(
        self, name: str, options: Options, cluster: Cluster, clients: Clients, faults: Faults
    ) -> None:
        self._name, self._options = name, options
        self._cluster, self._clients, self._faults = cluster, clients, faults
        self._began = time.monotonic()
        self._has_faults_left = True

    async def play(self, nodes: int) -> None:
        clients = self._clients
        async with asyncio.TaskGroup() as clients.group:
            progress = clients.group.create_task(self._show_progress())
            await self._cluster.add()
            await self._faults.fail_every_statement(clients)
            self._say(f"failed each of a cycle's {self._faults.cycle_length} statements")
            for _ in range(nodes - 1):
                await self._cluster.add()
            callers = [
                clients.group.create_task(self._call()) for _ in range(self._options.callers)
            ]
            await self._inflict()
            await asyncio.wait(callers)
            self._say("the faults have stopped")
            if clients.following:
                await asyncio.wait(clients.following, timeout=_CALM_WITHIN)
            self._cluster.check()
            for task in (progress, *clients.following):
                task.cancel()
        self._say("reading the actions back")

    async def _call(self) -> None:
        # A step can be reached only under load, so the load outlasts the faults.
        while self._has_faults_left or self._clients.started < self._options.actions:
            await self._clients.play()

    async def _inflict(self) -> None:
        plan = self._faults.plan(self._options.kills)
        for number, fault in enumerate(plan):
            deadline = time.monotonic() + _STALL
            while self._clients.started < 0.95 * self._options.actions * number / len(plan):
                self._cluster.check()
                if time.monotonic() > deadline:
                    raise Stuck("The callers have stalled.")
                await asyncio.sleep(0.02)
            await fault()
        self._has_faults_left = False

    async def _show_progress(self) -> None:
        while True:
            await asyncio.sleep(_PROGRESS_EVERY)
            kills = sum(self._faults.done[kind] for kind in KILLS)
            actions, unsettled = len(self._clients.jobs), len(self._clients.following)
            self._say(f"{actions:,} actions, {kills} kills, {unsettled:,} unsettled")

    def _say(self, words: str) -> None:
        print(f"{self._name} {time.monotonic() - self._began:4.0f} s: {words}", file=sys.stderr)


async def _read_back(api: Api, runs: set[str]) -> list[Stored]:
    actions = {}
    async for view in api.items(ADMIN, "actions?limit=200"):
        decisions = {(vote["by"], vote["decision"]) for vote in view["approvals"]}
        decisions |= {(note["by"], note["verb"]) for note in view["notes"]}
        actions[view["id"]] = Stored(
            view["id"], view["call_id"], view["state"], view["idempotency_key"], decisions
        )
    for run_id in runs:
        async for event in api.items(ADMIN, f"runs/{run_id}/events?limit=1000"):
            if action := actions.get(event["action_id"]):
                action.events.append(sys.intern(event["type"]))
    return list(actions.values())
