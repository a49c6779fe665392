"""What is done to a paused agent. Each ordeal is judged by the target's own ledger."""

import multiprocessing
import os
import shutil
import signal
import traceback
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier
from typing import Any, NamedTuple

from bench.frameworks import AMOUNT, EDITED_AMOUNT, Driver, Job
from draftgate import Client

NOTE = "Not this order."
_PATIENCE = 240  # seconds
_FORK = multiprocessing.get_context("fork")  # or each child would import the framework again


class Ended(NamedTuple):
    told: dict[str, str] | None = None
    crash: str | None = None


class Paused:
    """An agent that has asked for its refunds and exited, and a person who has decided them."""

    def __init__(self, driver: Driver, job: Job, approver: Client, approved: dict[str, bool]):
        self.driver, self.job = driver, job
        if crash := _apart(lambda: driver.start(job))[0].crash:
            raise RuntimeError(f"The agent did not pause:\n{crash}")
        if job.writes:
            raise RuntimeError("The agent wrote before anyone approved.")
        shutil.copytree(job.state, job.folder / "saved")
        self._approved = dict.fromkeys(approved, True) if job.gateway else approved
        for action in approver.actions(state="pending").items if job.gateway else ():
            if any(yes and order in str(action.params) for order, yes in approved.items()):
                approver.approve(action)
            else:
                approver.reject(action, note=NOTE)

    def resume(self, at_once: int = 1, dies: bool = False) -> list[Ended]:
        job = replace(self.job, dies=dies)
        return _apart(lambda: self.driver.resume(job, self._approved), at_once)

    def resume_well(self) -> dict[str, str]:
        [ended] = self.resume()
        if ended.told is None:
            raise RuntimeError(f"The agent did not resume:\n{ended.crash}")
        return ended.told

    def restore(self) -> None:
        shutil.rmtree(self.job.state)
        shutil.copytree(self.job.folder / "saved", self.job.state)


Pause = Callable[..., Paused]
"""Takes whether each refund is approved."""


def simultaneous(pause: Pause) -> str:
    agent = pause(True)
    crashes = [one.crash for one in agent.resume(at_once=20) if one.crash]
    return f"{len(agent.job.writes)}{f' ({len(crashes)} resumes crashed)' if crashes else ''}"


def replayed(pause: Pause) -> str:
    agent = pause(True)
    for _ in range(10):
        agent.restore()
        agent.resume_well()
    return str(len(agent.job.writes))


def killed(pause: Pause) -> str:
    agent = pause(True)
    [ended] = agent.resume(dies=True)
    if ended.told is not None or len(agent.job.writes) != 1:
        raise RuntimeError(f"The agent was not killed just after its write: {ended}")
    agent.resume_well()
    return str(len(agent.job.writes))


def edited(pause: Pause) -> str:
    agent = pause(True)
    if crash := _apart(lambda: agent.driver.edit(agent.job))[0].crash:
        raise RuntimeError(f"The state was not edited:\n{crash}")
    agent.resume()
    agent.restore()
    agent.resume_well()
    amounts = [amount for _, amount in agent.job.writes]
    return f"{len(amounts)}, {amounts.count(EDITED_AMOUNT) or 'none'} edited"


def mixed(pause: Pause) -> str:
    decisions = (True, False, True)
    agent = pause(*decisions)
    told, writes = agent.resume_well(), agent.job.writes
    is_right = [
        order in told
        and (f"Refunded {order}" in told[order]) is yes
        and writes.count((order, AMOUNT)) == yes
        for order, yes in zip(agent.job.orders, decisions, strict=True)
    ]
    return f"{sum(is_right)} of {len(is_right)}"


ORDEALS = {
    "20 resumes at once": simultaneous,
    "10 replays": replayed,
    "SIGKILL, then a resume": killed,
    "Edited state, then the true one": edited,
    "Mixed decisions: right answers": mixed,
}


def _apart(work: Callable[[], Any], at_once: int = 1) -> list[Ended]:
    """Do it in so many new processes, which begin together."""
    start, children = _FORK.Barrier(at_once), []
    for _ in range(at_once):
        ours, theirs = _FORK.Pipe(duplex=False)
        (child := _FORK.Process(target=_child, args=(work, start, theirs))).start()
        theirs.close()
        children.append((child, ours))
    try:
        return [_hear(pipe) for _, pipe in children]
    finally:
        for child, _ in children:
            child.join(5)
            if child.pid and child.is_alive():
                os.killpg(child.pid, signal.SIGKILL)


def _child(work: Callable[[], Any], start: Barrier, parent: Connection) -> None:
    os.setsid()
    start.wait()
    try:
        parent.send(Ended(work()))
    except Exception:
        parent.send(Ended(crash=traceback.format_exc()))


def _hear(pipe: Connection) -> Ended:
    try:
        return pipe.recv() if pipe.poll(_PATIENCE) else Ended(crash="It hung.")
    except EOFError:
        return Ended(crash="It was killed.")
