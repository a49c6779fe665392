"""Everything that can be done to an action: first what callers ask, then what workers report."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal

from msgspec import Struct

from draftgate.canonical import JsonObject
from draftgate.core.action import Straggler, Terms
from draftgate.core.drafts import Drafted
from draftgate.core.grants import Grant
from draftgate.core.passkeys import Signature, Unsound
from draftgate.core.people import Actor, Principal
from draftgate.core.policy import Policy
from draftgate.states import Code, Resolution, State


class Request(Struct, frozen=True):
    """A command from a caller. `access` says who may make each."""

    verb: ClassVar[str]
    by: Actor
    note: str | None = None


class Authorize(Request, frozen=True, kw_only=True):
    digest: str
    signature: Signature | Unsound | None = None
    """What came of checking the caller's assertion against this verb and this digest."""


class Approve(Authorize, frozen=True):
    verb = "approve"


class ApproveAlike(Approve, frozen=True):
    """Approve it, and make a standing grant for ones like it."""

    verb = "grant"


class Amend(Request, frozen=True, kw_only=True):
    verb = "amend"
    digest: str
    replacement: Terms | None = None
    """Without one, this only asks whether there may be."""


class BreakGlass(Authorize, frozen=True, kw_only=True):
    """Its note is the reason."""

    verb = "break_glass"
    review_within: timedelta
    overdue: str | None = None
    """An action of this person's whose review is overdue."""


class Reveal(Request, frozen=True):
    """See its sensitive values."""

    verb = "reveal"


class CloseReview(Request, frozen=True):
    verb = "close_review"


class Withdraw(Request, frozen=True):
    verb = "withdraw"


class Veto(Request, frozen=True):
    """Reject an action that is approved, and has not started."""

    verb = "veto"


class MarkDone(Request, frozen=True):
    verb = "mark_done"


class Reject(Request, frozen=True):
    verb = "reject"


class Cancel(Request, frozen=True):
    verb = "cancel"


class Retry(Request, frozen=True, kw_only=True):
    verb = "retry"
    is_duplicate: bool = False
    """Whether an identical action has happened, of which its approvers were not told."""
    over_budget: tuple[str, ...] = ()
    """The budgets that have no room for it now."""
    rejection: str | None = None
    """Who has rejected an identical action, if that still stands."""


class Reopen(Request, frozen=True):
    verb = "reopen"


class Resolve(Request, frozen=True, kw_only=True):
    verb = "resolve"
    outcome: Resolution
    attempt: int | None = None
    """The one that the person looked into."""
    signature: Signature | Unsound | None = None


class Execute(Request, frozen=True, kw_only=True):
    verb = "execute"
    differences: list[JsonObject] = []
    """How the caller's call differs from the action's."""


class Take(Request, frozen=True, kw_only=True):
    """Ask to run it in the caller's own process."""

    verb = "claim"
    holder: str


class Undo(Request, frozen=True, kw_only=True):
    verb = "undo"
    undo_id: str | None = None
    """The new action. Without one, this only asks whether there may be."""


class Claim(Struct, frozen=True):
    """Take the action and its locks, to draft it again."""

    node: str
    lease_until: datetime


class Queue(Struct, frozen=True):
    """Wait for a lock that another action holds."""

    lock: str
    holder: str


class Hold(Struct, frozen=True):
    """Wait until writes are resumed."""


class Defer(Struct, frozen=True):
    """Its tool has no room on this node. With no time, it has room again."""

    until: datetime | None


class Check(Struct, frozen=True):
    """Begin to look into a doubt."""

    stopped: tuple[Straggler, ...]
    """Those that are now known to have."""


class Distrust(Struct, frozen=True):
    """The database has been restored from a backup, and knows nothing of what came after it."""

    taken_at: datetime | None = None
    nodes: tuple[str, ...] = ()
    """Those of the backup that may still be running, on the database that it came from."""


class Link(Struct, frozen=True):
    """This undo of it has ended without running, or turns out to have run after all."""

    undo_id: str
    has_run: bool


class Look(Struct, frozen=True):
    """Nothing but the judging that comes before every command."""


class Sweep(Struct, frozen=True):
    """No worker on this node has the action: do what the time calls for."""


class Supersede(Struct, frozen=True):
    """An identical action, whose outcome was in doubt, has happened or may have."""

    twin: str
    is_sure: bool = True


class Echo(Struct, frozen=True):
    """What people have rejected of the same requester's answers this one too."""

    error: str
    of: str | None = None
    """The identical action, if one was rejected."""


class Erase(Struct, frozen=True):
    """Remove its content, if it is finished. An operator asks for this, or retention does."""

    reason: Literal["action", "scope", "requester", "retention"]
    before: datetime | None = None
    """It must have been at rest since then."""


class Deliver(Struct, frozen=True):
    """The caller has been told that the action came to this state, or turns out not to have."""

    state: State
    has_arrived: bool


class Report(Struct, frozen=True):
    """A command from the worker that claimed the action under this attempt number."""

    attempt: int


class Renew(Report, frozen=True):
    lease_until: datetime


class Postpone(Report, frozen=True):
    """Give the claim back: drafting again failed for a reason that may pass, or the node stops."""

    error: str
    diagnosis: str | None


class Start(Report, frozen=True):
    """Check everything again and, if it all holds, record the intent to write."""

    policy: Policy | None
    """None if the tool is gone."""
    draft: Drafted | str
    """The fresh draft, or why there is none."""
    people: Mapping[str, Principal]
    """Those of the action's people who are still active."""
    lease_until: datetime
    grant: Grant | None = None
    passkeys: Mapping[str, Collection[str]] = {}
    """The ids of those that its signers still hold."""


class Vet(Start, frozen=True):
    """Check an approval that a person is to act on by hand. Nothing is drafted or started."""


class Finding(Struct, frozen=True):
    """What a verify step said."""

    verdict: Literal["there", "absent", "wrong", "unclear", "unasked"]
    evidence: Any = None
    error: str | None = None
    diagnosis: str | None = None


class Conclude(Report, frozen=True):
    """End a check. The rest is what a resend would need."""

    found: Finding
    asked_at: datetime
    policy: Policy | None
    people: Mapping[str, Principal]
    may_send: bool
    node: str
    lease_until: datetime
    grant: Grant | None
    passkeys: Mapping[str, Collection[str]] = {}


class TimeOut(Report, frozen=True):
    """The tool has had its time, and may still be running."""


class Outcome(Struct, frozen=True):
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


class Finish(Report, frozen=True):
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
