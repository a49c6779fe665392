"""What a job sees: one tenant's data at one moment, with the changes of the jobs before it."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from typing import Generic, TypedDict, TypeVar

from sqlalchemy import Connection, func, select

from draftgate.canonical import encode, fold
from draftgate.core.action import Action, Event
from draftgate.core.allowance import Allowance
from draftgate.core.budgets import Charge, Ledger
from draftgate.core.grants import Grant
from draftgate.core.nodes import ActiveRules, Node
from draftgate.core.passkeys import Keyring
from draftgate.core.pauses import Pause
from draftgate.core.people import Link, Principal, Token
from draftgate.core.transitions import Transition
from draftgate.states import HAS_RUN, State
from draftgate.store import entries, schema
from draftgate.store.actions import Actions, Answers
from draftgate.store.entries import Entry
from draftgate.store.key import Key
from draftgate.store.ledgers import Ledgers
from draftgate.store.outbox import Outbox, Turn
from draftgate.store.rows import Documents, Place, Pointers, load
from draftgate.store.seals import Heads, Tiles
from draftgate.store.statements import TENANT, Statement, in_keys
from draftgate.store.wires import wire_of

NO_TENANT = ""
ACTIVE = "active"  # the one key of `rules`, of `pauses` and of `heads`
COPY = "copy "  # begins a key of `calls` that says which action repeats the content of another

L = TypeVar("L")
_Grants = tuple[Grant, ...]
_Pauses = tuple[Pause, ...]

_actions = schema.actions.c
_FIRST_IN_LINE = Statement(
    select(_actions.waits_for, func.min(_actions.id))
    .where(_actions.tenant == TENANT, in_keys(_actions.waits_for))
    .group_by(_actions.waits_for)
)


class Hints(TypedDict, total=False):
    """The keys that a job will look up, so that a batch loads each table's in one query."""

    actions: Iterable[str]
    answers: Iterable[str]
    allowances: Iterable[str]
    calls: Iterable[str]
    locks: Iterable[str]
    principals: Iterable[str]
    tokens: Iterable[str]


class _Table(Generic[L]):
    """Like `cached_property`, which before Python 3.12 has all threads share a lock."""

    def __init__(self, make: "Callable[[Batch], L]") -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, batch: "Batch", owner: type) -> L:
        batch.__dict__[self._name] = lookup = self._make(batch)
        return lookup


class Batch:
    def __init__(self, connection: Connection, key: Key, tenant: str, now: datetime) -> None:
        self.connection, self.key, self.tenant, self.now = connection, key, tenant, now
        self._place = Place(connection, key, tenant, [])
        self.claims: Counter[str] = Counter()
        """How many attempts of each tool this batch begins."""
        self.changed: dict[str, Action] = {}
        self.was: dict[str, Action | None] = {}
        """What each changed action was before this batch."""
        self.recorded: list[tuple[Event, Action | None, str | None]] = []
        """Its events, each with its action and run."""
        self.follow_ups: list[Callable[[], None]] = []
        """To run on the event loop once this batch is committed."""
        self._numbered = 0  # how many of `recorded` have been flushed
        self._freed: set[str] = set()
        self._done: set[Callable[[Connection], None]] = set()

    # Each table's lookup is made when it is first used.
    locks = _Table(lambda batch: Pointers(batch._place, schema.locks))
    actions = _Table(lambda batch: Actions(batch._place, batch.locks, batch._expect_related))
    answers = _Table(lambda batch: Answers(batch._place))
    calls = _Table(lambda batch: Pointers(batch._place, schema.calls, batch.actions))
    principals = _Table(lambda batch: Documents(batch._place, schema.principals, Principal))
    tokens = _Table(lambda batch: Documents(batch._place, schema.tokens, Token))
    links = _Table(lambda batch: Documents(batch._place, schema.links, Link))
    keyrings = _Table(lambda batch: Documents(batch._place, schema.keyrings, Keyring))
    allowances = _Table(lambda batch: Documents(batch._place, schema.allowances, Allowance))
    ledgers = _Table(lambda batch: Ledgers(batch._place))
    grants = _Table(lambda batch: Documents(batch._place, schema.grants, _Grants))
    pauses = _Table(lambda batch: Documents(batch._place, schema.pauses, _Pauses, batch._stop))
    outbox = _Table(lambda batch: Outbox(batch._place))
    policies = _Table(lambda batch: Documents(batch._place, schema.policies, str))
    _numbers = _Table(lambda batch: entries.Numbers(batch._place))
    heads = _Table(lambda batch: Heads(batch._place, batch._numbers))
    tiles = _Table(lambda batch: Tiles(batch._place))
    nodes = _Table(lambda batch: Documents(batch._shared, schema.nodes, Node))
    rules = _Table(lambda batch: Documents(batch._shared, schema.rules, ActiveRules))
    turns = _Table(lambda batch: Documents(batch._shared, schema.turns, Turn))

    def expect(self, hints: Hints) -> None:
        for table, keys in hints.items():
            getattr(self, table).expect(keys)

    def prepare_to_write(self) -> None:
        """Have the round trip that takes the turn bring what most writes read."""
        if wire_of(self.connection).is_far:
            self.rules.expect([ACTIVE])
            self.pauses.expect([ACTIVE])
            self._numbers.expect([self.tenant])
            load(self.connection, self._place.lookups)

    def save(self, before: Action | None, transition: Transition) -> Action:
        """Keep a transition: the action, its events, and the locks and budget that it takes."""
        action = transition.action
        self.record(transition.events, action)
        if action is not before:
            self.actions.add(action.id, action)
            self.changed[action.id] = action
            self.was.setdefault(action.id, before)
            if action.answers_twins:
                self.answers.note(action)
            for source in action.copies:
                if not (before and source in before.copies):
                    self.calls.put(self.copy_key(source, action.id), source)
        if action.doubted_until and action is not before:
            self._note_doubt(action)
        terms = (before or action).terms  # an erasure may come with the expiry that frees these
        if terms.charges:
            self._move_share(terms.charges, before, action)
        if action.holds_locks:
            if not (before and before.holds_locks):
                for lock in action.terms.locks:
                    self._take(lock, action.id)
        elif before and (before.holds_locks or before.altered):
            for lock in terms.locks:
                if self.locks.get(lock) == action.id:
                    self.locks.put(lock, self._heir(lock, action) if action.no_resend else None)
                    self._freed.add(lock)
        return action

    def record(
        self, events: Iterable[Event], action: Action | None = None, run_id: str | None = None
    ) -> None:
        run_id = action.terms.run_id if action else run_id
        for event in events:
            self.recorded.append((event, action, run_id))

    def call_next_in_line(self) -> list[str]:
        """Flush, and find the oldest action that waits for each lock that this batch left free."""
        if not (free := [lock for lock in self._freed if self.locks.get(lock) is None]):
            return []
        self.flush()
        first: dict[str, str] = dict(_FIRST_IN_LINE.for_keys(self.connection, self.tenant, free))
        self._freed = set(first)
        self.actions.expect(first.values())
        return sorted(first.values())

    def flush(self) -> None:
        for lookup in self._place.lookups:
            lookup.flush()
        if new := self.recorded[self._numbered :]:
            self._numbered += len(new)
            tenant, at = self.tenant, schema.to_column(self.now)
            rows = []
            for seq, (event, about, run_id) in enumerate(new, self._numbers.take(len(new))):
                action_id, data = about.id if about else None, encode(event.data).decode()
                rows.append(
                    Entry(tenant, seq, event.type, at, action_id, run_id, event.actor, data)
                )
            entries.add(self.connection, self.key, rows)

    def release(self) -> None:
        """Let go of its rows now. They refer to each other, and would wait to be collected."""
        for lookup in self._place.lookups:
            vars(lookup).clear()

    def doubted(self, fingerprint: str) -> Action | None:
        """Of the actions with this fingerprint, the doubted one: first one that has happened."""
        action_id = self.calls.get(fingerprint)
        return self.actions.get(action_id) if action_id else None

    def taken(self, charge: Charge) -> Decimal:
        """How much of this charge's budget is reserved or spent."""
        ledger = self.ledgers.get(self._ledger_key(charge)) or Ledger()
        return ledger.taken(charge.window, self.now)

    def forget_charges(self, charges: Iterable[Charge]) -> None:
        """What an erased action spent goes on counting, and is dropped as its window ends."""
        for charge in charges:
            self.ledgers.forget(self._ledger_key(charge), self.now)

    def drop_idle_ledgers(self) -> None:
        self.ledgers.drop_old(self.now)

    def copy_key(self, source: str, copy: str) -> str:
        return f"{COPY}{source} {copy}"

    def copies_of(self, source: str) -> list[str]:
        prefix = self.copy_key(source, "")
        keys = self.calls.naming(source)
        return sorted(key.removeprefix(prefix) for key in keys if key.startswith(prefix))

    def once(self, work: Callable[[Connection], None]) -> None:
        if work not in self._done:
            self._done.add(work)
            work(self.connection)

    @property
    def _shared(self) -> Place:
        return Place(self.connection, self.key, NO_TENANT, self._place.lookups)

    def _stop(self) -> _Pauses:
        why = "The record of pauses was changed outside the gateway."
        return (Pause(None, None, None, why, self.now),)

    def _move_share(self, charges: Iterable[Charge], before: Action | None, action: Action) -> None:
        old, new = before.share if before else None, action.share
        for charge in charges if old != new else ():
            ledger = self.ledgers.get(key := self._ledger_key(charge)) or Ledger()
            ledger = ledger.moved(charge, old, new, self.now)
            self.ledgers.put(key, None if ledger.is_empty else ledger)

    def _ledger_key(self, charge: Charge) -> str:
        return self.key.tag("ledger", self.tenant, charge.account)

    def _take(self, lock: str, action_id: str) -> None:
        """After a restore, unknown actions may share a lock. Each notes whom it displaced."""
        if (displaced := self.locks.get(lock)) not in (None, action_id):
            self.locks.put(f"{lock} after {action_id}", displaced)
        self.locks.put(lock, action_id)

    def _heir(self, lock: str, holder: Action) -> str | None:
        action_id = holder.id
        while displaced := self.locks.get(note := f"{lock} after {action_id}"):
            self.locks.put(note, None)
            if (heir := self.actions.get(displaced)) and heir.state is State.UNKNOWN:
                return displaced
            action_id = displaced
        return None

    def _note_doubt(self, action: Action) -> None:
        other = self.doubted(action.terms.fingerprint)
        if other is None or self._weight(action) >= self._weight(other):
            self.calls.put(action.terms.fingerprint, action.id)

    def _weight(self, action: Action) -> tuple[bool, datetime]:
        until = action.doubted_until or self.now
        return action.state in HAS_RUN and until > self.now, until

    def _expect_related(self, action: Action) -> None:
        terms = action.terms
        self.locks.expect(terms.locks)
        if terms.charges:
            self.ledgers.expect(map(self._ledger_key, terms.charges))
        self.principals.expect(map(fold, action.people))
