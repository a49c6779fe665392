"""The gateways that share a database: which of them run what, and whose rules count."""

from datetime import datetime

from msgspec import Struct

from draftgate.core.action import Straggler


class Node(Struct, frozen=True, kw_only=True):
    id: str
    host: str
    pid: int
    lock: tuple[str, int] | None
    """The path and inode of a file that it keeps locked for as long as it lives."""
    address: str | None = None
    """Where it listens, unless a program embeds it."""
    rules: str
    tools: dict[str, str] = {}
    """The version of each."""
    running: list[tuple[str, int]] = []
    """Its attempts, by action id and number, as of `seen_at`."""
    started_at: datetime
    seen_at: datetime
    live_until: datetime
    stopped: bool = False

    def is_live(self, now: datetime) -> bool:
        return not self.stopped and now < self.live_until

    def has_left(self, action_id: str, straggler: Straggler) -> bool:
        """Silence shows nothing: a node that was only paused goes on where it left off."""
        has_spoken_since = self.seen_at > straggler.since
        is_running = (action_id, straggler.attempt) in self.running
        return self.stopped or (has_spoken_since and not is_running)


class ActiveRules(Struct, frozen=True):
    digest: str
    superseded: tuple[str, ...] = ()

    def replaced_by(self, digest: str) -> "ActiveRules":
        older = (one for one in (*self.superseded, self.digest) if one != digest)
        return ActiveRules(digest, tuple(older))
