"""What a job sees: one tenant's data at one moment, with the changes of the jobs before it."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any, TypedDict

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
from draftgate.store.rows import Documents, Place, Pointers
from draftgate.store.seals import Heads, Tiles
from draftgate.store.statements import TENANT, Statement, in_keys

NO_TENANT = ""
ACTIVE = "active"  # the one key of `rules`, of `pauses` and of `heads`
COPY = "copy "  # begins a key of `calls` that says which action repeats the content of another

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


class Batch:
    def __init__(self, connection: Connection, key: Key, tenant: str, now: datetime) -> None:
        self.connection, self.key, self.tenant, self.now = connection, key, tenant, now
        place = Place(connection, key, tenant)
        self.locks = Pointers(place, schema.locks)
        self.actions = Actions(place, self.locks, self._expect_related)
        self.answers = Answers(place)
        self.calls = Pointers(place, schema.calls, self.actions)
        self.principals = Documents(place, schema.principals, Principal)
        self.tokens = Documents(place, schema.tokens, Token)
        self.links = Documents(place, schema.links, Link)
        self.keyrings = Documents(place, schema.keyrings, Keyring)
        self.allowances = Documents(place, schema.allowances, Allowance)
        self.ledgers = Ledgers(place)
        self.grants = Documents(place, schema.grants, tuple[Grant, ...])
        stop = Pause(None, None, None, "The record of pauses was changed outside the gateway.", now)
        self.pauses = Documents(place, schema.pauses, tuple[Pause, ...], (stop,))
        self.outbox = Outbox(place)
        self.policies = Documents(place, schema.policies, str)
        self.heads, self.tiles = Heads(place), Tiles(place)
        shared = Place(connection, key, NO_TENANT)
        self.nodes = Documents(shared, schema.nodes, Node)
        self.rules = Documents(shared, schema.rules, ActiveRules)
        self.turns = Documents(shared, schema.turns, Turn)

        self.claims: Counter[str] = Counter()
        """How many attempts of each tool this batch begins."""
        self.changed: dict[str, Action] = {}
        self.was: dict[str, Action | None] = {}
        """What each changed action was before this batch."""
        self.recorded: list[tuple[Event, Action | None, str | None]] = []
        """Its events, each with its action and run."""
        self.follow_ups: list[Callable[[], None]] = []
        """To run on the event loop once this batch is committed."""
        self._at = schema.to_column(now)
        self._events: list[tuple[Any, ...]] = []
        self._freed: set[str] = set()
        self._done: set[Callable[[Connection], None]] = set()

    def expect(self, hints: Hints) -> None:
        for table, keys in hints.items():
            getattr(self, table).expect(keys)

    def save(self, before: Action | None, transition: Transition) -> Action:
        """Keep a transition: the action, its events, and the locks and budget that it takes."""
        action = transition.action
        self.record(transition.events, action)
        if action is not before:
            self.actions.add(action.id, action)
            self.changed[action.id] = action
            self.was.setdefault(action.id, before)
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
        action_id, run_id = (action.id, action.terms.run_id) if action else (None, run_id)
        for event in events:
            data = encode(event.data).decode()
            self._events.append((event.type, self._at, action_id, run_id, event.actor, data))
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
        for rows in (
            self.actions,
            self.locks,
            self.calls,
            self.principals,
            self.tokens,
            self.links,
            self.keyrings,
            self.allowances,
            self.ledgers,
            self.grants,
            self.pauses,
            self.nodes,
            self.rules,
            self.outbox,
            self.turns,
            self.policies,
            self.heads,
            self.tiles,
        ):
            rows.flush()
        if self._events:
            numbered = enumerate(self._events, entries.last_seq(self.connection, self.tenant) + 1)
            new = (Entry(self.tenant, seq, *event) for seq, event in numbered)
            entries.add(self.connection, self.key, new)
            self._events = []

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
        self.ledgers.expect(map(self._ledger_key, terms.charges))
        self.principals.expect(map(fold, action.people))
