"""Judging stored actions again under other rules, in the order in which they were proposed.

People are taken to answer as they did. So in the budgets, an action that would now be:

- denied takes nothing;
- newly allowed is spent at once;
- put to people, who never saw it, is reserved until it would expire;
- anything else is reserved, spent and released when it really was.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from draftgate.core.action import Action, Terms
from draftgate.core.budgets import Charge, Ledger, Share
from draftgate.core.calls import NEVER_RAN
from draftgate.core.people import Principal
from draftgate.core.policy import Policy, Verdict
from draftgate.states import State
from draftgate.store.history import PROPOSED, Happening, History
from draftgate.tools.catalog import Catalog
from draftgate.vetting.rulings import Ruling

_SENT = ("write_requested", "read_requested", "resent", "done_by_hand")
_RETRIED = "retried"
_MOVES = (*_SENT, _RETRIED, *(state.value for state in (*NEVER_RAN, State.FAILED)))
_FEWEST_TO_TIDY = 1000


class Replayed(NamedTuple):
    action: Action
    at: datetime
    """When policy judged it."""
    ruling: Ruling
    taken: dict[str, Decimal]
    """What others had taken by then, by budget."""
    has_other_tool: bool = False
    """Whether the tool has changed since, so that it might draft something else now."""


@dataclass(slots=True)
class _Holding:
    """An action whose share of the budgets may yet move."""

    charges: tuple[Charge, ...]
    share: Share | None
    expires_at: datetime
    settled_at: datetime
    """After which nothing that happened to it matters."""


@dataclass
class _Books:
    """One tenant's ledgers. They hold only what is within a window, whatever came before."""

    _ledgers: dict[str, tuple[Ledger, timedelta]] = field(default_factory=dict)
    _holdings: dict[str, _Holding] = field(default_factory=dict)
    _tidy_at: int = _FEWEST_TO_TIDY

    def taken(self, charge: Charge, now: datetime) -> Decimal:
        return self._ledger(charge).taken(charge.window, now)

    def enter(self, action: Action, verdict: Verdict, now: datetime) -> None:
        if not verdict.charges:
            return
        terms = action.terms
        if verdict.decision == "allow" and terms.decision != "allow":
            self._move(verdict.charges, None, Share(True, now), now)
        elif terms.decision == "deny":
            self._move(verdict.charges, None, Share(False, now + verdict.lifetime), now)
        else:
            reserved = Share(False, action.expires_at)
            self._move(verdict.charges, None, reserved, now)
            settled_at = max(filter(None, (reserved.time, action.sent_at, action.finished_at)))
            self._holdings[action.id] = _Holding(
                verdict.charges, reserved, reserved.time, settled_at
            )
        if len(self._ledgers) + len(self._holdings) > self._tidy_at:
            self._tidy(now)

    def follow(self, event: Happening) -> None:
        if held := self._holdings.get(event.action_id):
            share = Share(True, event.at) if event.type in _SENT else None
            share = Share(False, held.expires_at) if event.type == _RETRIED else share
            self._move(held.charges, held.share, share, event.at)
            held.share = share

    def _ledger(self, charge: Charge) -> Ledger:
        return self._ledgers[charge.account][0] if charge.account in self._ledgers else Ledger()

    def _move(
        self, charges: tuple[Charge, ...], old: Share | None, new: Share | None, now: datetime
    ) -> None:
        for charge in charges:
            moved = self._ledger(charge).moved(charge, old, new, now)
            self._ledgers[charge.account] = moved, charge.window

    def _tidy(self, now: datetime) -> None:
        self._ledgers = {
            account: (ledger, window)
            for account, (ledger, window) in self._ledgers.items()
            if ledger.taken(window, now)
        }
        self._holdings = {id: one for id, one in self._holdings.items() if one.settled_at >= now}
        self._tidy_at = max(_FEWEST_TO_TIDY, 2 * (len(self._ledgers) + len(self._holdings)))


class Replay:
    def __init__(self, catalog: Catalog, history: History) -> None:
        self._catalog, self._history = catalog, history
        self.skipped: Counter[str] = Counter()
        """How many could not be judged, by why."""

    def of(self, tenant: str) -> Iterator[Replayed]:
        books = _Books()
        for event in self._history.happenings(tenant, _MOVES):
            action = event.action
            if event.type != PROPOSED:
                books.follow(event)
            elif action is None or action.altered:
                self.skipped["record_altered"] += 1
            elif action.erased_at:
                self.skipped["erased"] += 1
            elif policy := _policy_for(self._catalog, action.terms):
                yield _judged(action, policy, books, event.at)
            elif self._is_unheard(action.terms):
                self.skipped["upstream_unheard"] += 1
            else:
                error = f"{action.terms.tool} is switched off, or is not served to this tenant."
                yield Replayed(action, event.at, Ruling("refuse", error=error), {})

    def one(self, action: Action, policy: Policy) -> Replayed:
        """Only budgets need all that came before it."""
        history = self.of(action.terms.tenant) if policy.budgets else ()
        found = next((one for one in history if one.action.id == action.id), None)
        return found or _judged(action, policy, _Books(), action.terms.created_at)

    def _is_unheard(self, terms: Terms) -> bool:
        return terms.upstream is not None and self._catalog.is_unheard(terms.upstream)


def _policy_for(catalog: Catalog, terms: Terms) -> Policy | None:
    served = catalog.find(terms.tenant, terms.tool)
    return served.given(terms.input).policy if served and served.policy.mode != "disabled" else None


def requester_of(terms: Terms) -> Principal:
    """With the roles that they held at the time."""
    is_agent = terms.requester == terms.agent
    return Principal(terms.requester, "agent" if is_agent else "person", terms.requester_roles)


def _judged(action: Action, policy: Policy, books: _Books, now: datetime) -> Replayed:
    terms = action.terms
    verdict = policy.judge(terms.subject, terms.tenant, requester_of(terms), terms.agent, now)
    taken = {charge.budget: books.taken(charge, now) for charge in verdict.charges}
    verdict = policy.within_budgets(verdict, lambda charge: taken[charge.budget])
    if terms.repeats:
        verdict = policy.for_a_repeat(verdict)
    if verdict.decision == "allow" and _was_held_for_its_editor(terms, policy):
        verdict = verdict.asking(*terms.required)
    books.enter(action, verdict, now)
    ruling = Ruling.of(verdict, policy.is_by_hand)
    return Replayed(action, now, ruling, taken, policy.tool.version != terms.tool_version)


def _was_held_for_its_editor(terms: Terms, policy: Policy) -> bool:
    """That hung on the editor's roles, which are not kept. Under the same rules it would again."""
    has_authors = any(need.authors for need in terms.required)
    return has_authors and not terms.over_budget and policy.version == terms.policy_version
