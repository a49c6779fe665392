"""Agents and people. Each job is proposed, decided and followed to its end, as the seed says."""

import asyncio
import time
from datetime import datetime
from random import Random
from typing import Any

from torture import site
from torture.api import Api
from torture.cluster import Cluster
from torture.kinds import KINDS, LEASE
from torture.records import Job
from torture.site import ADMIN, AGENT, APPROVERS
from torture.target import CALM, Target

View = dict[str, Any]

_JOBS_IN_A_RUN = 50  # with more, three rejections would deny every later call of their tool
_TIERS = {site.ALLOWED: 50, site.REVIEWED: 40, site.HURRIED: 2, site.TWO_PEOPLE: 5, site.DENIED: 3}
_ACCOUNTS = 20
_WAIT = 0.5  # seconds that a caller holds on, before it leaves the action to a follower
_PATIENCE = 2.5  # seconds: a person steps in if the gateway's next check is further off
_CLOCKS_AGREE_WITHIN = 0.1  # seconds
_UNSETTLED = ("pending", "approved", "executing", "unknown")


class Clients:
    def __init__(self, api: Api, cluster: Cluster, target: Target, seed: int) -> None:
        self.jobs: list[Job] = []
        self.runs: set[str] = set()
        self.started = 0
        self.following: set[asyncio.Task[None]] = set()
        self.group: asyncio.TaskGroup
        self._api, self._cluster, self._target, self._seed = api, cluster, target, seed

    async def play(self) -> None:
        """The next job, up to the point where its caller would stop waiting."""
        self.started += 1
        ref = f"call-{self.started}"
        random = Random(f"{self._seed}/{ref}")
        tool, [tier] = random.choice([*KINDS]), random.choices([*_TIERS], [*_TIERS.values()])
        is_shared = KINDS[tool].drafts and random.random() < 0.05
        account = f"account-{random.randrange(_ACCOUNTS)}" if is_shared else None
        job = Job(ref, tool, tier + random.randrange(1000), account, site.QUORUMS[tier])
        view = await self._propose(job, copies=2 if random.random() < 0.03 else 1)
        if view and view["state"] == "pending":
            view = await self._decide(job, view, random)
        self._follow_later(job, view, random)

    async def cycle(self) -> None:
        """One reviewed write with a draft and a verify step, which the target serves properly."""
        job = Job(f"{CALM}{len(self.jobs)}", "settling", site.REVIEWED, None, 1)
        if view := await self._propose(job, copies=1):
            view = await self._ask(job, view, APPROVERS[0], "approve", wait=_WAIT) or view
        self._follow_later(job, view, Random(f"{self._seed}/{job.ref}"))

    async def _propose(self, job: Job, copies: int) -> View | None:
        self.jobs.append(job)
        input = {"ref": job.ref, "amount": job.amount, "account": job.account}
        self.runs.add(run_id := f"run-{len(self.jobs) // _JOBS_IN_A_RUN}")
        body = {"tool": job.tool, "input": input, "run_id": run_id, "call_id": job.ref}
        wait = 0 if job.quorum else _WAIT
        sent = (self._api.send(AGENT, "actions", body, wait) for _ in range(copies))
        return [_heard(job, view) for view in await asyncio.gather(*sent)][-1]

    async def _decide(self, job: Job, view: View, random: Random) -> View:
        *voters, other = random.sample(APPROVERS, (job.quorum or 0) + 1)
        approvals = [(voter, "approve") for voter in voters]
        scripts = {
            (*approvals,): 76,
            (*approvals, *approvals): 8,  # a double click, which reaches two nodes
            (*approvals, (other, "approve")): 3,
            (*approvals, (other, "reject")): 3,
            (*approvals, (AGENT, "cancel")): 3,
            (*approvals[1:], *approvals[1:], (other, "reject")): 4,  # one vote short
            ((AGENT, "cancel"),): 3,
        }
        [script] = random.choices([*scripts], [*scripts.values()])
        if job.amount // 1000 * 1000 == site.HURRIED:
            job.expired_by = job.seen_at["pending"] + site.HURRIED_WITHIN + _CLOCKS_AGREE_WITHIN
            await asyncio.sleep(random.uniform(0, 1.5 * site.HURRIED_WITHIN))
        asked = (self._ask(job, view, who, verb, wait=_WAIT) for who, verb in script)
        return next(filter(None, reversed(await asyncio.gather(*asked))), view)

    async def _ask(
        self, job: Job, view: View, who: str, verb: str, wait: float = 0, **body: Any
    ) -> View | None:
        if verb == "approve":
            body["digest"] = view["digest"]
            job.approved_at.setdefault(who, time.monotonic())
        path = f"actions/{view['id']}/{verb}"
        if answer := await self._api.send(who, path, {"note": verb} | body, wait):
            job.acknowledged.add((who, verb))
        return _heard(job, answer)

    def _follow_later(self, job: Job, view: View | None, random: Random) -> None:
        if view and (view["state"] == "failed" or _is_unsettled(view)):
            task = self.group.create_task(self._follow(job, view, random))
            self.following.add(task)
            task.add_done_callback(self.following.discard)

    async def _follow(self, job: Job, view: View, random: Random) -> None:
        retries, pause = random.choice((0, 1, 1, 2)), LEASE
        while _is_unsettled(view) or (view["state"] == "failed" and retries):
            answer = None
            if view["state"] == "failed":
                retries -= 1
                job.retried_at = job.retried_at or time.monotonic()
                answer = await self._ask(job, view, AGENT, "retry")
            elif view["state"] == "unknown" and _needs_a_person(view):
                answer = await self._resolve(job, view)
            if answer is None:
                await asyncio.sleep(pause := min(pause * 1.5, 3))
                answer = _heard(job, await self._api.send(AGENT, f"actions/{view['id']}"))
            if answer is None:
                return  # it is lost, as the judge will find
            view = answer

    async def _resolve(self, job: Job, view: View) -> View | None:
        """A careful person: they look only once every node has had the time to send."""
        pauses = self._cluster.pauses
        was_paused = self._cluster.is_paused
        await asyncio.sleep(LEASE)
        if was_paused or pauses != self._cluster.pauses:
            return None
        outcome = (
            "happened" if self._target.has_taken(view["idempotency_key"]) else "did_not_happen"
        )
        found = {"outcome": outcome, "attempt": view["attempt"], "note": f"{view['attempt']}"}
        return await self._ask(job, view, ADMIN, "resolve", **found)


def _heard(job: Job, view: View | None) -> View | None:
    if view:
        job.ids.add(view["id"])
        job.seen_at.setdefault(view["state"], time.monotonic())
    return view


def _is_unsettled(view: View) -> bool:
    return view["state"] in _UNSETTLED or view["next_check_at"] is not None


def _needs_a_person(view: View) -> bool:
    if view["next_check_at"] is None:
        return True
    is_far_off = datetime.fromisoformat(view["next_check_at"]).timestamp() > time.time() + _PATIENCE
    return is_far_off and not KINDS[view["tool"]].settles
