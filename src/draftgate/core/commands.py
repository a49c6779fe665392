"""Everything that can be done to an action: first what callers ask, then what workers report."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal

from draftgate.canonical import JsonObject
from draftgate.core.action import Straggler, Terms
from draftgate.core.drafts import Drafted
from draftgate.core.grants import Grant
from draftgate.core.passkeys import Signature, Unsound
from draftgate.core.people import Actor, Principal
from draftgate.core.policy import Policy
from draftgate.states import Code, Resolution, State


@dataclass(frozen=True, slots=True)
class Request:
    """A command from a caller. `access` says who may make each."""

    verb: ClassVar[str]
    by: Actor
    note: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Authorize(Request):
    digest: str
    signature: Signature | Unsound | None = None
    """What came of checking the caller's assertion against this verb and this digest."""


class Approve(Authorize):
    verb = "approve"


class ApproveAlike(Approve):
    """Approve it, and make a standing grant for ones like it."""

    verb = "grant"


@dataclass(frozen=True, slots=True, kw_only=True)
class Amend(Request):
    verb = "amend"
    digest: str
    replacement: Terms | None = None
    """Without one, this only asks whether there may be."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BreakGlass(Authorize):
    """Its note is the reason."""

    verb = "break_glass"
    review_within: timedelta
    overdue: str | None = None
    """An action of this person's whose review is overdue."""


class Reveal(Request):
    """See its sensitive values."""

    verb = "reveal"


class CloseReview(Request):
    verb = "close_review"


class Withdraw(Request):
    verb = "withdraw"


class Veto(Request):
    """Reject an action that is approved, and has not started."""

    verb = "veto"


class MarkDone(Request):
    verb = "mark_done"


class Reject(Request):
    verb = "reject"


class Cancel(Request):
    verb = "cancel"


@dataclass(frozen=True, slots=True, kw_only=True)
class Retry(Request):
    verb = "retry"
    is_duplicate: bool = False
    """Whether an identical action has happened, of which its approvers were not told."""
    over_budget: tuple[str, ...] = ()
    """The budgets that have no room for it now."""
    rejection: str | None = None
    """Who has rejected an identical action, if that still stands."""


class Reopen(Request):
    verb = "reopen"


@dataclass(frozen=True, slots=True, kw_only=True)
class Resolve(Request):
    verb = "resolve"
    outcome: Resolution
    attempt: int | None = None
    """The one that the person looked into."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Execute(Request):
    verb = "execute"
    differences: list[JsonObject] = field(default_factory=list)
    """How the caller's call differs from the action's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Take(Request):
    """Ask to run it in the caller's own process."""

    verb = "claim"
    holder: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Undo(Request):
    verb = "undo"
    undo_id: str | None = None
    """The new action. Without one, this only asks whether there may be."""


@dataclass(frozen=True, slots=True)
class Claim:
    """Take the action and its locks, to draft it again."""

    node: str
    lease_until: datetime


@dataclass(frozen=True, slots=True)
class Queue:
    """Wait for a lock that another action holds."""

    lock: str
    holder: str


@dataclass(frozen=True, slots=True)
class Hold:
    """Wait until writes are resumed."""


@dataclass(frozen=True, slots=True)
class Defer:
    """Its tool has no room on this node. With no time, it has room again."""

    until: datetime | None


@dataclass(frozen=True, slots=True)
class Check:
    """Begin to look into a doubt."""

    stopped: tuple[Straggler, ...]
    """Those that are now known to have."""


@dataclass(frozen=True, slots=True)
class Distrust:
    """The database has been restored from a backup, and knows nothing of what came after it."""

    taken_at: datetime | None = None
    nodes: tuple[str, ...] = ()
    """Those of the backup that may still be running, on the database that it came from."""


@dataclass(frozen=True, slots=True)
class Link:
    """This undo of it has ended without running, or turns out to have run after all."""

    undo_id: str
    has_run: bool


@dataclass(frozen=True, slots=True)
class Look:
    """Nothing but the judging that comes before every command."""


@dataclass(frozen=True, slots=True)
class Sweep:
    """No worker on this node has the action: do what the time calls for."""


@dataclass(frozen=True, slots=True)
class Supersede:
    """An identical action, whose outcome was in doubt, has happened or may have."""

    twin: str
    is_sure: bool = True


@dataclass(frozen=True, slots=True)
class Echo:
    """What people have rejected of the same requester's answers this one too."""

    error: str
    of: str | None = None
    """The identical action, if one was rejected."""


@dataclass(frozen=True, slots=True)
class Erase:
    """Remove its content, if it is finished. An operator asks for this, or retention does."""

    reason: Literal["action", "scope", "requester", "retention"]
    before: datetime | None = None
    """It must have been at rest since then."""


@dataclass(frozen=True, slots=True)
class Deliver:
    """The caller has been told that the action came to this state, or turns out not to have."""

    state: State
    has_arrived: bool


@dataclass(frozen=True, slots=True)
class Report:
    """A command from the worker that claimed the action under this attempt number."""

    attempt: int


@dataclass(frozen=True, slots=True)
class Renew(Report):
    lease_until: datetime


@dataclass(frozen=True, slots=True)
class Postpone(Report):
    """Give the claim back: drafting again failed for a reason that may pass, or the node stops."""

    error: str
    diagnosis: str | None


@dataclass(frozen=True, slots=True)
class Start(Report):
    """Check everything again and, if it all holds, record the intent to write."""

    policy: Policy | None
    """None if the tool is gone."""
    draft: Drafted | str
    """The fresh draft, or why there is none."""
    people: Mapping[str, Principal]
    """Those of the action's people who are still active."""
    lease_until: datetime
    grant: Grant | None = None
    passkeys: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The ids of those that its signers still hold."""


class Vet(Start):
    """Check an approval that a person is to act on by hand. Nothing is drafted or started."""


@dataclass(frozen=True, slots=True)
class Finding:
    """What a verify step said."""

    verdict: Literal["there", "absent", "wrong", "unclear", "unasked"]
    evidence: Any = None
    error: str | None = None
    diagnosis: str | None = None


@dataclass(frozen=True, slots=True)
class Conclude(Report):
    """End a check. The rest is what a resend would need."""

    found: Finding
    asked_at: datetime
    policy: Policy | None
    people: Mapping[str, Principal]
    may_send: bool
    node: str
    lease_until: datetime
    grant: Grant | None
    passkeys: Mapping[str, Collection[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class TimeOut(Report):
    """The tool has had its time, and may still be running."""


@dataclass(frozen=True, slots=True)
class Outcome:
    state: State
    code: Code | None = None
    returned: bool = False
    result: Any = None
    evidence: Any = None
    error: str | None = None
    diagnosis: str | None = None
    is_unconfirmed: bool = False
    """Whether it returned, and its verify step has yet to find the effect."""
    erred: bool = False
    may_double: bool = False
    """Whether it erred, and doing it again could double its effect."""


@dataclass(frozen=True, slots=True)
class Finish(Report):
    outcome: Outcome
    forget_at: datetime | None = None


Command = (
    Request
    | Report
    | Claim
    | Queue
    | Hold
    | Sweep
    | Supersede
    | Echo
    | Erase
    | Deliver
    | Defer
    | Check
    | Distrust
    | Link
    | Look
)
