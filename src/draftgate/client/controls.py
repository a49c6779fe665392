"""What reaches beyond one action: standing grants, and pauses."""

from collections.abc import Sequence
from datetime import timedelta

from draftgate.canonical import fold
from draftgate.client import wire
from draftgate.client.reading import Reading, digest_of, path_of
from draftgate.errors import NotFound
from draftgate.states import ATTEMPTED, State
from draftgate.views import ActionView, GrantView, Page, PauseView


class Controls(Reading):
    async def grant(
        self,
        action: ActionView | str,
        *,
        uses: int,
        lasts: timedelta | str,
        vary: Sequence[str] = (),
        digest: str | None = None,
        note: str | None = None,
        dry_run: bool = False,
    ) -> GrantView:
        """Approve the action, and up to `uses` more that differ from it only in `vary`.

        `lasts` is a `timedelta`, or a text such as "1h". With `dry_run` it says what would be
        granted, and changes nothing.
        """
        duration = f"{lasts.total_seconds():f}s" if isinstance(lasts, timedelta) else lasts
        scope = {"uses": uses, "lasts": duration, "vary": vary}
        body = scope | {"digest": digest_of(action, digest), "note": note, "dry_run": dry_run}

        async def made() -> GrantView | None:
            now = await self.get(action)
            if now.state is State.APPROVED or now.state in ATTEMPTED:
                return None  # the gateway knows a repeat, and tells it from another's grant
            # Otherwise it would refuse a repeat, though the grant was made.
            alike = (one for one in await self.grants() if one.action_id == now.id)
            return next((one for one in alike if (one.uses, {*one.vary}) == (uses, {*vary})), None)

        path = f"{path_of(action)}/grant"
        return await self._ask(GrantView, path, wire.encode(body), None if dry_run else made)

    async def grants(self) -> list[GrantView]:
        """The grants that have not expired, and that this person may see, newest first."""
        return (await self._ask(Page[GrantView], "grants")).items

    async def revoke_grant(self, grant: GrantView | str) -> GrantView:
        """End a grant. What it authorized, and has not started, will not run."""
        grant_id = grant if isinstance(grant, str) else grant.id
        if not wire.is_id(grant_id):
            raise NotFound("There is no such grant. Check the id.")
        return await self._ask(GrantView, f"grants/{grant_id}/revoke", b"{}")

    async def pause(
        self, *, tool: str | None = None, agent: str | None = None, note: str | None = None
    ) -> list[PauseView]:
        """As an admin, hold the tenant's writes, or a tool's or agent's. Returns every pause."""
        body = wire.encode({"tool": tool, "agent": agent, "note": note})
        return (await self._ask(Page[PauseView], "pause", body)).items

    async def resume(self, *, tool: str | None = None, agent: str | None = None) -> list[PauseView]:
        """As an admin, lift the pause with just this tool and agent. Returns those that remain."""
        body, earlier = wire.encode({"tool": tool, "agent": agent}), await self.pauses()

        async def paused_anew() -> Page[PauseView] | None:
            now = await self.pauses()
            new = ((one.tool, one.agent and fold(one.agent)) for one in now if one not in earlier)
            return Page(now, None) if (tool, agent and fold(agent)) in new else None

        return (await self._ask(Page[PauseView], "resume", body, paused_anew)).items

    async def pauses(self) -> list[PauseView]:
        """The pauses that stand in this person's tenant."""
        return (await self._ask(Page[PauseView], "pauses")).items
