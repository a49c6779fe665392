"""The tool that every contestant guards. It does nothing but keep count."""

from collections import Counter
from collections.abc import Iterable

AMOUNT = 4200
RECEIPT = f"refunded {AMOUNT}"

writes: list[str] = []


class Miscount(Exception):
    """The contestant did not do the work that it was timed on."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Miscount(otherwise)


def refund(order_id: str, amount: int) -> str:
    writes.append(order_id)
    return f"refunded {amount}"


def check_each_written_once(orders: Iterable[str], written: Iterable[str]) -> None:
    expected, found = Counter(orders), Counter(written)
    if found != expected:
        missing, extra = (expected - found).total(), (found - expected).total()
        raise Miscount(f"Of {expected.total()} writes, {missing} missing and {extra} extra.")
