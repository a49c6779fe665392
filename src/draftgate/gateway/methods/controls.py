"""Amending, breaking the glass, taking decisions back, granting and pausing."""

from collections.abc import Sequence
from datetime import timedelta

from draftgate.canonical import JsonObject
from draftgate.core.commands import ApproveAlike, BreakGlass, CloseReview, MarkDone, Veto, Withdraw
from draftgate.core.people import Actor, Caller
from draftgate.core.transitions import transition
from draftgate.errors import AlreadyDecided, Forbidden
from draftgate.gateway import grants, intake, pauses
from draftgate.gateway.amendments import Amendment
from draftgate.gateway.applying import apply, stored
from draftgate.gateway.methods.reads import Reads
from draftgate.gateway.presenting import grant_view
from draftgate.identity import actor_of
from draftgate.store.batch import Batch
from draftgate.views import ActionView, GrantView, PauseView


class Controls(Reads):
    async def amend(
        self,
        caller: Caller,
        action_id: str,
        input: JsonObject,
        *,
        digest: str,
        note: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Cancel the action, and return its replacement, drafted from this whole input."""
        self._require_room(wait)
        given = intake.tool_input(input, self.config.limits)
        asked = Amendment(caller, intake.action_id(action_id), digest, given, intake.note(note))
        return await self._show_new(caller, await self._amendments.amend(asked), wait)

    async def break_glass(
        self,
        caller: Caller,
        action_id: str,
        *,
        digest: str,
        reason: str,
        passkey: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Skip its approvers, and open a review that someone else must close."""
        said = intake.required_note(reason, "reason", "say why this cannot wait for its approvers")
        within = self.config.defaults.review_within

        def request(by: Actor) -> BreakGlass:
            return BreakGlass(by, said, digest=digest, review_within=within)

        return await self._request(caller, action_id, request, wait, passkey)

    async def close_review(
        self, caller: Caller, action_id: str, *, note: str, wait: float = 0
    ) -> ActionView:
        """Say what you make of someone else's breaking the glass."""
        said = intake.required_note(note, "note", "say what you found")
        return await self._noted(CloseReview, caller, action_id, said, wait)

    async def withdraw(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Take back your vote, until the action starts."""
        return await self._noted(Withdraw, caller, action_id, note, wait)

    async def veto(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Reject an approved action, until it starts."""
        return await self._noted(Veto, caller, action_id, note, wait)

    async def mark_done(
        self, caller: Caller, action_id: str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Say that a person has done a preview-only tool's write by hand."""
        return await self._noted(MarkDone, caller, action_id, note, wait)

    # Standing grants

    async def grant(
        self,
        caller: Caller,
        action_id: str,
        *,
        digest: str,
        uses: int,
        lasts: timedelta | str,
        vary: Sequence[str] = (),
        note: str | None = None,
        dry_run: bool = False,
    ) -> GrantView:
        """Approve the action, and up to `uses` more that differ from it only in `vary`.

        With `dry_run` it says what would be granted, and changes nothing.
        """
        self._require_room(0)
        action_id, said = intake.action_id(action_id), intake.note(note)
        wanted = grants.Wanted(*intake.grant_limits(uses, lasts, self.config.limits), (*vary,))

        def job(batch: Batch) -> GrantView:
            actor, action = actor_of(batch, caller), stored(batch, action_id)
            request = ApproveAlike(actor, said, digest=digest)
            if refusal := transition(action, request, batch.now).refusal:
                if not dry_run:
                    apply(batch, action, request)  # which records it
                raise refusal
            grant = grants.drawn_up(batch, action, actor, wanted)
            if action.has_made_grant:
                made = grants.made_from(batch, action)
                if made is None or not made.is_as_wide_as(grant):
                    raise AlreadyDecided("Another grant has been made from this action.")
                grant = made
            elif not dry_run:
                action = apply(batch, action, request)
                grants.add(batch, action, grant)
                self._executor.advance(batch, action)
            return grant_view(batch, grant, action, actor)

        run = self.store.read if dry_run else self.store.write
        return await run(caller.tenant, job, actions=[action_id])

    async def grants(self, caller: Caller) -> list[GrantView]:
        """The grants that have not expired, and that the caller may see, newest first."""

        def job(batch: Batch) -> list[GrantView]:
            if (actor := actor_of(batch, caller)).agent:
                raise Forbidden("Only a person may list grants.")
            return [grant_view(batch, *found, actor) for found in grants.visible_to(batch, actor)]

        return await self.store.search(caller.tenant, job)

    async def revoke_grant(self, caller: Caller, grant_id: str) -> GrantView:
        """End a grant. What it authorized, and has not started, will not run."""
        grant_id = intake.identifier(grant_id, "id")

        def job(batch: Batch) -> GrantView:
            actor = actor_of(batch, caller)
            return grant_view(batch, *grants.revoke(batch, actor, grant_id), actor)

        return await self.store.write(caller.tenant, job)

    # Pausing

    async def pause(
        self,
        caller: Caller,
        *,
        tool: str | None = None,
        agent: str | None = None,
        note: str | None = None,
    ) -> list[PauseView]:
        """Hold the tenant's writes, or one tool's or agent's. Returns every pause that stands."""
        return await self._pauses.pause(
            tool=tool, agent=agent, note=note, tenant=caller.tenant, by=caller
        )

    async def resume(
        self, caller: Caller, *, tool: str | None = None, agent: str | None = None
    ) -> list[PauseView]:
        """Lift the pause with just this tool and agent. Returns those that still stand."""
        return await self._pauses.resume(tool=tool, agent=agent, tenant=caller.tenant, by=caller)

    async def pauses(self, caller: Caller) -> list[PauseView]:
        """The pauses that stand in this person's tenant."""

        def job(batch: Batch) -> list[PauseView]:
            if actor_of(batch, caller).agent:
                raise Forbidden("Only a person may list pauses.")
            return pauses.views(batch)

        return await self.store.read(caller.tenant, job)
