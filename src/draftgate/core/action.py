"""An action: the terms that people approve, which never change, and how far it has come."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import TypeAdapter

from draftgate.core.canonical import JsonObject, encode
from draftgate.core.quorum import Requirement, Voters
from draftgate.states import Code, Effect, ExecuteMode, Risk, State

# How long a rejection answers the same request in another run.
REJECTION_HOLDS = timedelta(hours=1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """Everything that an approval is bound to. The action's digest is taken over these."""

    id: str
    tenant: str
    requester: str
    agent: str | None
    run_id: str
    call_id: str | None = None
    tool: str
    tool_version: str = ""
    policy_version: str = ""
    risk: Risk = "high"
    effect: Effect = "irreversible"
    affected: str | None = None
    worst_case: str | None = None
    never: tuple[str, ...] = ()
    input: JsonObject = field(default_factory=dict)
    rationale: str | None = None
    params: JsonObject = field(default_factory=dict)
    summary: str
    scope: list[str] = field(default_factory=list)
    observed: JsonObject = field(default_factory=dict)
    """The draft's `state`."""
    facts: JsonObject = field(default_factory=dict)
    changes: list[JsonObject] = field(default_factory=list)
    sends_to: list[str] = field(default_factory=list)
    fingerprint: str
    """Shared by actions with the same tool and parameters."""
    locks: tuple[str, ...]
    """One for each scope, the implicit one included. A read has none."""
    rules: tuple[str, ...] = ()
    required: tuple[Requirement, ...]
    execute: ExecuteMode = "manual"
    maximum_uses: int = 1
    idempotency_key: str = ""
    created_at: datetime
    expires_at: datetime
    salt: str = ""

    def encode(self) -> bytes:
        return encode(_TERMS.dump_python(self, mode="json"))

    @staticmethod
    def decode(data: bytes) -> "Terms":
        return _TERMS.validate_json(data)


_TERMS = TypeAdapter(Terms)


@dataclass(frozen=True, slots=True)
class Vote:
    by: str
    decision: Literal["approve", "reject"]
    roles: tuple[str, ...]
    """What they held when they voted."""
    note: str | None
    at: datetime


@dataclass(frozen=True, slots=True)
class Note:
    by: str
    verb: str
    text: str
    at: datetime


@dataclass(frozen=True, slots=True)
class Event:
    """An entry for the audit log: identifiers and codes, never content."""

    type: str
    actor: str | None = None
    data: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Action:
    terms: Terms
    digest: str
    state: State
    code: Code | None = None
    votes: tuple[Vote, ...] = ()
    notes: tuple[Note, ...] = ()
    reopened: bool = False
    altered: bool = False
    """Whether the stored record failed its check. Its terms are then a blank."""

    requested: bool = False
    """Whether it is to run once approved: from the start, or since `execute` was called."""
    attempt: int = 0
    """Counts claims. A worker's report is believed only under the current number."""
    lease_until: datetime | None = None
    """Set while a worker has it."""
    not_before: datetime | None = None
    waits_for: str | None = None
    """The lock that it is queued on, and next the action that holds it."""
    blocked_by: str | None = None

    result: Any = None
    evidence: Any = None
    error: str | None = None
    diagnosis: str | None = None
    forget_at: datetime | None = None
    """When a read's result is dropped."""

    @property
    def id(self) -> str:
        return self.terms.id

    @property
    def is_read(self) -> bool:
        return self.terms.effect == "read"

    @property
    def approvers(self) -> Voters:
        return {vote.by: vote.roles for vote in self.votes if vote.decision == "approve"}

    @property
    def rejection(self) -> Vote | None:
        return self.votes[-1] if self.votes and self.votes[-1].decision == "reject" else None

    @property
    def in_progress(self) -> bool:
        if self.state is State.APPROVED:
            return self.requested
        return self.state in (State.PENDING, State.EXECUTING)

    @property
    def holds_locks(self) -> bool:
        if self.state is State.APPROVED:
            return self.lease_until is not None
        return self.state in (State.EXECUTING, State.UNKNOWN)

    @property
    def answers_twins(self) -> bool:
        """Whether it has a say in new proposals of the same tool and parameters."""
        return self.state is State.UNKNOWN or (self.rejection is not None and not self.reopened)

    @property
    def due_at(self) -> datetime | None:
        """When the sweeper must next look at it."""
        if self.state is State.PENDING:
            return self.terms.expires_at
        if self.state is State.APPROVED:
            if not self.requested or self.waits_for:
                return self.terms.expires_at
            ready = self.lease_until or self.not_before or self.terms.created_at
            return min(ready, self.terms.expires_at)
        return self.lease_until or self.forget_at

    def may_be_claimed(self, now: datetime) -> bool:
        held_back = self.lease_until or self.not_before
        return (
            self.state is State.APPROVED and self.requested and not (held_back and held_back > now)
        )
