"""Takes approved actions to their outcome.

    claim and lock (commit) -> draft again -> check again, record the intent (commit)
        -> write -> verify -> record the outcome (commit)

A claim shares the commit that made the action runnable. No outside call is inside a transaction.
"""

import asyncio
import logging
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from draftgate.config import Config
from draftgate.core.action import Action
from draftgate.core.commands import (
    Claim,
    Command,
    Finish,
    Postpone,
    Queue,
    Renew,
    Report,
    Start,
    Supersede,
    Sweep,
    TimeOut,
)
from draftgate.core.drafts import Drafted
from draftgate.core.people import fold
from draftgate.core.transitions import transition
from draftgate.errors import DraftRefused, InvalidInput, Unavailable
from draftgate.gateway.drafting import draft, proposal_of
from draftgate.gateway.performing import perform
from draftgate.states import State
from draftgate.store import Store, searches
from draftgate.store.batch import Batch
from draftgate.tools.catalog import Catalog
from draftgate.tools.faults import printable, report

log = logging.getLogger(__name__)

# From these, an action is executed only by turning out to have happened after all.
_DOUBTED = (State.UNKNOWN, State.FAILED, State.APPROVED)
_PAUSE = 0.5  # seconds between tries to store an outcome while the database is away


def apply(batch: Batch, action: Action, command: Command) -> Action:
    """Put a command through the transition function, keep what results, and raise any refusal."""
    result = transition(action, command, batch.now)
    batch.save(action, result)
    if result.refusal:
        raise result.refusal
    if result.action.state is State.EXECUTED and action.state in _DOUBTED:
        # Identical actions were asked for while this one was in doubt. They would now repeat it.
        twins = map(batch.actions.get, searches.open_twins(batch, action.terms.fingerprint))
        for twin in filter(None, twins):
            apply(batch, twin, Supersede(action.id))
    return result.action


@dataclass(slots=True)
class _Attempt:
    action: Action
    renew_at: datetime


class Executor:
    def __init__(self, store: Store, catalog: Catalog, config: Config) -> None:
        self._store, self._catalog, self._config = store, catalog, config
        self._lease = config.execution.lease
        self._attempts: dict[tuple[str, int], _Attempt] = {}  # by action id and attempt number
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = False

    # In a transaction, on the writer's thread

    def advance(self, batch: Batch, action: Action, fresh: Drafted | None = None) -> Action:
        """Claim the action if it is ready to run, or queue it if a lock is taken.

        `fresh` is a draft that needs no repeating, so that the intent can share this commit too.
        """
        if not action.may_be_claimed(batch.now):
            return action
        for lock in action.terms.locks:
            holder = batch.locks.get(lock)
            if holder not in (None, action.id):
                return apply(batch, action, Queue(lock, str(holder)))
        action = apply(batch, action, Claim(batch.now + self._lease))
        if fresh:
            action = self._start(batch, action, action.attempt, fresh)
        if action.lease_until:
            batch.follow_ups.append(partial(self._spawn, action))
        return action

    def hand_over(self, batch: Batch) -> None:
        """Pass the locks that a batch has freed to the actions that have waited longest."""
        while waiting := batch.next_in_line():
            for action_id in waiting:
                self.sweep(batch, action_id)

    def sweep(self, batch: Batch, action_id: str) -> None:
        """Do what is due: expire it, give up on a dead worker, or take it on."""
        action = batch.actions.get(action_id)
        if action is None:
            return
        # The columns that brought it here are not under the MAC. If they lied, this mends them.
        batch.actions.add(action_id, action)
        if action.lease_until and (action_id, action.attempt) in self._attempts:
            apply(batch, action, Renew(action.attempt, batch.now + self._lease))
        else:
            self.advance(batch, apply(batch, action, Sweep()))

    def _start(self, batch: Batch, action: Action, attempt: int, fresh: Drafted | str) -> Action:
        terms = action.terms
        served = self._catalog.find(terms.tenant, terms.tool)
        names = filter(None, (terms.requester, terms.agent, *action.approvers))
        found = (batch.principals.get(fold(name)) for name in names)
        people = {
            principal.name: principal for principal in found if principal and principal.active
        }
        return apply(
            batch, action, Start(attempt, served.policy if served else None, fresh, people)
        )

    # On the event loop

    async def renew_leases(self) -> None:
        now = self._store.clock()
        due = [attempt for attempt in self._attempts.values() if attempt.renew_at <= now]
        await asyncio.gather(*(self._renew(attempt, now) for attempt in due))

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def interrupt(self) -> None:
        """Stop what can be stopped. A tool that is on a thread goes on until that ends."""
        self._closing = True
        for action_id, _ in self._attempts:
            log.warning("%s is still running, and is asked to stop.", action_id)
        for task in self._tasks:
            task.cancel()

    def _spawn(self, action: Action) -> None:
        if self._closing and action.state is State.APPROVED:
            return  # its lease lapses, and then any node takes it on
        key = (action.id, action.attempt)
        self._attempts[key] = _Attempt(action, self._store.clock() + self._lease / 3)
        task = asyncio.create_task(self._attempt(action))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._attempts.pop(key))

    async def _attempt(self, claimed: Action) -> None:
        try:
            started = claimed if claimed.state is State.EXECUTING else await self._begin(claimed)
            if started:
                await self._perform(started)
        except Unavailable:
            # Perhaps the intent was committed, perhaps not. Nothing is sent, and the lease decides.
            log.warning("Action %s waits for its lease to lapse.", claimed.id)
        except Exception as error:
            report("The executor", error, claimed.id)

    async def _begin(self, claimed: Action) -> Action | None:
        """Draft and check again. Returns the action only if this attempt's intent is stored."""
        try:
            fresh = await self._draft_again(claimed)
        except Unavailable as error:
            cause = printable(error.__cause__ or error)
            await self._report(claimed, Postpone(claimed.attempt, error.detail, cause))
            return None

        def job(batch: Batch) -> Action | None:
            before = batch.actions.get(claimed.id)
            if before is None:
                return None
            after = self._start(batch, before, claimed.attempt, fresh)
            return (
                after if (before.state, after.state) == (State.APPROVED, State.EXECUTING) else None
            )

        return await self._store.write(claimed.terms.tenant, job, actions=[claimed.id])

    async def _draft_again(self, action: Action) -> Drafted | str:
        terms = action.terms
        served = self._catalog.find(terms.tenant, terms.tool)
        if served is None or served.tool.spec.version != terms.tool_version:
            return "The tool has changed."
        # With no draft step the parameters are the input, defaults such as a new id included.
        input = terms.input if served.tool.spec.has_draft_step else terms.params
        try:
            return await draft(served.tool, input, proposal_of(terms))
        except (DraftRefused, InvalidInput) as refusal:
            return f"Drafting again was refused ({refusal.detail})."

    async def _perform(self, action: Action) -> None:
        served = self._catalog.find(action.terms.tenant, action.terms.tool)
        if served is None:
            raise RuntimeError("an action started without its tool")
        overrun = partial(self._insist, action, TimeOut(action.attempt))
        outcome = await perform(served.tool, action, self._config.limits, overrun)
        keep = self._config.execution.keep_read_results
        forget_at = self._store.clock() + keep if action.is_read and outcome.returned else None
        await self._insist(action, Finish(action.attempt, outcome, forget_at))

    async def _renew(self, attempt: _Attempt, now: datetime) -> None:
        await self._report(attempt.action, Renew(attempt.action.attempt, now + self._lease))
        attempt.renew_at = now + self._lease / 3

    async def _insist(self, action: Action, command: Report) -> None:
        """Only this process knows what happened, so it keeps trying to say so."""
        while True:
            try:
                return await self._report(action, command)
            except Unavailable:
                if self._closing and isinstance(command, Finish):
                    raise
                await asyncio.sleep(_PAUSE)

    async def _report(self, action: Action, command: Report) -> None:
        def job(batch: Batch) -> None:
            if current := batch.actions.get(action.id):
                apply(batch, current, command)

        await self._store.write(action.terms.tenant, job, actions=[action.id])
