"""A rule's `when`: a CEL expression that yields a boolean, or fails."""

import re
from collections.abc import Mapping
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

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
