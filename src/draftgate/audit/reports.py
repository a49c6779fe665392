"""What verifying a log comes to."""

from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from msgspec import Struct

from draftgate.audit.checkpoints import PublicKey
from draftgate.audit.kept import Kept

Progress = Callable[[int, int], None]
"""Is told how far it has come, and of how many events."""

FaultCode = Literal[
    "bad_checkpoint",
    "bad_event",
    "bad_export",
    "bad_head",
    "bad_hashes",
    "bad_action",
    "bad_policy",
    "bad_access",
    "bad_budget",
    "put_back",
    "truncated",
    "forked",
    "restored",
    "entry_damaged",
    "sealing_stopped",
]


class Trust(NamedTuple):
    """What the person who verifies brings along."""

    keys: Collection[PublicKey] = ()
    kept: Collection[Kept] = ()
    accepted: Collection[str] = ()
    """The `incident` of each fault that has been looked into."""


class Fault(Struct, frozen=True):
    code: FaultCode
    detail: str
    seq: int | None = None
    incident: str | None = None
    """Set if the log itself records it, so that it would fail every later check too."""


class Report(Struct, kw_only=True):
    tenant: str | None
    origin: str | None = None
    size: int | None = None
    verified: int = 0
    """How many events were found as they were sealed."""
    faults: list[Fault] = []
    accepted: list[Fault] = []
    shows: list[str] = []
    does_not_show: list[str] = []

    def add(self, fault: Fault, trust: Trust) -> None:
        (self.accepted if fault.incident in trust.accepted else self.faults).append(fault)
