"""An action: the terms that people approve, which never change, and how far it has come."""

from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import Struct

from draftgate.canonical import JsonObject
from draftgate.core.amendments import Edit
from draftgate.core.budgets import Charge, Share
from draftgate.core.drafts import Subject
from draftgate.core.masking import Masks
from draftgate.core.passkeys import Signature
from draftgate.core.quorum import Requirement, Voters
from draftgate.states import ATTEMPTED, OPEN, Code, Decision, Effect, ExecuteMode, Risk, State

# How long a rejection answers the same request in another run.
REJECTION_HOLDS = timedelta(hours=1)
# How long after an error answer, or an unknown outcome, the same write goes to a person.
ERROR_HOLDS, UNKNOWN_HOLDS = timedelta(minutes=10), timedelta(days=1)
# What an action waits for, in place of a lock, while writes are paused.
PAUSED = "paused"


class GrantUse(Struct, frozen=True):
    id: str
    by: str
    expires_at: datetime


class Terms(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Everything that an approval is bound to. The action's digest is taken over these.

    A member that has its default is left out of the stored bytes, so no default may ever change.
    """

    id: str
    tenant: str
    requester: str
    requester_roles: tuple[str, ...] = ()
    agent: str | None
    run_id: str
    names_run: bool = True
    call_id: str | None = None
    tool: str
    upstream: str | None = None
    tool_version: str = ""
    policy_version: str = ""
    risk: Risk
    effect: Effect
    undoable: bool = False
    undoes: str | None = None
    affected: str | None = None
    worst_case: str | None = None
    never: tuple[str, ...] = ()
    sensitive: tuple[str, ...] = ()
    obscured: tuple[str, ...] = ()
    """Where a mask may stand for something other than a sensitive value."""
    input: JsonObject = {}
    rationale: str | None = None
    params: JsonObject
    summary: str
    scope: list[str]
    observed: JsonObject = {}
    """The draft's `state`."""
    facts: JsonObject = {}
    changes: list[JsonObject] = []
    sends_to: list[str] = []
    fingerprint: str
    """Shared by actions with the same tool and parameters."""
    locks: tuple[str, ...]
    """One for each scope, the implicit one included. A read has none."""
    decision: Decision
    rules: tuple[str, ...] = ()
    repeats: str | None = None
    """An identical action that was lately unknown, or answered with an error."""
    required: tuple[Requirement, ...]
    charges: tuple[Charge, ...] = ()
    over_budget: tuple[str, ...] = ()
    delay: timedelta | None = None
    use_within: timedelta | None = None
    grant: GrantUse | None = None
    replaces: str | None = None
    edits: tuple[Edit, ...] = ()
    first_values: JsonObject = {}
    """What the edited parameters were when the call was made."""
    earlier_required: tuple[Requirement, ...] = ()
    """What was last required of an action that it replaces."""
    earlier_secrets: JsonObject = {}
    """Those of the actions that it replaces, whose texts it may still hold."""
    by_hand: bool = False
    execute: ExecuteMode
    until_delivered: bool = False
    """Whether its call stands for it only until the caller has been told the outcome."""
    check_after: timedelta | None = None
    """How soon a doubt is first looked into. None if the tool gives no means to."""
    for_rules: JsonObject = {}
    """The `params` and `facts` as rules saw them, where that differs."""
    maximum_uses: int
    idempotency_key: str = ""
    created_at: datetime
    expires_at: datetime
    salt: str = ""

    @property
    def by_agent(self) -> bool:
        return self.execute == "agent"

    @property
    def masks(self) -> Masks:
        return self.masks_with()

    def masks_with(self, *more: Any) -> Masks:
        drafted = (self.params, self.observed, self.facts, self.changes)
        return Masks(self.sensitive, self.input, self.earlier_secrets, *drafted, *more)

    @property
    def input_masks(self) -> Masks:
        return Masks(self.sensitive, self.input, self.earlier_secrets)

    def unmasked(self, input: JsonObject) -> JsonObject:
        return self.input_masks.restored(input, self.input) if self.sensitive else input

    @property
    def subject(self) -> Subject:
        seen = self.for_rules
        return Subject(seen.get("params", self.params), seen.get("facts", self.facts), self.scope)


def blank_terms(at: datetime, **known: Any) -> Terms:
    """Terms under which nothing could run, made and expired at that time."""
    texts = ("id", "tenant", "requester", "run_id", "tool", "summary", "fingerprint")
    blank: dict[str, Any] = dict.fromkeys(texts, "") | {"agent": None, "locks": (), "required": ()}
    return Terms(
        **blank | known,
        risk="high",
        effect="irreversible",
        decision="review",
        execute="manual",
        maximum_uses=1,
        params={},
        scope=[],
        created_at=at,
        expires_at=at,
    )


class Vote(Struct, frozen=True, omit_defaults=True):
    by: str
    decision: Literal["approve", "reject", "withdraw"]
    roles: tuple[str, ...]
    """What they held when they voted."""
    note: str | None
    at: datetime
    signature: Signature | None = None


class BrokenGlass(Struct, frozen=True):
    by: str
    roles: tuple[str, ...]
    reason: str
    at: datetime
    review_by: datetime
    closed_by: str | None = None
    signature: Signature | None = None


class Note(Struct, frozen=True):
    by: str
    verb: str
    text: str
    at: datetime


class Event(Struct, frozen=True, gc=False):
    """An entry for the audit log: identifiers and codes, never content."""

    type: str
    actor: str | None = None
    data: JsonObject = {}


class Straggler(Struct, frozen=True):
    """An attempt that was given up for lost, and is not known to have stopped."""

    attempt: int
    node: str
    since: datetime


class Doubt(Struct, frozen=True):
    """What the gateway is still looking into by itself."""

    since: datetime
    next_at: datetime
    checks: int = 0
    has_returned: bool = False


class Action(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    terms: Terms
    digest: str
    state: State
    code: Code | None = None
    votes: tuple[Vote, ...] = ()
    notes: tuple[Note, ...] = ()
    reopened: bool = False
    glass: BrokenGlass | None = None
    has_made_grant: bool = False
    revealed_to: tuple[str, ...] = ()
    approved_at: datetime | None = None
    use_by: datetime | None = None
    """Takes the place of its terms' expiry, once a delay, `use_within` or a grant applies."""
    replaced_by: str | None = None
    replaced_at: datetime | None = None
    altered: bool = False
    """Whether the stored record failed its check. Its terms are then a blank."""
    trace: str | None = None
    """The `traceparent` of its proposal's span. Nobody approves it, so it is not in the terms."""

    requested: bool = False
    """Whether it is to run once approved: from the start, or since `execute` was called."""
    attempt: int = 0
    """Counts claims. A worker's report is believed only under the current number."""
    node: str = ""
    """The one that made the attempt, or the holder of an agent's claim."""
    lease_until: datetime | None = None
    """Set while a worker has it."""
    unanswered: bool = False
    """Whether the attempt was given up for lost, and so may yet be heard from."""
    has_happened: bool = False
    """Whether an earlier attempt returned after a later one had started."""
    not_before: datetime | None = None
    waits_for: str | None = None
    """The lock that it is queued on, and next the action that holds it."""
    blocked_by: str | None = None

    first_sent_at: datetime | None = None
    sent_at: datetime | None = None
    stragglers: tuple[Straggler, ...] = ()
    doubt: Doubt | None = None
    resends: int = 0
    no_resend: bool = False
    undo_id: str | None = None

    result: Any = None
    evidence: Any = None
    erred: bool = False
    may_double: bool = False
    finished_at: datetime | None = None
    """When an attempt was last known to have stopped."""
    error: str | None = None
    diagnosis: str | None = None
    drift: list[JsonObject] = []
    """What drafting again found to differ."""
    echoes: str | None = None
    """The identical action whose rejection its `error` quotes."""
    forget_at: datetime | None = None
    """When a read's result is dropped, or something that an erasure had to leave."""
    delivered: bool = False
    delivered_at: datetime | None = None
    doubted_until: datetime | None = None
    """Until when an identical write is a likely duplicate."""
    ended_at: datetime | None = None
    """When it last came to rest."""
    erased_at: datetime | None = None
    """Its terms then hold only what `erasing` keeps, and no longer give its digest."""

    @property
    def id(self) -> str:
        return self.terms.id

    @property
    def is_read(self) -> bool:
        return self.terms.effect == "read"

    @property
    def approvals(self) -> list[Vote]:
        """Those that have not been taken back."""
        if len(votes := self.votes) < 2:
            return [*votes] if votes and votes[0].decision == "approve" else []
        last = {vote.by: vote for vote in votes if vote.decision != "reject"}
        return [vote for vote in last.values() if vote.decision == "approve"]

    def may_be_retried(self, now: datetime) -> bool:
        """If it has failed: whether it has an approval that still lasts."""
        return self.approved_at is not None and now < self.expires_at

    @property
    def approvers(self) -> Voters:
        return {vote.by: vote.roles for vote in self.approvals}

    @property
    def unsigned(self) -> list[str]:
        return [vote.by for vote in self.approvals if vote.signature is None]

    @property
    def signers(self) -> set[str]:
        return {one.by for one in (*self.votes, self.glass) if one and one.signature}

    @property
    def people(self) -> list[str]:
        """Everyone on whom its authority may rest."""
        terms = self.terms
        deciders = (one.by for one in (*self.votes, terms.grant, self.glass) if one)
        return [terms.requester, terms.agent or terms.requester, *deciders]

    @property
    def expires_at(self) -> datetime:
        return self.use_by or self.terms.expires_at

    @property
    def runs_at(self) -> datetime | None:
        """When its cooling-off period ends."""
        delay = self.terms.delay
        return self.approved_at + delay if delay and self.approved_at else None

    @property
    def under_review(self) -> BrokenGlass | None:
        return self.glass if self.glass and self.glass.closed_by is None else None

    @property
    def may_be_granted(self) -> bool:
        terms = self.terms
        is_special = terms.undoes or terms.by_hand or self.has_made_grant
        return not is_special and all(need.grants for need in terms.required)

    @property
    def share(self) -> Share | None:
        """How it counts in its budgets."""
        if self.state in OPEN:
            return Share(False, self.expires_at)
        may_have_happened = self.state in ATTEMPTED and self.state is not State.FAILED
        return Share(True, self.sent_at or self.terms.created_at) if may_have_happened else None

    @property
    def rejection(self) -> Vote | None:
        return self.votes[-1] if self.votes and self.votes[-1].decision == "reject" else None

    @property
    def in_progress(self) -> bool:
        if self.state is State.APPROVED:
            return self.requested or self.terms.by_hand
        return self.state in (State.PENDING, State.EXECUTING)

    @property
    def holds_locks(self) -> bool:
        if self.state is State.APPROVED:
            return self.lease_until is not None
        is_settling = self.doubt is not None or self.lease_until is not None
        return self.state in (State.EXECUTING, State.UNKNOWN) or is_settling

    @property
    def next_check_at(self) -> datetime | None:
        return self.doubt.next_at if self.doubt and self.state is not State.EXECUTING else None

    @property
    def answers_twins(self) -> bool:
        """Whether it has a say in new proposals of the same tool and parameters."""
        is_rejected = self.rejection is not None and not self.reopened
        return self.state is State.UNKNOWN or is_rejected or self.code is Code.AMENDED

    @property
    def copies(self) -> list[str]:
        """The actions whose content it repeats, other than by amending them."""
        return [] if self.erased_at else [*filter(None, (self.terms.undoes, self.echoes))]

    @property
    def rests_since(self) -> datetime | None:
        """What retention counts from. A failed action may be retried until it expires."""
        if self.state in OPEN or self.holds_locks or self.under_review or self.erased_at:
            return None
        if self.ended_at and self.state is State.FAILED:
            return max(self.ended_at, self.expires_at)
        return self.ended_at

    @property
    def due_at(self) -> datetime | None:
        """When the sweeper must next look at it."""
        if self.state is State.PENDING:
            return self.expires_at
        if self.state is State.APPROVED:
            if not self.requested or self.waits_for:
                return self.expires_at
            ready = self.lease_until or self.not_before or self.runs_at or self.terms.created_at
            return min(ready, self.expires_at)
        return min(
            filter(None, (self.lease_until, self.next_check_at, self.forget_at)), default=None
        )

    def obscured_from(self, name: str) -> tuple[str, ...]:
        return () if name in self.revealed_to else self.terms.obscured

    def may_be_claimed(self, now: datetime) -> bool:
        held_back = self.lease_until or self.not_before or self.runs_at
        return (
            self.state is State.APPROVED and self.requested and not (held_back and held_back > now)
        )
