"""For those who look back: stories, receipts, exports, the feed, insight and failed notices."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cached_property

from draftgate.audit import streaming
from draftgate.audit.bundling import issue_bundle
from draftgate.audit.feed import Cursor, Feed
from draftgate.audit.insight import PERIODS, Counting, Insight
from draftgate.audit.issuing import issue
from draftgate.core.access import lacking, sees_everything
from draftgate.core.action import Action
from draftgate.core.commands import Look
from draftgate.core.people import ADMIN, AUDITOR, COLLECTOR, Caller
from draftgate.errors import CursorLost, Forbidden
from draftgate.gateway import intake, notices, stories
from draftgate.gateway.applying import apply, seen_by
from draftgate.gateway.listing import MOST_EVENTS
from draftgate.gateway.methods.reads import Reads
from draftgate.gateway.tallies import Tallies
from draftgate.identity import actor_of
from draftgate.store.batch import Batch
from draftgate.views import EventView, FailedNoticeView, Page, Story

_POLL_EVERY = 0.25  # seconds
_MOST_NOTICES = 1000


class Oversight(Reads):
    async def story(
        self, caller: Caller, run_id: str, *, limit: int = 25, cursor: str | None = None
    ) -> Story:
        """A part of what happened in a run, as far as the caller may see it."""
        run_id = intake.identifier(run_id, "run_id")
        intake.page_size(limit, stories.MOST_CHAPTERS)
        return await self.store.search(
            caller.tenant,
            lambda batch: stories.story(
                batch, actor_of(batch, caller), run_id, limit, cursor, self.url
            ),
        )

    async def receipt(self, caller: Caller, action_id: str) -> bytes:
        """A JSON file for `draftgate receipt verify`. It withholds terms with sensitive values."""
        action_id = intake.action_id(action_id)

        def find(batch: Batch) -> Action:
            actor = actor_of(batch, caller)
            action = seen_by(batch, actor, action_id)
            if actor.agent:  # the terms hold the draft's facts
                raise Forbidden("Only a person may have a receipt.")
            return apply(batch, action, Look())  # which records its expiry

        return (await issue(self.store, caller.tenant, find)).file()

    async def receipts(self, caller: Caller, about: str) -> bytes:
        """One such file for every action that names this word. For an auditor or an admin."""
        await self._require_auditor(caller)
        about = intake.identifier(about, "about")
        return (await issue_bundle(self.store, self.config, caller.tenant, about)).file()

    async def export(self, caller: Caller, format: str = "jsonl") -> AsyncIterator[bytes]:
        """The whole log, a part at a time. For an auditor or an admin."""
        await self._require_auditor(caller)
        intake.one_of(format, "format", streaming.FORMATS)
        await self.seal()
        return await streaming.stream(self.config, caller.tenant, format)

    async def feed(
        self, caller: Caller, *, cursor: str | None = None, limit: int = 200, wait: float = 0
    ) -> Page[EventView]:
        """The tenant's sealed events, oldest first. `next` is always set, to go on from.

        With `wait`, it holds its answer for up to that many seconds while there is nothing new.
        """
        intake.page_size(limit, MOST_EVENTS)
        intake.wait(wait, self.config.limits)
        place, deadline = None if cursor is None else Cursor.parse(cursor), time.monotonic() + wait

        def job(batch: Batch) -> Page[EventView]:
            actor = actor_of(batch, caller)
            if actor.tools is not None or not (sees_everything(actor) or COLLECTOR in actor.roles):
                only = "Only a collector, an auditor or an admin may read every event."
                raise lacking(actor, [COLLECTOR, AUDITOR, ADMIN], only)
            return Feed(batch).page(place, limit)

        while True:
            try:
                page = await self.store.search(caller.tenant, job)
            except CursorLost:  # a backup may hold events that it had not yet sealed
                await self.seal()
                page = await self.store.search(caller.tenant, job)
            if page.items or self.stopping.is_set() or (left := deadline - time.monotonic()) <= 0:
                return page
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), min(left, _POLL_EVERY))

    async def insight(
        self,
        caller: Caller,
        period: str = "30d",
        *,
        tool: str | None = None,
        rule: str | None = None,
        wait: float = 60,
    ) -> Insight | Counting:
        """What became of the period's proposals. A node's first call has the log to read.

        If that takes more than `wait` seconds, it says how far it has come.
        """
        await self._require_auditor(caller)
        intake.one_of(period, "period", tuple(PERIODS))
        return await self._tallies.figures(
            self.store, caller.tenant, PERIODS[period], tool, rule, wait
        )

    async def failed_notices(self, caller: Caller, *, limit: int = 100) -> list[FailedNoticeView]:
        """The tenant's notices that are being tried again or were given up, the latest first."""
        intake.page_size(limit, _MOST_NOTICES)

        def job(batch: Batch) -> list[FailedNoticeView]:
            if ADMIN not in (actor := actor_of(batch, caller)).roles:
                raise lacking(actor, [ADMIN], "Only an admin may see failed notices.")
            return notices.failures(batch, limit)

        return await self.store.search(caller.tenant, job)

    async def _require_auditor(self, caller: Caller) -> None:
        actor = await self.identify(caller)
        if actor.tools is not None or not sees_everything(actor):
            raise lacking(actor, [AUDITOR, ADMIN], "Only an auditor or an admin may see this.")

    @cached_property
    def _tallies(self) -> Tallies:
        return Tallies()
