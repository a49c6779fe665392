"""The named steps, and how a node signals itself at one.

Steps around an outside call are in `torture.tools`. Those around a commit are known by the changes
of state that it holds, for which two parts of the store are wrapped.
"""

import signal
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection

from draftgate.core.action import Action
from draftgate.core.transitions import Transition
from draftgate.states import State
from draftgate.store import database
from draftgate.store.batch import Batch
from draftgate.store.markers import Marker
from draftgate.store.transactions import Transaction


class Step(StrEnum):
    BEFORE_PROPOSAL = "before the proposal's commit"
    AFTER_PROPOSAL = "after the proposal's commit"
    BEFORE_VOTE = "before the commit of vote and claim"
    AFTER_VOTE = "after the commit of vote and claim"
    AFTER_REDRAFT = "after drafting again"
    BEFORE_INTENT = "before the intent's commit"
    AFTER_INTENT = "after the intent's commit"
    BEFORE_WRITE = "before the write"
    AFTER_WRITE = "after the write"
    BEFORE_VERIFY = "before verifying"
    AFTER_VERIFY = "after verifying"
    BEFORE_OUTCOME = "before the outcome's commit"
    AFTER_OUTCOME = "after the outcome's commit"
    BEFORE_CHECK = "before reconciliation asks"
    AFTER_CHECK = "after reconciliation has asked"
    BEFORE_SETTLEMENT = "before the settlement's commit"
    AFTER_SETTLEMENT = "after the settlement's commit"
    BEFORE_RESEND_INTENT = "before the commit of a resend's intent"
    AFTER_RESEND_INTENT = "after the commit of a resend's intent"
    BEFORE_RESEND = "before a resend"
    AFTER_RESEND = "after a resend"


@dataclass(frozen=True, slots=True)
class Trap:
    step: Step
    signal: signal.Signals


class Tripwire:
    def __init__(self) -> None:
        self.trap: Trap | None = None
        self.arming = threading.Lock()
        self.on_sprung: Callable[[], None] = lambda: None
        self.claimed: set[str] = set()
        """The refs that this node has taken on, so that a draft of one is a second draft."""
        self.resent: set[str] = set()
        self.thread = threading.local()
        self._turn = threading.RLock()

    def reach(self, step: Step) -> None:
        if not (trap := self.trap) or trap.step is not step:
            return
        with self.arming:
            if self.trap is not trap:  # it was called off just now
                return
            self.trap = None
            # A node that froze in a transaction would hold its peers up, and they could not
            # overtake it. So unless this very thread is in one, a pause waits for its end.
            with self._turn if trap.signal is signal.SIGSTOP else nullcontext():
                self.on_sprung()
                signal.pthread_kill(threading.get_ident(), trap.signal)

    def install(self) -> None:
        save = Batch.save

        def noting_save(batch: Batch, before: Action | None, transition: Transition) -> Action:
            self.thread.commits.update(self._commits(before, transition))
            return save(batch, before, transition)

        @contextmanager
        def watched_transaction(
            connection: Connection, turn: Collection[str], marker: Marker | None
        ) -> Iterator[None]:
            self.thread.commits = commits = set[str]()
            self.thread.is_housekeeping = not any(turn)
            try:
                with self._turn, Transaction(connection, turn, marker):
                    yield
                    for commit in commits:
                        self.reach(Step[f"BEFORE_{commit}"])
            finally:
                self.thread.is_housekeeping = False
            for commit in commits:
                self.reach(Step[f"AFTER_{commit}"])

        patch(Batch, "save", noting_save)
        patch(database, "Transaction", watched_transaction)

    def _commits(self, before: Action | None, transition: Transition) -> Iterator[str]:
        after = transition.action
        was, ref = before and before.state, str(after.terms.call_id)
        if after.state is State.APPROVED and after.lease_until:
            self.claimed.add(ref)
        if was is None:
            yield "PROPOSAL"
        elif was is State.PENDING and after.state is State.APPROVED:
            yield "VOTE"
        elif was is State.APPROVED and after.state is State.EXECUTING:
            self.resent.discard(ref)
            yield "INTENT"
        elif was is State.EXECUTING and after.state is not was:
            yield "OUTCOME"
        elif was is State.UNKNOWN and any(e.type == "write_requested" for e in transition.events):
            self.resent.add(ref)
            yield "RESEND_INTENT"
        elif was is State.UNKNOWN and after.state in (State.COMPLETED, State.FAILED):
            yield "SETTLEMENT"


def patch(owner: object, name: str, replacement: object) -> None:
    getattr(owner, name)  # what has been renamed must not be passed over in silence
    setattr(owner, name, replacement)


tripwire = Tripwire()
