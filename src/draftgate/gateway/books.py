"""Reconciling the books: asking the target again about actions that it once confirmed.

It changes no action. What a verify step returns is content, and is neither kept nor shown.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple, get_args

from draftgate.config import Limits
from draftgate.core.action import Action, Event
from draftgate.core.calls import NEVER_RAN
from draftgate.gateway import scans
from draftgate.gateway.performing import look
from draftgate.states import HAS_RUN, OPEN, State
from draftgate.store import Store, sifting
from draftgate.store.batch import Batch
from draftgate.tools.catalog import Catalog

Standing = Literal["shown", "missing", "different", "unchecked", "undone", "erased"]
STANDINGS: tuple[Standing, ...] = get_args(Standing)
# Each of these gets an event on its action. The log already explains the others.
_NEWS = ("missing", "different", "unchecked")
_VERDICTS: dict[str, Standing] = {"there": "shown", "absent": "missing", "wrong": "different"}


class Checked(NamedTuple):
    id: str
    tenant: str
    tool: str
    requester: str
    completed_at: datetime | None
    standing: Standing
    code: str | None = None
    """Why it is unchecked."""


class Books:
    def __init__(self, store: Store, catalog: Catalog, limits: Limits, at_once: int) -> None:
        self._store, self._catalog, self._limits, self._at_once = store, catalog, limits, at_once
        self._slots: dict[str, asyncio.Semaphore] = {}  # by tool

    async def reconcile(
        self, tenant: str, since: datetime, tool: str | None, tell: Callable[[Checked], None]
    ) -> Counter[Standing]:
        """Check the writes that were completed since then, telling of each as its check ends."""
        counts, running = Counter[Standing](), set[asyncio.Task[Checked]]()

        async def wait_until(at_most: int) -> None:
            while len(running) > at_most:
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                running.difference_update(done)
                for checked in (task.result() for task in done):
                    counts[checked.standing] += 1
                    tell(checked)

        try:
            async for action in self._completed(tenant, since, tool):
                await wait_until(self._at_once - 1)
                running.add(asyncio.create_task(self._check(action)))
            await wait_until(0)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        # A name that matches nothing is the operator's own text.
        if counts or tool is None or self._catalog.find(tenant, tool):
            data = {"since": since.isoformat(), "tool": tool} | {n: counts[n] for n in STANDINGS}
            total = Event("books_reconciled", data=data)
            await self._store.write(tenant, lambda batch: batch.record([total]))
        return counts

    async def _completed(
        self, tenant: str, since: datetime, tool: str | None
    ) -> AsyncIterator[Action]:
        query = partial(sifting.completed, since=since, tool=tool)
        async for portion in scans.portions(self._store, tenant, query):
            for action in await self._store.search(tenant, partial(scans.load, ids=[*portion])):
                if action.altered or (not action.is_read and (action.ended_at or since) >= since):
                    yield action

    async def _check(self, action: Action) -> Checked:
        terms = action.terms
        standing, code = await self._ask(action)
        found = Checked(
            action.id, terms.tenant, terms.tool, terms.requester, action.ended_at, standing, code
        )
        if standing not in _NEWS:
            return found
        return await self._store.write(terms.tenant, partial(_record, found), actions=[action.id])

    async def _ask(self, action: Action) -> tuple[Standing, str | None]:
        terms = action.terms
        if action.erased_at:
            return "erased", None
        if action.altered:
            return "unchecked", "record_altered"
        if action.undo_id:
            undoing = await self._store.read(terms.tenant, partial(_undoing, action))
            if undoing == "done":
                return "undone", None
        if (served := self._catalog.find(terms.tenant, terms.tool)) is None:
            is_down = terms.upstream and self._catalog.is_unheard(terms.upstream)
            return "unchecked", "upstream_down" if is_down else "tool_gone"
        # Another version's verify step might look for another effect.
        spec = (tool := served.given(terms.input).tool).spec
        if spec.version != terms.tool_version or not spec.has_verify_step:
            return "unchecked", "tool_changed"
        async with self._slots.setdefault(spec.name, asyncio.Semaphore(spec.concurrency)):
            found = await look(tool, action, action.result, self._limits)
        standing = _VERDICTS.get(found.verdict)
        return (standing, None) if standing else ("unchecked", "verify_raised")


def _record(found: Checked, batch: Batch) -> Checked:
    """An undo may have run while the target was being asked."""
    action = batch.actions.get(found.id)
    undoing = _undoing(action, batch) if action else None
    if undoing == "done":
        return found._replace(standing="undone", code=None)
    if undoing and found.standing != "unchecked":
        found = found._replace(standing="unchecked", code="undo_in_doubt")
    code = {"code": found.code} if found.code else {}
    batch.record([Event("reconciled", data={"outcome": found.standing, **code})], action)
    return found


def _undoing(action: Action, batch: Batch) -> Literal["done", "perhaps"] | None:
    undo = batch.actions.get(action.undo_id) if action.undo_id else None
    if undo is None or undo.state in (*OPEN, *NEVER_RAN, State.FAILED):
        return None
    has_run = undo.state in HAS_RUN and not undo.erred
    return "done" if has_run else "perhaps"
