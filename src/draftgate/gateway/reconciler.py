"""Looks into the actions that are in doubt. `core.reconciling` says what each finding means."""

import asyncio
from collections import Counter
from contextlib import suppress
from datetime import datetime
from functools import partial

from draftgate.config import Config
from draftgate.core.action import Action
from draftgate.core.commands import Check, Conclude, Finding
from draftgate.errors import Unavailable
from draftgate.gateway import grants
from draftgate.gateway.applying import apply, people_behind
from draftgate.gateway.executor import Executor
from draftgate.gateway.nodes import ThisNode
from draftgate.gateway.pauses import is_held
from draftgate.gateway.performing import look
from draftgate.states import State
from draftgate.store import Store
from draftgate.store.batch import Batch
from draftgate.tools.catalog import Catalog, Served
from draftgate.tools.faults import report

_AT_ONCE = 32  # for each tool


class Reconciler:
    def __init__(
        self, store: Store, catalog: Catalog, node: ThisNode, executor: Executor, config: Config
    ) -> None:
        self._store, self._catalog, self._node, self._executor = store, catalog, node, executor
        self._config = config
        self.checks: dict[str, asyncio.Task[None]] = {}  # by action id
        self._busy: Counter[str] = Counter()

    def sweep(self, batch: Batch, action_id: str) -> None:
        """On the writer's thread: begin a check, if one is due."""
        action = batch.actions.get(action_id)
        if action is None or action.next_check_at is None or action.next_check_at > batch.now:
            return
        is_busy = action.id in self.checks or self._busy[action.terms.tool] >= _AT_ONCE
        if is_busy or not self._executor.is_claiming or self._node.leaves_to_peers(batch, action):
            return
        action = apply(batch, action, Check(self._node.stopped_among(batch, action)))
        batch.follow_ups.append(partial(self._spawn, action, batch.now))

    def _spawn(self, action: Action, asked_at: datetime) -> None:
        if action.id not in self.checks:
            self._busy[action.terms.tool] += 1
            task = self.checks[action.id] = asyncio.create_task(self._check(action, asked_at))
            task.add_done_callback(partial(self._forget, action))

    def _forget(self, action: Action, task: asyncio.Task[None]) -> None:
        del self.checks[action.id]
        self._busy[action.terms.tool] -= 1
        if not task.cancelled() and (error := task.exception()):
            report("The reconciler", error, action)

    async def _check(self, asked: Action, asked_at: datetime) -> None:
        if (served := self._served(asked)) is None:
            found = Finding("unclear", error="No node has this version of the tool, to ask.")
        elif served.tool.spec.has_verify_step:
            tool = self._executor.monitor.watched(served.tool, asked)
            found = await look(tool, asked, asked.result, self._config.limits)
        else:
            found = Finding("unasked")

        def job(batch: Batch) -> None:
            action, served = batch.actions.get(asked.id), self._served(asked)
            # The finding may lead to a resend, which a stopping or outdated node must not make.
            if action and self._executor.is_claiming and self._node.has_active_rules(batch):
                has_room = served and self._executor.slots.has_room(served.tool.spec, batch)
                command = Conclude(
                    asked.attempt,
                    found,
                    asked_at,
                    served.policy if served else None,
                    people_behind(batch, action),
                    bool(has_room) and not is_held(batch, action),
                    self._node.id,
                    batch.now + self._config.execution.lease,
                    grants.behind(batch, action),
                )
                after = apply(batch, action, command)
                if after.state is State.EXECUTING and action.state is not State.EXECUTING:
                    self._executor.take_on(batch, after)

        with suppress(Unavailable):  # the next check is already set
            await self._store.write(asked.terms.tenant, job, actions=[asked.id])

    def _served(self, action: Action) -> Served | None:
        """Another version's verify step might look for another effect."""
        served = self._catalog.find(action.terms.tenant, action.terms.tool)
        return served if served and served.tool.spec.version == action.terms.tool_version else None
