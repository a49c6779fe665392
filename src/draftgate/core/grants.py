"""A standing grant: one person's approval of actions like the one that they were shown."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct

from draftgate.canonical import JsonObject, digest, encode
from draftgate.core.people import Principal
from draftgate.core.quorum import Requirement, unmet

GRANT_PREFIX = "grant_"


class Grant(Struct, frozen=True, kw_only=True):
    """It is kept under its requester, agent and tool, and so covers no others."""

    action_id: str
    """The one that it was made from, which holds the pinned values."""
    by: str
    likeness: str
    vary: tuple[str, ...]
    rules: tuple[str, ...]
    uses: int
    used: int = 0
    created_at: datetime
    expires_at: datetime
    revoked_by: str | None = None

    @property
    def id(self) -> str:
        return GRANT_PREFIX + self.action_id.removeprefix("act_")

    def is_live(self, now: datetime) -> bool:
        return self.revoked_by is None and now < self.expires_at

    def is_as_wide_as(self, other: "Grant") -> bool:
        mine, theirs = (
            (one.by, one.likeness, one.uses, one.expires_at - one.created_at)
            for one in (self, other)
        )
        return mine == theirs

    def meets(self, required: Sequence[Requirement], by: Principal | None, requester: str) -> bool:
        """Whether the granter, as they are now, could alone approve all that is required."""
        if self.revoked_by or by is None or not by.active:
            return False
        is_granted = all(need.grants and need.rule in self.rules for need in required)
        return is_granted and not unmet(required, {by.name: by.roles}, requester)


def likeness(versions: Sequence[str | None], params: JsonObject, vary: Collection[str]) -> str:
    """Equal for actions that differ only in `vary`. A parameter that is absent must stay so."""
    return digest(encode([versions, {name: params[name] for name in params if name not in vary}]))


def source_of(grant_id: str) -> str:
    return grant_id.replace(GRANT_PREFIX, "act_", 1) if grant_id.startswith(GRANT_PREFIX) else ""
