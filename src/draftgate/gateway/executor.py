"""Takes approved actions to their outcome.

    claim and lock (commit) -> draft again -> check again, record the intent (commit)
        -> write -> verify -> record the outcome (commit)

A claim shares the commit that made the action runnable, and so does the intent if drafting again
makes no outside call. No outside call is inside a transaction.

A read that policy allows has no effect to be in doubt of. So it is given a head start and, if it
answers in that time, all is checked and recorded in one commit, before anyone gets the result.
"""

import asyncio
import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from weakref import WeakValueDictionary

from draftgate.canonical import fold
from draftgate.config import Config
from draftgate.core.action import Action, Terms
from draftgate.core.commands import (
    Claim,
    Defer,
    Finish,
    Hold,
    Outcome,
    Postpone,
    Queue,
    Renew,
    Report,
    Start,
    Sweep,
    TimeOut,
    Vet,
)
from draftgate.core.drafts import Drafted
from draftgate.core.tagging import tagged
from draftgate.errors import Unavailable
from draftgate.gateway import grants
from draftgate.gateway.applying import apply, people_behind
from draftgate.gateway.drafting import draft_again, draft_in_place
from draftgate.gateway.nodes import ThisNode
from draftgate.gateway.pauses import is_held
from draftgate.gateway.performing import perform
from draftgate.gateway.slots import Slots
from draftgate.monitoring.monitor import Monitor
from draftgate.states import Code, State
from draftgate.store import Store
from draftgate.store.batch import Batch
from draftgate.tools import Tool
from draftgate.tools.catalog import Catalog, Served
from draftgate.tools.faults import printable, report
from draftgate.tools.line import Line

log = logging.getLogger(__name__)

_PAUSE = 0.5  # seconds between tries to store an outcome while the database is away
_NOT_SENT = Outcome(
    State.FAILED, Code.EXECUTION_REFUSED, error="The gateway was held up, and sent nothing."
)
HEAD_START = 0.1  # seconds


@dataclass(frozen=True, slots=True)
class EarlyRead:
    """A read that began before its action was stored."""

    task: asyncio.Task[Outcome]
    outcome: Outcome | None
    """If it has already answered."""


@dataclass(slots=True)
class _Attempt:
    action: Action
    task: asyncio.Task[None]
    renew_at: datetime


class Executor:
    def __init__(
        self, store: Store, catalog: Catalog, node: ThisNode, config: Config, monitor: Monitor
    ) -> None:
        self._store, self._catalog, self._node, self._config = store, catalog, node, config
        self.monitor = monitor
        self._lease = config.execution.lease
        self._attempts: dict[tuple[str, int], _Attempt] = {}  # by action id and attempt number
        # Taken on in a transaction that has not been announced, and perhaps never will be.
        self._unstarted: dict[tuple[str, int], Action] = {}
        self._early: set[asyncio.Task[Outcome]] = set()
        self.slots = Slots(config.limits.backlog, self._call_next)
        self.is_claiming = True
        self._interrupted = False
        # By action id and whether it is two-way, for as long as the caller keeps its end.
        self._lines: WeakValueDictionary[tuple[str, bool], Line] = WeakValueDictionary()
        node.running = lambda: list(self._attempts)

    # In a transaction, on the writer's thread

    def advance(
        self,
        batch: Batch,
        action: Action,
        fresh: Drafted | None = None,
        early: EarlyRead | None = None,
    ) -> Action:
        """Claim the action if it is ready to run, or have it wait: for a pause, a lock or room.

        `fresh` is a draft that needs no repeating, so that the intent can share this commit too.
        """
        is_ready = self.is_claiming and action.may_be_claimed(batch.now)
        if not is_ready or self._node.leaves_to_peers(batch, action):
            return action
        if hold_up := _hold_up(batch, action):
            return apply(batch, action, hold_up)
        served = self._served(action)
        if served and not early and not self.slots.has_room(served.tool.spec, batch):
            batch.follow_ups.append(partial(self.slots.wait, action, batch.now + self._lease / 2))
            return apply(batch, action, Defer(batch.now + self._lease / 6))
        action = apply(batch, action, Claim(self._node.id, batch.now + self._lease))
        if served and not fresh:
            fresh = draft_in_place(served.tool, action.terms)
        if fresh:
            action = self._start(batch, action, action.attempt, fresh)
        if early and early.outcome and action.state is State.EXECUTING:
            action = apply(batch, action, self.finish(action, early.outcome, batch.now))
        if action.lease_until:
            self.take_on(batch, action, early)
        return action

    def hand_out(
        self, batch: Batch, action: Action, holder: str, fresh: Drafted | str, lease: timedelta
    ) -> Action:
        """As `advance`, for an action that its agent is to run."""
        until = batch.now + lease
        if action.state is State.EXECUTING:  # the same claim again, whose lease starts afresh
            return apply(batch, action, Renew(action.attempt, until))
        if self._node.leaves_to_peers(batch, action):
            raise Unavailable("This node has other rules, or another version of the tool.")
        if action.runs_at and action.runs_at > batch.now:
            return action
        if hold_up := _hold_up(batch, action):
            return apply(batch, action, hold_up)
        action = apply(batch, action, Claim(holder, until))
        return self._start(batch, action, action.attempt, fresh, until)

    def take_on(self, batch: Batch, action: Action, early: EarlyRead | None = None) -> None:
        """Make the attempt that this batch has leased to this node, once that is committed."""
        batch.claims[action.terms.tool] += 1
        self._unstarted[action.id, action.attempt] = action
        batch.follow_ups.append(partial(self._spawn, action, early))

    def hand_over(self, batch: Batch) -> None:
        """Pass the locks that a batch has freed to the actions that have waited longest."""
        while waiting := batch.call_next_in_line():
            for action_id in waiting:
                self.sweep(batch, action_id)

    def sweep(self, batch: Batch, action_id: str) -> None:
        """Do what is due: expire it, give up on a dead worker, or take it on."""
        action = batch.actions.get(action_id)
        if action is None:
            return
        if action.lease_until and (action_id, action.attempt) in self._attempts:
            apply(batch, action, Renew(action.attempt, batch.now + self._lease))
        else:
            self.advance(batch, apply(batch, action, Sweep()))

    def vet(self, batch: Batch, action: Action) -> Action:
        """No worker starts what is done by hand, so it is checked whenever someone looks at it."""
        upstream, served = action.terms.upstream, self._served(action)
        if not self._node.has_active_rules(batch) or (
            upstream and self._catalog.is_unheard(upstream)
        ):
            return action
        policy, people = served.policy if served else None, people_behind(batch, action)
        return apply(batch, action, Vet(action.attempt, policy, "", people, batch.now))

    def _start(
        self,
        batch: Batch,
        action: Action,
        attempt: int,
        fresh: Drafted | str,
        until: datetime | None = None,
    ) -> Action:
        if attempt == action.attempt and is_held(batch, action):
            return apply(batch, action, Hold())
        served, people = self._served(action), people_behind(batch, action)
        policy, grant = served.policy if served else None, grants.behind(batch, action)
        until = until or batch.now + self._lease
        return apply(batch, action, Start(attempt, policy, fresh, people, until, grant))

    def _served(self, action: Action) -> Served | None:
        served = self._catalog.find(action.terms.tenant, action.terms.tool)
        return served and served.given(action.terms.input)

    def finish(self, action: Action, outcome: Outcome, now: datetime) -> Finish:
        keep = self._config.execution.keep_read_results
        forget_at = now + keep if action.is_read and outcome.returned else None
        return Finish(action.attempt, outcome, forget_at)

    # On the event loop

    async def read_early(
        self, terms: Terms, tool: Tool, line: Line | None, trace: str | None
    ) -> EarlyRead:
        """If no action then takes it up, it ends by itself and its result is dropped."""
        unstored = Action(terms=terms, digest="", state=State.EXECUTING, trace=trace)
        tool = self.monitor.watched(tool, unstored)
        task = asyncio.create_task(perform(tool, unstored, line, self._config.limits))
        self._early.add(task)
        task.add_done_callback(self._early.discard)
        await asyncio.wait([task], timeout=HEAD_START)
        return EarlyRead(task, task.result() if task.done() else None)

    def attach(self, action_id: str, line: Line, is_two_way: bool) -> None:
        self._lines[action_id, is_two_way] = line

    async def renew_leases(self) -> None:
        now = self._store.clock()
        due = [attempt for attempt in self._attempts.values() if attempt.renew_at <= now]
        await asyncio.gather(*(self._renew(attempt, now) for attempt in due))

    async def report_unsent(self) -> None:
        """Fail each write whose intent was committed after this node had given the commit up.

        Left alone it would become `unknown`, for only this node knows that nothing was sent.
        """
        if not (suspects := self._unstarted.copy()):
            return
        await self._store.writer.current_batch()  # which starts those that were only on their way
        for key, taken in suspects.items():
            if self._unstarted.get(key) is taken:
                await self._store.write(taken.terms.tenant, partial(self._fail_unsent, taken))
            if self._unstarted.get(key) is taken:
                self._unstarted.pop(key, None)

    def _fail_unsent(self, taken: Action, batch: Batch) -> None:
        action = batch.actions.get(taken.id)
        # If it was rolled back, this node or another may since have made the same attempt.
        is_latest = self._unstarted.get((taken.id, taken.attempt)) is taken
        is_ours = action and (action.node, action.attempt) == (self._node.id, taken.attempt)
        # A read may have had its head start, and a resend's first attempt is still in doubt.
        if action and is_latest and is_ours and not (action.is_read or action.resends):
            apply(batch, action, Finish(taken.attempt, _NOT_SENT))

    @property
    def is_busy(self) -> bool:
        return bool(self._attempts)

    async def drain(self) -> None:
        while self._attempts:
            await asyncio.wait([attempt.task for attempt in self._attempts.values()])

    def interrupt(self) -> None:
        """Stop drafts, reads and verify steps. A write goes on until it ends."""
        self._interrupted = True
        for task in self._early:
            task.cancel()
        for attempt in self._attempts.values():
            log.warning(
                "%s is still running. If it is writing, the gateway waits for it.",
                attempt.action.id,
                extra=tagged(attempt.action),
            )
            attempt.task.cancel()

    def _spawn(self, action: Action, early: EarlyRead | None) -> None:
        key, task = (action.id, action.attempt), asyncio.create_task(self._attempt(action, early))
        self._attempts[key] = _Attempt(action, task, self._store.clock() + self._lease / 3)
        self._unstarted.pop(key, None)
        self.slots.take(action.terms.tool)

        def end(_: object) -> None:
            del self._attempts[key]
            self.slots.give_back(action.terms.tool)

        task.add_done_callback(end)

    def _call_next(self, tenant: str, action_id: str) -> None:
        """Offer a slot to an action that was deferred. If this is lost, the sweeper does."""

        def job(batch: Batch) -> None:
            if action := batch.actions.get(action_id):
                after = self.advance(batch, apply(batch, action, Defer(None)))
                is_taken = after.lease_until and after.attempt != action.attempt
                if self.is_claiming and not (is_taken or after.not_before):
                    batch.follow_ups.append(partial(self.slots.pass_on, action.terms.tool))

        self._store.write_soon(tenant, job, actions=[action_id])

    async def _attempt(self, claimed: Action, early: EarlyRead | None) -> None:
        served = self._served(claimed)
        try:
            is_started = claimed.state is State.EXECUTING
            if started := claimed if is_started else await self._begin(claimed, served):
                outcome = await (early.task if early else self._perform(started, served))
                await self._insist(started, self.finish(started, outcome, self._store.clock()))
        except Unavailable:
            log.warning(
                "Action %s waits for its lease to lapse.", claimed.id, extra=tagged(claimed)
            )
        except Exception as error:
            report("The executor", error, claimed)

    async def _begin(self, claimed: Action, served: Served | None) -> Action | None:
        """Draft and check again. Returns the action only if this attempt's intent is stored."""
        try:
            fresh = await self._draft_again(claimed, served)
        except Unavailable as error:
            cause = printable(error.__cause__ or error)
            await self._report(claimed, Postpone(claimed.attempt, error.detail, cause))
            return None

        def job(batch: Batch) -> Action | None:
            before = batch.actions.get(claimed.id)
            if before is None:
                return None
            # A write that began now would hold the shutdown up, or go by rules that are no more.
            if not (self.is_claiming and self._node.has_active_rules(batch)):
                why = "Its node was stopping, or had older rules."
                apply(batch, before, Postpone(claimed.attempt, why, None))
                return None
            after = self._start(batch, before, claimed.attempt, fresh)
            # Found executing, it is another attempt's.
            is_ours = before.state is State.APPROVED and after.state is State.EXECUTING
            return after if is_ours else None

        try:
            people = [*map(fold, claimed.people)]
            return await self._store.write(
                claimed.terms.tenant, job, actions=[claimed.id], principals=people
            )
        except Unavailable:  # if the intent was committed all the same, only this node can say
            await self._insist(claimed, Finish(claimed.attempt, _NOT_SENT))
            return None

    async def _draft_again(self, action: Action, served: Served | None) -> Drafted | str:
        terms = action.terms
        if served is None and terms.upstream and self._catalog.is_unheard(terms.upstream):
            raise Unavailable(f"Upstream {terms.upstream} is down.")
        if served is None or served.tool.spec.version != terms.tool_version:
            return "The tool has changed."
        return await draft_again(self.monitor.watched(served.tool, action), terms)

    async def _perform(self, action: Action, served: Served | None) -> Outcome:
        # A node that was held up past its lease no longer has what it checked.
        if served is None or not action.lease_until or self._store.clock() >= action.lease_until:
            return _NOT_SENT
        overrun = partial(self._insist, action, TimeOut(action.attempt))
        watching = self._lines.get((action.id, False))
        line = watching.one_way() if watching else self._lines.get((action.id, True))
        tool = self.monitor.watched(served.tool, action)
        return await perform(tool, action, line, self._config.limits, overrun)

    async def _renew(self, attempt: _Attempt, now: datetime) -> None:
        await self._report(attempt.action, Renew(attempt.action.attempt, now + self._lease))
        attempt.renew_at = now + self._lease / 3

    async def _insist(self, action: Action, command: Report) -> None:
        """Only this process knows what happened, so it keeps trying to say so."""
        while True:
            try:
                return await self._report(action, command)
            except Unavailable:
                if self._interrupted and isinstance(command, Finish):
                    raise
                await asyncio.sleep(_PAUSE)

    async def _report(self, action: Action, command: Report) -> None:
        def job(batch: Batch) -> None:
            if current := batch.actions.get(action.id):
                apply(batch, current, command)

        locks = () if isinstance(command, Renew) else action.terms.locks
        await self._store.write(action.terms.tenant, job, actions=[action.id], locks=locks)


def _hold_up(batch: Batch, action: Action) -> Hold | Queue | None:
    if is_held(batch, action):
        return Hold()
    for lock in action.terms.locks:
        holder = batch.locks.get(lock)
        if holder not in (None, action.id):
            return Queue(lock, str(holder))
    return None
