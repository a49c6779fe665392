"""Whether one value can pass several comparisons with constants at once."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

from draftgate.canonical import JsonObject
from draftgate.core.schemas import resolve
from draftgate.vetting.syntax import Path

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_EXACT_BELOW = 10**15  # beyond it, CEL and Python may round differently
_OTHER = object()  # equal to no constant


class Test(NamedTuple):
    """That a comparison gives this answer, rather than the other or an error."""

    operator: str
    constant: Any
    answer: bool

    def passes(self, value: Any) -> bool:
        if self.operator in ORDERINGS:
            return _is_number(value) and (
                ORDERINGS[self.operator](value, self.constant) is self.answer
            )
        is_same_kind = isinstance(value, bool) is isinstance(self.constant, bool)
        return (is_same_kind and value == self.constant) is self.answer


class Domain(NamedTuple):
    """What a value is known to be. By default, anything at all."""

    choices: Sequence[Any] | None = None
    is_whole: bool = False
    bounds: tuple[Test, ...] = ()
    may_be_nan: bool = False

    def admits(self, tests: Sequence[Test]) -> bool:
        values = self._samples(tests) if self.choices is None else self.choices
        return any(all(test.passes(value) for test in tests) for value in values)

    def _samples(self, tests: Sequence[Test]) -> Iterator[Any]:
        """One of each kind of value that the tests can tell apart."""
        constants = [test.constant for test in (*tests, *self.bounds)]
        yield _OTHER
        yield from (one for one in constants if not _is_number(one))
        if self.may_be_nan:
            yield math.nan
        for number in self._around(Fraction(one) for one in constants if _is_number(one)):
            if all(bound.passes(number) for bound in self.bounds):
                yield number

    def _around(self, numbers: Iterable[Fraction]) -> list[Fraction | int]:
        marks = sorted(set(numbers))
        if self.is_whole:
            return [math.floor(mark) + step for mark in marks for step in (-1, 0, 1)]
        outer = [marks[0] - 1, marks[-1] + 1] if marks else []
        return [*marks, *outer, *((low + high) / 2 for low, high in pairwise(marks))]


def is_exact(constant: Any) -> bool:
    return _is_number(constant) and abs(constant) < _EXACT_BELOW


def of_parameter(path: Path, root: JsonObject) -> Domain:
    stated: Any = root
    for name in path:
        stated = resolve(stated, root).get("properties", {}).get(name)
    schema = resolve(stated, root)
    choices = schema.get("enum", [schema["const"]] if "const" in schema else None)
    if choices is None and schema.get("type") == "boolean":
        choices = [True, False]
    if choices and all(isinstance(one, str | bool | None) or is_exact(one) for one in choices):
        # `resolve` sees through "or null".
        return Domain(choices if _has_one_type(stated, root) else [*choices, None])
    bounds = tuple(
        Test(sign, schema[key], True) for key, sign in _BOUNDS.items() if is_exact(schema.get(key))
    )
    return Domain(is_whole=schema.get("type") == "integer", bounds=bounds)


def _has_one_type(stated: JsonObject, root: JsonObject) -> bool:
    if reference := stated.get("$ref"):
        stated = root.get("$defs", {}).get(reference.removeprefix("#/$defs/"), {})
    return isinstance(stated.get("type"), str)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Fraction) and not isinstance(value, bool)
