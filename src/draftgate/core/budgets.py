"""What actions take from budgets, and the ledgers that add it up.

An action's share follows from its state, as its locks do. While it is open its amount is reserved,
until it expires. Once it may have had an effect the amount is spent, for one window from when it
was sent. In any other state it takes nothing.
"""

import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

_EXACT = Context(prec=MAX_PREC)  # or reserving and releasing a huge amount would erase small ones
_SLOTS = 100  # in a window
_EVER = datetime.fromtimestamp(0, UTC)
_MINUTE = timedelta(minutes=1)
_KEPT_IDLE = timedelta(days=31)  # in case its budget is given a longer window


class Charge(Struct, frozen=True):
    """What one action takes from one budget."""

    budget: str
    account: str
    """A digest of the budget's name and of what its `per` gave."""
    amount: Decimal
    max: Decimal
    window: timedelta

    def exceeds(self, taken: Decimal) -> bool:
        return total([taken, self.amount]) > self.max


class Share(NamedTuple):
    is_spent: bool
    time: datetime
    """When it was sent or, if it is only reserved, when it expires."""


class Slot(Struct, frozen=True, array_like=True):
    latest: datetime
    amount: Decimal


class Ledger(Struct, frozen=True):
    """Amounts by the end of their slot of time, so that its size does not grow with the count."""

    reserved: dict[int, Slot] = {}
    spent: dict[int, Slot] = {}
    window: timedelta = timedelta()
    """That of its newest charge."""
    has_erased: bool = False
    """Whether it must forget old amounts without waiting for its next charge."""

    @property
    def is_empty(self) -> bool:
        return not (self.reserved or self.spent)

    @property
    def due_at(self) -> datetime | None:
        """When it next has something to forget."""
        if self.is_empty or not self.has_erased:
            return None
        return datetime.fromtimestamp(self._end(min), UTC)

    @property
    def drop_at(self) -> datetime:
        """When it is removed, unless it has been charged again."""
        return datetime.fromtimestamp(self._end(max), UTC) + _KEPT_IDLE

    def _end(self, pick: Callable[[Iterable[float]], float]) -> float:
        """When its first or its last amount stops counting."""
        spent = [pick(self.spent) + self.window.total_seconds()] if self.spent else []
        return pick([*self.reserved, *spent])

    def forgetting(self, now: datetime) -> "Ledger":
        reserved, spent = _since(self.reserved, now), _since(self.spent, now - self.window)
        return replace(self, reserved=reserved, spent=spent, has_erased=True)

    def taken(self, window: timedelta, now: datetime) -> Decimal:
        reserved = (slot for slot in self.reserved.values() if slot.latest > now)
        spent = (slot for slot in self.spent.values() if slot.latest > now - window)
        return total(slot.amount for slot in (*reserved, *spent))

    def moved(
        self, charge: Charge, old: Share | None, new: Share | None, now: datetime
    ) -> "Ledger":
        after = Ledger(dict(self.reserved), dict(self.spent))
        for share, amount in ((old, charge.amount.copy_negate()), (new, charge.amount)):
            if share and share.is_spent:
                _add(after.spent, share.time, charge.window / _SLOTS, amount)
            elif share:
                _add(after.reserved, share.time, _MINUTE, amount)
        # Only a new charge is sure to have the budget's present window.
        spent = _since(after.spent, _EVER if old else now - charge.window)
        window = self.window if old and self.window else charge.window
        return Ledger(_since(after.reserved, now), spent, window, self.has_erased)


_END = datetime(9000, 1, 1, tzinfo=UTC)
EXHAUSTED = Ledger(spent={int(_END.timestamp()): Slot(_END, Decimal("Infinity"))})


def total(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(_EXACT.add, amounts, Decimal(0))


def _add(slots: dict[int, Slot], time: datetime, width: timedelta, amount: Decimal) -> None:
    seconds = math.ceil(width.total_seconds())
    end = math.ceil(time.timestamp() / seconds) * seconds
    slot = slots.get(end, Slot(time, Decimal(0)))
    slots[end] = Slot(max(slot.latest, time), total([slot.amount, amount]))


def _since(slots: dict[int, Slot], time: datetime) -> dict[int, Slot]:
    return {end: slot for end, slot in slots.items() if end > time.timestamp() and slot.amount > 0}
