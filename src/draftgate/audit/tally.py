"""Counting what became of proposals, from their events alone, so that erasure changes no figure.

Each event is read once. An action counts at the time that it was proposed, whenever it is decided.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from draftgate.audit.leaves import DAMAGED
from draftgate.states import Code
from draftgate.store.entries import Entry, is_ours
from draftgate.store.key import Key

SECOND = 1_000_000  # times are in microseconds, as they are stored
HOUR = 3600 * SECOND
DAY = 24 * HOUR
KEPT = {HOUR: 24, DAY: 91}
"""For each length of slot, how many there are."""

Fate = Literal[
    "allowed",
    "granted",
    "denied",
    # The rest were put to people.
    "waiting",
    "approved",
    "rejected",
    "amended",
    "expired",
    "glass",
    "dropped",
]

# An event that authorizes an action, and the fate that it gives.
_AUTHORIZING: dict[str, Fate] = {"approved": "approved", "glass_broken": "glass"}
# Likewise for those that end a request. They apply only if it is still waiting.
_ENDING: dict[str, Fate] = {
    "expired": "expired",
    "cancelled": "dropped",
    "denied": "dropped",
    "invalidated": "dropped",
    "restored": "dropped",
}
_STARTING = ("policy_allowed", "done_by_hand")
_OPENING = ("previewed", "approval_requested", "grant_used")
TYPES = (*_OPENING, *_AUTHORIZING, *_ENDING, *_STARTING, "amended", "vote_withdrawn", DAMAGED)


class Subject(NamedTuple):
    tool: str
    rules: tuple[str, ...]


class _Proposed(msgspec.Struct):
    tool: str
    rules: tuple[str, ...]
    decision: str


_PROPOSED = msgspec.json.Decoder(_Proposed)


@dataclass(slots=True)
class Cell:
    """The actions of one subject in one slot of time."""

    fates: Counter[Fate] = field(default_factory=Counter)
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    """How long each decision took."""


@dataclass(slots=True)
class _Action:
    opening: Entry
    cells: list[Cell]
    fate: Fate | None = None
    seconds: float | None = None
    authority: tuple[Fate, float | None] | None = None
    """What last authorized it."""

    def become(self, fate: Fate, seconds: float | None = None) -> None:
        for cell in self.cells:
            cell.fates[fate] += 1
            if self.fate:
                cell.fates[self.fate] -= 1
            if self.seconds is not None:
                cell.seconds.remove(self.seconds)
            if seconds is not None:
                cell.seconds.append(seconds)
        self.fate, self.seconds = fate, seconds

    def age_at(self, entry: Entry) -> float:
        return max(entry.at - self.opening.at, 0) / SECOND


class Tally:
    def __init__(self, key: Key, after: int) -> None:
        self.start = after
        self.last: Entry | None = None
        self.slots: dict[tuple[int, int], dict[Subject, Cell]] = {}
        """By their length, and their number since 1970."""
        self.damaged = 0
        self._key = key
        self._newest: _Action | None = None
        self._asked: dict[str | None, _Action] = {}
        """Those that were put to people, until they start or end."""

    @property
    def after(self) -> int:
        return self.last.seq if self.last else self.start

    def add(self, entries: Iterable[Entry], now: int) -> None:
        for entry in entries:
            self.last, asked = entry, self._asked.get(entry.action_id)
            if entry.type in _STARTING and not asked:
                continue  # it counts for nothing, so its MAC need not be checked
            if entry.type == DAMAGED or not is_ours(self._key, entry, entry.leaf()):
                self.damaged += 1
            elif asked:
                self._follow(asked, entry)
            elif entry.type == "previewed":
                self._open(entry, now)
            elif (new := self._newest) and _comes_with(entry, new.opening):
                self._route(new, entry)

    def forget_old(self, now: int) -> None:
        self.slots = {slot: cells for slot, cells in self.slots.items() if _is_kept(*slot, now)}

    def _open(self, entry: Entry, now: int) -> None:
        proposed = _PROPOSED.decode(entry.data)
        subject, cells = Subject(proposed.tool, proposed.rules), []
        for length in KEPT:
            if _is_kept(*(slot := (length, entry.at // length)), now):
                if slot not in self.slots:
                    self.slots[slot] = defaultdict(Cell)
                cells.append(self.slots[slot][subject])
        self._newest = _Action(entry, cells)
        self._newest.become("denied" if proposed.decision == "deny" else "allowed")

    def _route(self, action: _Action, entry: Entry) -> None:
        if entry.type == "approval_requested":
            action.become("waiting")
            self._asked[entry.action_id] = action
        elif entry.type == "grant_used":
            action.become("granted")
        elif entry.type == "denied" and not entry.actor and Code.APPROVAL_DENIED in entry.data:
            action.become("denied")  # an earlier rejection answered it

    def _follow(self, action: _Action, entry: Entry) -> None:
        if fate := _AUTHORIZING.get(entry.type):
            action.authority = fate, action.age_at(entry) if fate == "approved" else None
            action.become(*action.authority)
        elif entry.type == "vote_withdrawn":
            action.become("waiting")
        else:
            self._close(action, entry)

    def _close(self, action: _Action, entry: Entry) -> None:
        del self._asked[entry.action_id]
        if entry.type == "amended":
            action.become("amended", action.age_at(entry))
        elif entry.type == "denied" and entry.actor:  # which a veto is too
            action.become("rejected", action.age_at(entry))
        elif action.fate == "waiting" and entry.type in _ENDING:
            action.become(_ENDING[entry.type])
        elif action.fate == "waiting":  # it has started, so a vote that was taken back was spare
            action.become(*action.authority or ("dropped", None))


def _comes_with(entry: Entry, opening: Entry) -> bool:
    is_next = entry.seq == opening.seq + 1 and entry.at == opening.at
    return is_next and entry.action_id == opening.action_id


def _is_kept(length: int, number: int, now: int) -> bool:
    return number > now // length - KEPT[length]
