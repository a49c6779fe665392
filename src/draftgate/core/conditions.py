"""A rule's `when`: a CEL expression that yields a boolean, or fails."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from draftgate.canonical import encode, plain

_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
VARIABLES = {
    "params": _OBJECT,
    "facts": _OBJECT,
    "scope": cel.Type.List(cel.Type.STRING),
    "tool": cel.Type.STRING,
    "requester": _OBJECT,
    "agent": cel.Type.STRING,
    "tenant": cel.Type.STRING,
    "now": cel.Type.TIMESTAMP,
}


def environment(variables: Mapping[str, cel.Type]) -> cel.Env:
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()])


_ENVIRONMENT = environment(VARIABLES)


class ConditionError(Exception):
    """An expression is broken. The message holds none of the values that it was given."""


class Condition:
    def __init__(self, source: str) -> None:
        self.source = source
        try:
            # CEL's checker refuses `2.5 > 1`, which it evaluates correctly. `lint` checks types.
            self._program = _ENVIRONMENT.compile(source, disable_check=True)
        except RuntimeError as error:
            is_python = re.search(r"\b(and|or|not)\b", source)
            fix = ". CEL writes and, or, not as &&, ||, !" if is_python else ""
            raise ConditionError(compile_errors(error)[0] + fix) from None

    def holds(self, values: cel.Activation) -> bool:
        try:
            result = self._program.eval(values)
        except RuntimeError as error:
            raise ConditionError(self._without_values(str(error))) from None
        # The result object is truthy even for false and for errors.
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() == cel.Type.ERROR:
            raise ConditionError(self._without_values(str(result.value())))
        raise ConditionError(f"it gave a {result.type().name().lower()}, not true or false")

    def _without_values(self, message: str) -> str:
        """An agent reads this, and CEL quotes values in its messages, facts among them."""
        reason, _, subject = re.sub(r"^[A-Z_]+: ", "", message).partition(":")
        reason = re.split("['\"]", reason)[0].strip()
        subject = subject.strip().strip("'\"")
        harmless = reason.startswith("No matching overloads") or subject in self.source
        return f"{reason}: {subject}" if subject and harmless else reason


def bind(values: Mapping[str, Any]) -> cel.Activation:
    return _ENVIRONMENT.Activation(values)


def compile_errors(error: RuntimeError) -> list[str]:
    return re.findall(r"ERROR: <input>:-?\d+:-?\d+: (.*)", str(error)) or [str(error)]


def typed(value: Any) -> Any:
    """A validated Python value as a rule sees it."""
    if isinstance(value, Enum):
        return typed(value.value)
    if value is None or type(value) in (str, bool, float):
        return value
    if type(value) is int:
        # One integer that CEL cannot hold would make the whole of `params` an error.
        return value if -(2**63) <= value < 2**63 else _double(Decimal(value))
    if isinstance(value, Decimal):
        return _double(value)
    if isinstance(value, datetime):
        # CEL takes no timestamp inside a map. In UTC, at least equal times are equal text.
        return plain(value.astimezone(UTC), "time")
    if isinstance(value, Mapping):
        names = plain(dict.fromkeys(value), "key")
        return dict(zip(names, map(typed, value.values()), strict=True))
    if isinstance(value, set | frozenset):
        return [typed(item) for item in sorted(value, key=lambda item: encode(plain(item, "item")))]
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    return typed(plain(value, "value"))


def _double(exact: Decimal) -> float:
    """The double that compares with any threshold of up to 15 digits as `exact` does.

    100.00000000000000001 rounds to 100.0, which would slip past `amount > 100`. So a number that
    rounds onto a possible threshold moves one step back towards its true value.
    """
    nearest = float(exact)
    threshold = Decimal(f"{nearest:.15g}")
    if threshold == exact or float(threshold) != nearest:
        return nearest
    return math.nextafter(nearest, math.inf if exact > threshold else -math.inf)
