"""What each rule and budget made of one call, and the values that it read."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from draftgate.canonical import JsonObject
from draftgate.contract.spelling import spell_duration
from draftgate.core.conditions import ConditionError, Expression, Values
from draftgate.core.masking import Masks
from draftgate.core.policy import CompiledBudget, CompiledRule
from draftgate.states import MASK
from draftgate.vetting.syntax import Path, parse, paths_in


class Workings(NamedTuple):
    values: Values
    masks: Masks
    taken: Mapping[str, Decimal]
    """By others, of each budget that was consulted."""
    deciding: Sequence[str]

    def of_rule(self, compiled: CompiledRule) -> JsonObject:
        rule, when = compiled
        found: JsonObject = {"name": rule.name, "decision": rule.decision, "when": rule.when}
        try:
            found |= {"matched": when is None or when.holds(self.values), "error": None}
        except ConditionError as error:
            found |= {"matched": None, "error": str(error)}
        return found | {"decided": rule.name in self.deciding} | self._read_by(when)

    def of_budget(self, compiled: CompiledBudget) -> JsonObject:
        budget = compiled.budget
        found: JsonObject = budget.model_dump(include={"name", "sum", "per", "max", "exceeded"})
        taken = self.taken.get(budget.name)
        found |= {"window": spell_duration(budget.window), "taken": taken}
        try:
            charge = compiled.charge(self.values)
        except ConditionError as error:
            found |= {"amount": None, "is_over": None, "error": str(error)}
        else:
            is_over = None if taken is None else charge.exceeds(taken)
            found |= {"amount": charge.amount, "is_over": is_over, "error": None}
        if MASK in str(self._read_by(compiled.sum)):  # a sum would give its parts away
            found |= {key: MASK for key in ("amount", "taken") if found[key] is not None}
        read = self._read_by(compiled.sum, compiled.per)
        return found | {"decided": budget.name in self.deciding} | read

    def _read_by(self, *expressions: Expression | None) -> JsonObject:
        trees = (parse(expression.source) for expression in expressions if expression)
        paths = {".".join(path): path for tree in trees for path in paths_in(tree)}
        found = {}
        for name, path in paths.items():
            with suppress(ConditionError):
                found[name] = self._value_at(path)
        return {"values": found, "absent": [name for name in paths if name not in found]}

    def _value_at(self, path: Path) -> Any:
        root, *fields = path
        value = Expression(root + "".join(f"['{field}']" for field in fields)).key(self.values)
        is_sensitive = any(self.masks.member(field, True) == MASK for field in fields)
        return MASK if is_sensitive else self.masks.value(value)
