"""Numbers as rules see them. CEL has only 64-bit integers and doubles, and money has neither."""

import math
from datetime import datetime
from decimal import Decimal
from typing import Any

from draftgate.canonical import by_meaning

_EXACT_IN_A_DOUBLE = 2**53


class ForRules:
    """A spelling for `plain`, under which comparisons come out as for the exact values.

    Use one for all the values that a rule can compare.
    """

    def __init__(self) -> None:
        self._taken: dict[float, Decimal] = {}

    def __call__(self, value: Any, written: Any) -> Any:
        if isinstance(value, float):  # a double even when whole, so that it divides as one
            return value
        if isinstance(value, datetime):  # CEL takes no timestamp inside a map
            return by_meaning(value, written)
        is_whole = isinstance(value, int) or (
            abs(value) >= _EXACT_IN_A_DOUBLE and value == int(value)
        )
        if is_whole and -(2**63) <= value < 2**64:
            return int(value)
        double = _off_thresholds(exact := Decimal(value))
        # Two long account numbers can share a double. As text the second is unequal to the first,
        # and ordering it is an error, which denies. No literal can name a number that long.
        if is_whole and self._taken.setdefault(double, exact) != exact:
            return str(int(value))
        return double


def _off_thresholds(exact: Decimal) -> float:
    """The double that compares with any threshold of up to 15 digits as `exact` does.

    100.00000000000000001 rounds to 100.0, which would slip past `amount > 100`. So a number that
    rounds onto a possible threshold moves one step back towards its true value.
    """
    nearest = float(exact)
    threshold = Decimal(f"{nearest:.15g}")
    if threshold == exact or float(threshold) != nearest or math.isinf(nearest):
        return nearest
    return math.nextafter(nearest, math.inf if exact > threshold else -math.inf)
