"""The evidence: what the target wrote, what clients sent and heard, and what the gateway says.

Times are on the monotonic clock.
"""

from msgspec import Struct


class Write(Struct, frozen=True):
    """One line of the target's ledger."""

    ref: str
    amount: int
    key: str
    at: float
    is_stale: bool = False
    """Its account had changed since the draft that was approved."""


class Job(Struct):
    """One call by an agent, and all that clients then said and heard about it."""

    ref: str
    tool: str
    amount: int
    account: str | None
    quorum: int | None
    """How many people must approve. None if policy denies it."""
    ids: set[str] = set()
    """The actions that its proposals were answered with."""
    approved_at: dict[str, float] = {}
    """When each person first sent an approval, heard or not."""
    acknowledged: set[tuple[str, str]] = set()
    """The decisions that were answered with 200, as person and verb."""
    seen_at: dict[str, float] = {}
    """When each state was first heard of."""
    retried_at: float | None = None
    expired_by: float | None = None
    """When it is sure to have expired, if that is within the run."""


class Stored(Struct):
    """An action as the API gives it at the end."""

    id: str
    ref: str
    state: str
    key: str
    decisions: set[tuple[str, str]] = set()
    events: list[str] = []


class Evidence(Struct):
    jobs: list[Job]
    ledger: list[Write]
    actions: list[Stored]
    incidents: list[str] = []
    """What went wrong with the run itself, such as a node that died unasked."""
    log_faults: list[str] = []
