"""Reading a leaf, and what an action's leaves say of it."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from draftgate.core.outcomes import PARTS
from draftgate.states import State

PROPOSED = "previewed"
RESTORED = "log_restored"
DAMAGED = "entry_damaged"
"""Takes the place of an event that was changed, removed or forged before it was sealed, or of any
that were lost with the log's head."""

VOTES = ("vote_recorded", "approved")
WITHDRAWN = "vote_withdrawn"
OPEN = "pending or approved"
"""The log does not always tell which: that takes counting the votes against the rules."""

_PHASES = {
    **{state.value: state.value for state in State},
    **dict.fromkeys((PROPOSED, State.PENDING, State.APPROVED, "retried", "resent"), OPEN),
    **dict.fromkeys(("write_requested", "read_requested"), State.EXECUTING.value),
}
UNFINISHED = (OPEN, "executing", "unknown")
# The phases that each of those events can end. After any other, the gateway acted on an older row.
_FOLLOWS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("approved", "denied", "expired"), (OPEN,)),
    **dict.fromkeys(("write_requested", "read_requested"), (OPEN,)),
    **dict.fromkeys(("cancelled", "invalidated"), (OPEN, "failed")),
    "retried": ("failed",),
    "resent": ("unknown",),
    "failed": ("executing", "unknown"),
    "completed": ("executing", "unknown", "executed"),
    "unknown": (*UNFINISHED, "failed", "executed"),
    "executed": (*UNFINISHED, "failed", "denied", "expired", "cancelled", "invalidated"),
}


class Leaf(Struct, frozen=True, gc=False):
    action_id: str | None
    actor: str | None
    at: str
    data: dict[str, Any]
    run_id: str | None
    seq: int
    tenant: str
    type: str


_decode = msgspec.json.Decoder(Leaf).decode


def read_leaf(leaf: bytes) -> Leaf | None:
    try:
        return _decode(leaf)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def phase_of(state: State) -> str:
    return _PHASES[state]


def may_follow(phase: str | None, event: Leaf) -> bool:
    return phase in _FOLLOWS.get(event.type, ())


class Story:
    """What some events of one action come to. `None` is what they do not mention."""

    __slots__ = (
        "digests",
        "ending",
        "is_erased",
        "misstep",
        "opening",
        "phase",
        "proposal",
        "votes",
    )

    def __init__(self, events: Iterable[Leaf] = ()) -> None:
        self.proposal: Leaf | None = None
        self.phase: str | None = None
        self.ending: Leaf | None = None
        """The event that began that phase."""
        self.opening: Leaf | None = None
        """The first that began any."""
        self.misstep: Leaf | None = None
        """The last that cannot follow the phase before it."""
        self.votes: dict[str | None, Leaf | None] = {}
        """Each voter's approval, unless they have taken it back."""
        self.digests: dict[str, str | None] = {}
        """Of the result and the evidence."""
        self.is_erased = False
        for event in events:
            self.add(event)

    def add(self, event: Leaf) -> None:
        type, data = event.type, event.data
        if type in _PHASES:
            if self.phase is None:
                self.opening = event
            elif not may_follow(self.phase, event):
                self.misstep = event
            self.phase, self.ending = _PHASES[type], event
        if type == PROPOSED:
            self.proposal = event
        elif type in VOTES:
            self.votes[event.actor] = event
        elif type == WITHDRAWN:
            self.votes[event.actor] = None
        elif type == "erased":
            self.is_erased = True
        elif data:
            for part in PARTS:
                if part in data:
                    self.digests[part] = data[part]

    @property
    def approvals(self) -> list[Leaf]:
        return [*filter(None, self.votes.values())]
