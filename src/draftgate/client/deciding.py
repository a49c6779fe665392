"""What people say about an action."""

from draftgate.client.reading import RECENT, Input, Look, Reading, digest_of, watch
from draftgate.errors import ApprovalMismatch
from draftgate.states import Resolution
from draftgate.views import ActionView


class Deciding(Reading):
    async def approve(
        self,
        action: ActionView | str,
        *,
        digest: str | None = None,
        note: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Vote for exactly this view of an action or, given an id, for the one with this digest."""
        digest = digest_of(action, digest)
        arrived = await self._watch_votes(action, "approve", undone_by={"withdraw"})
        return await self._request(action, "approve", wait, arrived, digest=digest, note=note)

    async def withdraw(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Take back your vote, until the action starts."""
        arrived = await self._watch_votes(action, "withdraw", undone_by={"withdraw", "approve"})
        return await self._request(action, "withdraw", 0, arrived, note=note)

    async def amend(
        self,
        action: ActionView | str,
        input: Input,
        *,
        digest: str | None = None,
        note: str | None = None,
        wait: float = 0,
    ) -> ActionView:
        """Cancel the action, and return its replacement, drafted from this whole input.

        Pass all of it, as in `action.input | {"amount": 400}`.
        """
        digest = digest_of(action, digest)
        return await self._request(action, "amend", wait, digest=digest, input=input, note=note)

    async def break_glass(
        self, action: ActionView | str, *, reason: str, digest: str | None = None, wait: float = 0
    ) -> ActionView:
        """Skip its approvers, and open a review that someone else must close."""
        digest = digest_of(action, digest)
        return await self._request(action, "break-glass", wait, digest=digest, reason=reason)

    async def close_review(self, action: ActionView | str, *, note: str) -> ActionView:
        """Say what you make of someone else's breaking the glass."""
        return await self._request(action, "close-review", note=note)

    async def reject(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Reject it. The same request is not put to people again."""
        return await self._request(action, "reject", note=note)

    async def veto(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Reject an approved action, until it starts."""
        return await self._request(action, "veto", note=note)

    async def cancel(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Call off an action that has not run."""
        return await self._request(action, "cancel", note=note)

    async def reopen(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Lift a rejection, so that the same request may be proposed again."""
        return await self._request(action, "reopen", note=note)

    async def retry(
        self, action: ActionView | str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """Run a failed action again, under the same approval and key."""
        arrived = await self._watch_attempts(action)
        return await self._request(action, "retry", wait, arrived, note=note)

    async def resolve(
        self,
        action: ActionView | str,
        *,
        outcome: Resolution,
        note: str,
        attempt: int | None = None,
    ) -> ActionView:
        """Say what became of an unknown action's `attempt`. A view brings its own.

        `outcome` is "happened" or "did_not_happen".
        """
        arrived = await self._watch_attempts(action)
        if attempt is None and not isinstance(action, str):
            attempt = action.attempt
        finding = {"outcome": outcome, "note": note, "attempt": attempt}
        return await self._request(action, "resolve", 0, arrived, **finding)

    async def mark_done(self, action: ActionView | str, *, note: str | None = None) -> ActionView:
        """Say that a person has done a preview-only tool's write by hand."""
        return await self._request(action, "mark-done", note=note)

    async def undo(
        self, action: ActionView | str, *, note: str | None = None, wait: float = 0
    ) -> ActionView:
        """A new action that undoes this one or, marked `replayed`, the one that already does.

        It needs a person's token.
        """
        arrived = await self._watch_undos(action)
        return await self._request(action, "undo", wait, arrived, note=note)

    async def _watch_votes(self, action: ActionView | str, verb: str, undone_by: set[str]) -> Look:
        """A check that the request, sent again, would not overrule its sender's change of mind.

        A client does not know whose token it has, so it refuses when the votes could be theirs.
        """
        seen = len((await self.get(action) if isinstance(action, str) else action).approvals)

        async def refuse_if_undone() -> None:
            now = await self.get(action)
            if verb in now.can and undone_by <= {vote.decision for vote in now.approvals[seen:]}:
                problem = ApprovalMismatch(
                    "The reply was lost, and a vote has been taken back since, so the request was "
                    f"not sent again. Read the action, and {verb} if you still mean to.",
                    action_id=now.id,
                )
                problem.action = now
                raise problem

        return refuse_if_undone

    async def _watch_attempts(self, action: ActionView | str) -> Look:
        """A check for whether the action has, since now, been tried again."""
        earlier = await self.get(action)

        async def arrived() -> ActionView | None:
            now = await self.get(action)
            return now if now.attempt > earlier.attempt else None

        return arrived

    async def _watch_undos(self, action: ActionView | str) -> Look:
        """A check for whether the action has, since now, got an undo, even one that has ended."""
        original = await self.get(action)
        tool, run_id = f"{original.tool}.undo", original.run_id

        async def newest() -> ActionView | None:  # `undo_id` forgets one that never ran
            recent = await self.actions(tool=tool, run_id=run_id, limit=RECENT)
            return next((one for one in recent.items if one.undoes == original.id), None)

        return await watch(newest)
