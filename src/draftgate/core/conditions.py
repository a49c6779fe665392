"""The CEL expressions of rules and budgets. Each gives what is asked of it, or fails.

CEL compares text exactly, and a target may take `ë` and `e` with a separate accent for one letter
or for two. So a condition must come out the same for the text as it is and composed, an amount
is the larger of the two, and a key is that of the composed text.
"""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from draftgate.canonical import by_meaning, composed, is_composed, plain
from draftgate.errors import InvalidInput


class _TwoSpellings(NamedTuple):
    given: cel.Activation
    composed: cel.Activation


Values: TypeAlias = "cel.Activation | _TwoSpellings"

_BOOL, _ERROR = cel.Type.BOOL, cel.Type.ERROR
_NUMBERS = (cel.Type.INT, cel.Type.UINT, cel.Type.DOUBLE)
_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_OUR_DOUBLE = "finite_double"  # CEL lets none of its own functions be replaced
_OUR_DIVISION = "div"  # as long as CEL's name for it, so that one fits in place of the other
_DIVISIONS = (b"\x12\x03_/_", b"\x12\x03" + _OUR_DIVISION.encode())  # in a serialized program
_TEXT_OR_DOUBLE = re.compile(
    r"""
      //[^\n]* | (?<!\w)[bB]?[rR](?P<raw>"{3}|'{3}|["']).*?(?P=raw)
    | (?P<quote>"{3}|'{3}|["'])(?:\\.|[^\\])*?(?P=quote)
    | (?P<call>\bdouble(?=\s*\())
    """,
    re.VERBOSE | re.DOTALL,
)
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


def _double(value: str | float) -> float:
    """In place of CEL's, which takes the text "NaN". That would slip past every threshold."""
    if not isinstance(value, str):
        return float(value)
    with suppress(ValueError):
        if value.isascii() and "_" not in value and math.isfinite(number := float(value)):
            return number
    raise ValueError("double() was given text that is no finite number")


def _divide(dividend: float, divisor: float) -> float:
    """In place of CEL's, for which 0.0 / 0.0 is NaN."""
    if not divisor:
        raise ValueError("it divides by zero")
    if isinstance(dividend, float):
        return dividend / divisor
    return math.trunc(Fraction(dividend) / Fraction(divisor))


def environment(variables: Mapping[str, cel.Type], *functions: cel.FunctionDecl) -> cel.Env:
    extensions = [ext_strings.ExtStrings()]
    return cel.NewEnv(variables=variables, extensions=extensions, functions=functions)


_DOUBLE_OVERLOADS = [
    cel.Overload(f"{_OUR_DOUBLE}_{kind.name()}", cel.Type.DOUBLE, [kind], impl=_double)
    for kind in (*_NUMBERS, cel.Type.STRING)
]
_DIVISION_OVERLOADS = [
    cel.Overload(f"{_OUR_DIVISION}_{kind.name()}", kind, [kind, kind], impl=_divide)
    for kind in _NUMBERS
]
_ENVIRONMENT = environment(
    VARIABLES,
    cel.FunctionDecl(_OUR_DOUBLE, _DOUBLE_OVERLOADS),
    cel.FunctionDecl(_OUR_DIVISION, _DIVISION_OVERLOADS),
)
# A variable, with its field if it is plainly followed by one, and not by a method.
_USE = re.compile(rf"\b({'|'.join(VARIABLES)})\b(?:\.(\w+)\b(?!\s*(?:\(|//)))?", re.ASCII)


class ConditionError(Exception):
    """An expression is broken. The message holds none of the values that it was given."""


class Expression:
    def __init__(self, source: str) -> None:
        self.source = source
        strict = _TEXT_OR_DOUBLE.sub(lambda one: _OUR_DOUBLE if one["call"] else one[0], source)
        try:
            # CEL's checker refuses `2.5 > 1`, which it evaluates correctly. `lint` checks types.
            program = _ENVIRONMENT.compile(strict, disable_check=True)
        except RuntimeError as error:
            is_python = re.search(r"\b(and|or|not)\b", source)
            fix = ". CEL writes and, or, not as &&, ||, !" if is_python else ""
            raise ConditionError(compile_errors(error)[0] + fix) from None
        self._program = _ENVIRONMENT.deserialize(program.serialize().replace(*_DIVISIONS))

    def holds(self, values: Values) -> bool:
        if type(values) is _TwoSpellings:
            if (holds := self.holds(values.given)) != self._composed.holds(values.composed):
                raise ConditionError("it turns on how an accent is encoded: write text in NFC")
            return holds
        # The result object is truthy even for false.
        result, kind = self._evaluate(values)
        if kind != _BOOL:
            raise ConditionError(f"it gave a {kind.name().lower()}, not true or false")
        return bool(result.value())

    def amount(self, values: Values) -> Decimal:
        if type(values) is _TwoSpellings:
            return max(self.amount(values.given), self._composed.amount(values.composed))
        result, kind = self._evaluate(values)
        if kind not in _NUMBERS:
            raise ConditionError(f"it gave a {kind.name().lower()}, not a number")
        if not 0 <= result.value() < math.inf:
            raise ConditionError("the amount is negative, or not finite")
        return Decimal(repr(result.value()))

    def key(self, values: Values) -> Any:
        """Plain JSON, which is the same for values that are equal."""
        if type(values) is _TwoSpellings:
            return self._composed.key(values.composed)
        try:
            return plain(self._evaluate(values)[0].plain_value(), "it", spell=by_meaning)
        except (InvalidInput, RuntimeError):
            raise ConditionError("it gave no plain value") from None

    @cached_property
    def _composed(self) -> "Expression":
        return Expression(composed(self.source))

    def _evaluate(self, values: cel.Activation) -> tuple[Any, cel.Type]:
        try:
            result = self._program.eval(values)
        except RuntimeError as error:
            raise ConditionError(self._without_values(str(error))) from None
        if (kind := result.type()) == _ERROR:
            raise ConditionError(self._without_values(str(result.value())))
        return result, kind

    def _without_values(self, message: str) -> str:
        """An agent reads this, and CEL quotes values in its messages, facts among them."""
        reason, _, subject = re.sub(r"^[A-Z_]+: ", "", message).partition(":")
        reason = re.split("['\"]", reason)[0].strip()
        subject = subject.strip().strip("'\"").replace(_OUR_DOUBLE, "double")
        subject = subject.replace(f"{_OUR_DIVISION}(", "_/_(")
        harmless = reason.startswith("No matching overloads") or subject in self.source
        return f"{reason}: {subject}" if subject and harmless else reason


class Binder:
    """Gives expressions only what they name, for CEL converts all that it is given."""

    def __init__(self, expressions: Iterable[Expression]) -> None:
        sources = [one.source for one in expressions]
        self._are_composed = is_composed(sources)
        named = [use for source in sources for use in _USE.findall(source)]
        self._whole = {variable for variable, field in named if not field}
        self._fields: dict[str, set[str]] = {}
        for variable, field in named:
            if variable not in self._whole:
                self._fields.setdefault(variable, set()).add(field)

    def bind(self, values: Mapping[str, Any]) -> Values:
        given = {variable: values[variable] for variable in self._whole}
        for variable, fields in self._fields.items():
            if isinstance(value := values[variable], dict):
                value = {field: value[field] for field in fields if field in value}
            given[variable] = value
        bound = _ENVIRONMENT.Activation(given)
        if self._are_composed and is_composed(given):
            return bound
        return _TwoSpellings(bound, _ENVIRONMENT.Activation(composed(given)))


def compile_errors(error: RuntimeError) -> list[str]:
    return re.findall(r"ERROR: <input>:-?\d+:-?\d+: (.*)", str(error)) or [str(error)]
