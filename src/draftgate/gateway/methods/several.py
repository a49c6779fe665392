"""Deciding several actions at once. Each is its own decision, with its own result."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from draftgate.canonical import encode
from draftgate.core.access import may_see
from draftgate.core.action import Event
from draftgate.core.commands import Approve, Reject
from draftgate.core.people import Caller
from draftgate.errors import Forbidden, InvalidInput, Problem
from draftgate.gateway import intake, listing
from draftgate.gateway.applying import stored
from draftgate.gateway.methods.reads import Reads
from draftgate.gateway.presenting import action_view
from draftgate.identity import actor_of
from draftgate.languages import N_
from draftgate.store.batch import Batch
from draftgate.views import ActionView

MOST_AT_ONCE = 50
_LARGEST = 10_000  # bytes; more is not read when it is one of many


class Decided(NamedTuple):
    id: str
    action: ActionView | None
    refusal: Problem | None
    """Exactly one of the two is set."""


def is_short(action: ActionView) -> bool:
    """Whether it can be shown whole among others."""
    edit = action.amendment
    shown = [action.summary, action.params, action.changes, action.scope, action.sends_to]
    sent = [one for name, one in action.input.items() if one != (action.params or {}).get(name)]
    rest = [sent, action.rationale, edit and [edit.before, edit.after]]
    return len(encode([*shown, *rest])) <= _LARGEST


def _why_alone(action: ActionView, is_duplicate: bool, follows_rejection: bool) -> str | None:
    if action.repeats or is_duplicate:
        return N_("It is a likely duplicate, so it is approved only on its own page.")
    if follows_rejection:
        return N_("A similar request was rejected, so it is approved only on its own page.")
    if action.risk == "high":
        return N_("It is high risk, so it is approved only on its own page.")
    if "sign_approve" in action.can:
        return N_("It needs your passkey, so it is approved only on its own page.")
    if action.must_reveal:
        return N_("It has values to reveal first, so it is approved only on its own page.")
    if not is_short(action):
        return N_("It is too long to show here, so it is approved only on its own page.")
    return None


class Several(Reads):
    async def why_alone(self, caller: Caller, action_ids: Collection[str]) -> dict[str, str]:
        """For each of these that the caller can approve only by itself, the reason."""
        check_number(action_ids)

        def job(batch: Batch) -> dict[str, str]:
            actor, chosen = actor_of(batch, caller), []
            for action_id in {*action_ids}:
                with suppress(Problem):  # deciding it says what is wrong
                    chosen.append(stored(batch, intake.action_id(action_id)))
            chosen = [one for one in chosen if may_see(actor, one)]
            duplicates, after_rejection = listing.precedents(batch, actor, chosen)
            views = (action_view(one, actor, batch.now, self.url) for one in chosen)
            return {
                one.id: why
                for one in views
                if (why := _why_alone(one, one.id in duplicates, one.id in after_rejection))
            }

        return await self.store.search(caller.tenant, job)

    async def approve_several(
        self,
        caller: Caller,
        digests: Mapping[str, str],
        *,
        note: str | None = None,
        wait: float = 0,
    ) -> list[Decided]:
        """Vote for each action, by its id and the digest that was shown. See `why_alone`."""
        note, alone = intake.note(note), await self.why_alone(caller, digests)

        async def approve(action_id: str) -> ActionView:
            if why := alone.get(action_id):
                await self._record_refusal(caller, action_id)
                raise Forbidden(why, action_id=action_id)
            digest = digests[action_id]
            return await self._request(
                caller, action_id, lambda by: Approve(by, note, digest=digest), wait
            )

        return await _each(digests, approve)

    async def reject_several(
        self, caller: Caller, action_ids: Iterable[str], *, note: str | None = None
    ) -> list[Decided]:
        note = intake.note(note)
        return await _each(
            dict.fromkeys(action_ids), lambda one: self._noted(Reject, caller, one, note, 0)
        )

    async def _record_refusal(self, caller: Caller, action_id: str) -> None:
        def job(batch: Batch) -> None:
            event = Event("approve_refused", actor_of(batch, caller).name, {"code": Forbidden.code})
            batch.record([event], stored(batch, action_id))

        await self.store.write(caller.tenant, job, actions=[action_id])


def check_number(action_ids: Collection[str]) -> None:
    if not 0 < len(action_ids) <= MOST_AT_ONCE:
        raise InvalidInput.at("actions", f"choose from 1 to {MOST_AT_ONCE}")


async def _each(
    action_ids: Collection[str], decide: Callable[[str], Awaitable[ActionView]]
) -> list[Decided]:
    async def one(action_id: str) -> Decided:
        try:
            return Decided(action_id, await decide(action_id), None)
        except Problem as refusal:
            return Decided(action_id, None, refusal)

    check_number(action_ids)
    return await asyncio.gather(*map(one, action_ids))
