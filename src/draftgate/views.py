"""What the gateway tells a caller: the results of the embedded gateway, the API and the client."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from draftgate.states import Code, Decision, Effect, ExecuteMode, Risk, State

T = TypeVar("T")


@dataclass(slots=True)
class Page(Generic[T]):
    """Part of a list. Pass `next` as the cursor to get the following part."""

    items: list[T]
    next: str | None


@dataclass(slots=True)
class Related(Generic[T]):
    """Recent actions that bear on deciding one."""

    duplicates: list[T]
    """They have the same tool and parameters, and have run or still may."""
    rejections: list[T]
    """They touch the same thing, or have the same tool and requester."""
    similar: list[T]
    """Others that have come to rest: first those that touch the same thing, then the tool's."""


@dataclass(slots=True)
class RequirementView:
    """What one review rule asks for, and who counts towards it so far."""

    rule: str
    roles: list[str]
    quorum: int
    distinct: bool
    votes: list[str]
    may_lower: list[str]
    may_edit: list[str]
    authors: list[str]
    """Editors who changed more than those two allow, and so do not count."""
    break_glass: list[str]
    passkey: bool = False
    """Whether only a decision that is signed with a passkey counts."""


@dataclass(slots=True)
class SignatureView:
    """A WebAuthn assertion over an action's digest. All but `passkey`, an id, is in base64url."""

    passkey: str
    credential_id: str
    public_key: str
    client_data: str
    authenticator_data: str
    signature: str


@dataclass(slots=True)
class VoteView:
    """One person's decision."""

    by: str
    decision: Literal["approve", "reject", "withdraw"]
    note: str | None
    at: datetime
    signature: SignatureView | None = None


@dataclass(slots=True)
class NoteView:
    """What someone said with a request that is no vote."""

    by: str
    verb: str
    text: str
    at: datetime


@dataclass(slots=True)
class AmendmentView:
    """How people have changed a call, through all its amendments."""

    by: list[str]
    before: dict[str, Any]
    after: dict[str, Any]
    """Both hold only the parameters that were edited."""


@dataclass(slots=True)
class BreakGlassView:
    """Who skipped the approvers and why, and how the review of that stands."""

    by: str
    reason: str
    at: datetime
    review_by: datetime
    closed_by: str | None
    signature: SignatureView | None = None


@dataclass(slots=True)
class Preview:
    """A draft and what policy would decide about it.

    An agent never gets `facts`, `state` or `changes`, and gets no part of a denied draft.
    """

    tool: str
    tool_version: str
    policy_version: str
    risk: Risk
    effect: Effect
    undoable: bool
    decision: Decision
    rules: list[str]
    required: list[RequirementView]
    over_budget: list[str]
    grant_id: str | None
    """The standing grant that would stand in for the approvers."""
    by_hand: bool
    error: str | None = None
    params: dict[str, Any] | None = None
    summary: str | None = None
    scope: list[str] | None = None
    sends_to: list[str] | None = None
    changes: list[dict[str, Any]] | None = None
    state: dict[str, Any] | None = None
    facts: dict[str, Any] | None = None


@dataclass(slots=True, kw_only=True)
class ActionView:
    """An action, as one caller may see it.

    For an agent `facts`, `observed` (the draft's `state`), `changes` and `drift` are null, and
    so is the rest of a draft that policy denied.
    """

    id: str
    url: str
    """Its page in the inbox."""
    state: State
    code: Code | None
    """Why it ended badly, or is in doubt."""
    digest: str
    """What an approval names. It covers all that would run, and all that is shown."""
    tenant: str
    requester: str
    """The person whom it is for, or else its agent."""
    agent: str | None
    run_id: str
    call_id: str | None
    tool: str
    upstream: str | None
    """The MCP server that the tool belongs to. `result` is then its answer, as it came."""
    tool_version: str
    policy_version: str
    """A digest of what decides in its tool's rules."""
    risk: Risk
    effect: Effect
    undoable: bool
    """Whether a person can ask for a compensating write once it has run."""
    undoes: str | None
    """The action that this is the undo of."""
    undo_id: str | None
    """Its undo, unless that has ended without running."""
    affected: str | None
    worst_case: str | None
    never: list[str]
    """With `affected` and `worst_case`, what the tool says of itself."""
    input: dict[str, Any]
    """What the agent sent."""
    rationale: str | None
    """The agent's own words, which nothing checks."""
    params: dict[str, Any] | None = None
    """What the tool gets."""
    summary: str | None = None
    scope: list[str] | None = None
    """What it touches. Actions that share a scope take turns."""
    sends_to: list[str] | None = None
    changes: list[dict[str, Any]] | None = None
    observed: dict[str, Any] | None = None
    """The draft's `state`, which must still hold at execution."""
    facts: dict[str, Any] | None = None
    drift: list[dict[str, Any]] | None = None
    """What drafting again found to differ, in the form of `changes`."""
    outdated: Code | None = None
    """`tool_changed` or `policy_changed`, if it has not started and, as things stand, would be
    invalidated for that. Null for an agent."""
    masked: list[str]
    """The parameters that are masked, in whole or in part, as sensitive."""
    must_reveal: list[str]
    """Where a mask may stand for something else: parameters, `sends_to`, `summary` or `changes`.
    This person cannot approve until they have revealed them."""
    rules: list[str]
    """The rules that decided."""
    repeats: str | None
    """An identical action that was lately unknown or answered with an error, so that this is
    a likely duplicate. Null for an agent, whose action it need not be."""
    required: list[RequirementView]
    """What each review rule asks for."""
    approvals: list[VoteView]
    """Every vote, also a rejection or a withdrawal."""
    notes: list[NoteView]
    over_budget: list[str]
    """The budgets that it exceeded when it was proposed."""
    grant_id: str | None
    granted_by: str | None
    """The standing grant that stands in for its approvers, and who made that."""
    break_glass: BreakGlassView | None
    replaces: str | None
    replaced_by: str | None
    """The action that an amendment put in its place, whose `replaces` points back."""
    amendment: AmendmentView | None
    """Set on a replacement."""
    by_hand: bool
    """Whether a person does the write, because its tool is preview-only."""
    execute: ExecuteMode
    """With `agent`, its agent runs it, and `summary`, `changes` and the outcome are its word."""
    maximum_uses: int
    idempotency_key: str
    """Unique to the action, and the same on every attempt."""
    attempt: int
    """How many times a worker has taken it on."""
    blocked_by: str | None
    """The action that holds a scope which it waits for."""
    paused: bool
    """Whether it would run now, if writes were not paused."""
    result: Any
    """What the tool returned."""
    evidence: Any
    """What the verify step found."""
    erred: bool
    """Whether it is `executed` with an error for an answer, and so may or may not have worked."""
    error: str | None
    """What went wrong, in words."""
    diagnosis: str | None
    """The text of the tool's exception. It may hold credentials, so only admins get it."""
    created_at: datetime
    expires_at: datetime
    """By when it must be decided and started."""
    delay: float | None
    """The seconds of cooling-off that follow its approval."""
    runs_at: datetime | None
    """When the cooling-off period of an approved action ends."""
    finished_at: datetime | None
    """When the tool's last attempt ended."""
    next_check_at: datetime | None
    """When the gateway will next look into it by itself. None if only a person can settle it."""
    erased_at: datetime | None = None
    """When its content was erased. `summary` then says so, and `input`, notes and all that was
    drafted or returned are empty or null."""
    reopened: bool
    """Whether its rejection has been lifted."""
    replayed: bool
    """Whether a proposal was answered with an action that already existed."""
    in_progress: bool
    """Whether it is pending, about to start or executing: what a wait holds for."""
    can: list[str]
    """What this caller may do now: approve, grant, amend, break_glass, close_review, withdraw,
    veto, reject, cancel, execute, retry, reopen, resolve, undo, mark_done, reveal. With
    sign_approve, sign_break_glass or sign_did_not_happen, that takes a passkey in the inbox."""


@dataclass(slots=True)
class ClaimView:
    """The right to run an action, once."""

    action: ActionView
    params: dict[str, Any]
    """What to run it with. Unlike the action's, these are not masked."""
    lease: float
    """Seconds after which, with no renewal and no report, the outcome is `unknown`."""


@dataclass(slots=True)
class EventView:
    """One step in an action's history. It holds identifiers and codes, never content."""

    seq: int
    type: str
    at: datetime
    action_id: str | None
    run_id: str | None
    actor: str | None
    data: dict[str, Any]


@dataclass(slots=True)
class Step:
    """An event in a story. A refusal that came again and again is one step, up to its `last`."""

    event: EventView
    times: int = 1
    last: EventView | None = None


@dataclass(slots=True)
class Chapter:
    """An action with its events, or a proposal that was refused before it became one."""

    action_id: str | None
    action: ActionView | None
    """Null too if its record has been removed from the database."""
    steps: list[Step]


@dataclass(slots=True, kw_only=True)
class Story:
    """A part of a run, in the order that things began. `previous` and `next` are cursors."""

    run_id: str
    chapters: list[Chapter]
    policies: dict[str, str]
    """The text of each of their policy versions. Only auditors and admins get it."""
    sealed: int
    """Events with a `seq` up to this are in the signed log."""
    sealed_at: datetime | None
    previous: str | None
    next: str | None


@dataclass(slots=True)
class ToolView:
    """A tool that the caller can propose."""

    name: str
    description: str
    version: str
    risk: Risk
    effect: Effect
    idempotent: bool
    undoable: bool
    by_hand: bool
    by_agent: bool
    """Whether it runs in the agent's own process."""
    input_schema: dict[str, Any]
    upstream: str | None
    definition: dict[str, Any] | None
    """The tool as its upstream lists it, with any output schema and annotations."""


@dataclass(slots=True, kw_only=True)
class GrantView:
    """A standing grant. It covers only proposals that match all of this."""

    id: str
    action_id: str
    """The action that it was made from."""
    by: str
    requester: str
    agent: str | None
    tool: str
    upstream: str | None
    tool_version: str
    rules: list[str]
    pinned: dict[str, Any]
    vary: list[str]
    """The parameters that may have any value."""
    uses: int
    used: int
    created_at: datetime
    expires_at: datetime
    status: Literal["active", "used_up", "revoked", "authority_lost"]
    revoked_by: str | None
    can_revoke: bool


@dataclass(slots=True)
class PauseView:
    """A stop to writes. With no tool and no agent, it holds all of the tenant's."""

    tenant: str
    tool: str | None
    agent: str | None
    by: str | None
    """None for an operator at the command line."""
    note: str | None
    at: datetime


@dataclass(slots=True)
class FailedNoticeView:
    """A notice that has not reached everyone whom it is for."""

    channel: str
    kind: str
    """requested, reminder, glass_broken, unknown, outcome, or changed: an update to a message."""
    action_id: str
    error: str
    tries: int
    failed_at: datetime
    next_try_at: datetime | None
    """None once it has been given up."""


@dataclass(slots=True)
class NodeView:
    """A gateway process that uses, or used, this database."""

    id: str
    host: str
    pid: int
    started_at: datetime
    seen_at: datetime
    status: Literal["live", "silent", "stopped"]
    """One that is silent may be dead, or only paused or cut off."""
    has_active_rules: bool
    address: str | None
    """Where it listens, unless a program embeds it."""
