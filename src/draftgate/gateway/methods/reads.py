"""Looking at actions and their events."""

from dataclasses import replace
from typing import get_args

from draftgate.canonical import fold
from draftgate.core.action import Action
from draftgate.core.commands import Reveal
from draftgate.core.people import Actor, Caller
from draftgate.core.transitions import open_to
from draftgate.errors import Forbidden
from draftgate.gateway import intake, listing
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.foresight import outdated
from draftgate.gateway.methods.base import Base
from draftgate.gateway.presenting import action_view, revealed_view
from draftgate.identity import actor_of, principal_keys
from draftgate.states import Risk, State
from draftgate.store.batch import Batch
from draftgate.store.finding import Filter
from draftgate.views import ActionView, EventView, Page, Related


class Reads(Base):
    async def identify(self, caller: Caller) -> Actor:
        """The caller with the roles that they hold now."""
        return await self.store.read(
            caller.tenant, lambda batch: actor_of(batch, caller), principals=principal_keys(caller)
        )

    async def get(self, caller: Caller, action_id: str, *, wait: float = 0) -> ActionView:
        """The action as it stands, if the caller may see it."""
        intake.wait(wait, self.config.limits)
        with self._waiters.watch(caller.tenant, action_id) as watch:
            return await self._show(caller, await self._read(caller, action_id), watch, wait)

    async def has_target_changed(self, caller: Caller, action_id: str) -> bool:
        """Whether drafting again gives something else. It looks only for one who may approve."""
        action, actor, _ = await self._read(caller, action_id)
        terms, now = action.terms, self.clock()
        served = self._catalog.find(terms.tenant, terms.tool)
        may_approve = "approve" in open_to(actor, action, now)
        if not (served and may_approve) or terms.by_hand or outdated(self._catalog, action):
            return False
        tool = served.given(terms.input).tool
        if tool.spec.by_agent or not tool.spec.has_draft_step:
            return False
        return await self._looks.find_change(self.monitor.watched(tool, action), terms, now)

    async def reveal(self, caller: Caller, action_id: str) -> ActionView:
        """The action with its sensitive values, for an approver. Each time is recorded."""
        action_id = intake.action_id(action_id)

        def job(batch: Batch) -> ActionView:
            actor = actor_of(batch, caller)
            action = apply(batch, stored(batch, action_id), Reveal(actor))
            view = revealed_view(action, actor, batch.now, self.url)
            view.outdated = self._outdated(batch, action)
            return view

        return await self.store.write(caller.tenant, job, actions=[action_id])

    async def actions(
        self,
        caller: Caller,
        *,
        state: State | str | None = None,
        tool: str | None = None,
        run_id: str | None = None,
        requester: str | None = None,
        risk: Risk | None = None,
        search: str | None = None,
        waiting_for_me: bool = False,
        may_break_glass: bool = False,
        under_review: bool = False,
        without_routine_reads: bool = False,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[ActionView]:
        """The actions that the caller may see, newest first.

        A page of a `search` may end early, even empty, with a cursor for looking further back.
        """
        if state is not None:
            intake.one_of(state, "state", tuple(State))
        if risk is not None:
            intake.one_of(risk, "risk", get_args(Risk))
        wanted = Filter(
            state=State(state) if state else None,
            tool=intake.optional_identifier(tool, "tool"),
            run_id=intake.optional_identifier(run_id, "run_id"),
            risk=risk,
            waiting_for_me=waiting_for_me,
            may_break_glass=may_break_glass,
            under_review=under_review,
            without_routine_reads=without_routine_reads,
            words=(*intake.identifier(search, "search").lower().split(),) if search else (),
        )
        requester = intake.optional_identifier(requester, "requester")
        intake.page_size(limit, listing.MOST_ACTIONS)

        def job(batch: Batch) -> Page[ActionView]:
            actor = actor_of(batch, caller)
            if wanted.words and actor.agent:  # how long it takes could hint at a draft's facts
                raise Forbidden("Only a person may search.")
            known = batch.principals.get(fold(requester)) if requester else None
            whose = replace(wanted, requester=known.name if known else requester)
            page = listing.actions(batch, actor, whose, limit, cursor)
            views = [action_view(one, actor, batch.now, self.url) for one in page.items]
            for view, action in zip(views, page.items, strict=True):
                view.outdated = None if actor.agent else self._outdated(batch, action)
            return Page(views, page.next)

        return await self.store.search(caller.tenant, job)

    async def related(
        self, caller: Caller, action_id: str, *, similar: bool = True
    ) -> Related[ActionView]:
        """Likely duplicates, rejections and similar actions, among the tenant's newest 5,000."""
        action, actor, _ = await self._read(caller, action_id)

        def job(batch: Batch) -> Related[ActionView]:
            def views(actions: list[Action]) -> list[ActionView]:
                return [action_view(one, actor, batch.now, self.url) for one in actions]

            found = listing.related(batch, actor, action, similar)
            return Related(views(found.duplicates), views(found.rejections), views(found.similar))

        return await self.store.search(caller.tenant, job)

    async def events(
        self,
        caller: Caller,
        run_id: str,
        *,
        action_id: str | None = None,
        limit: int = 200,
        cursor: str | None = None,
    ) -> Page[EventView]:
        """The events of the run's actions that the caller may see, oldest first."""
        run_id = intake.identifier(run_id, "run_id")
        action_id = intake.optional_identifier(action_id, "action_id")
        intake.page_size(limit, listing.MOST_EVENTS)
        return await self.store.search(
            caller.tenant,
            lambda batch: listing.events(
                batch, actor_of(batch, caller), run_id, action_id, limit, cursor
            ),
        )
