"""Checking every rule and budget against the tools, before any can decide anything."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from draftgate.core.conditions import ConditionError, Expression
from draftgate.core.drafts import ToolSpec
from draftgate.core.lint import Gives, lint, suggest
from draftgate.core.policy import CompiledBudget, CompiledRule
from draftgate.core.rules import Budget, Clause, Rule
from draftgate.core.schemas import MIXED_NUMBER, is_closed, resolve
from draftgate.errors import ConfigError

_NUMBERS = ("integer", "number", MIXED_NUMBER["type"])


class BrokenRule(ConfigError):
    def __init__(self, clause: Clause, cause: str) -> None:
        super().__init__(f'{clause.kind} "{clause.name}": {cause}')
        self.clause = clause


class Compiler:
    """Tools whose names begin with one of the `awaited` prefixes may be yet to come."""

    def __init__(self, tools: Sequence[ToolSpec], awaited: Collection[str]) -> None:
        self._tools, self._awaited = tools, awaited
        self._known = [tool.name for tool in tools]

    def rule(self, rule: Rule) -> CompiledRule:
        self._check(rule)
        if rule.when is None:
            return CompiledRule(rule, None)
        return CompiledRule(rule, self._expression(rule, "when", rule.when, "a boolean"))

    def budget(self, budget: Budget) -> CompiledBudget:
        self._check(budget)
        per = None if budget.per is None else self._expression(budget, "per", budget.per, None)
        return CompiledBudget(budget, self._expression(budget, "sum", budget.sum, "a number"), per)

    def _check(self, clause: Clause) -> None:
        for pattern in clause.tools:
            is_matched = pattern == "*" or any(fnmatchcase(name, pattern) for name in self._known)
            if not is_matched and not self._is_open_ended(pattern):
                fix = suggest(pattern, self._known)
                raise BrokenRule(clause, f"no tool matches {pattern!r}. {fix}")
        for name in (*clause.may_lower, *clause.may_edit):
            self._check_parameter(clause, name)

    def _check_parameter(self, clause: Clause, name: str) -> None:
        schemas = [tool.params_schema for tool in self._named_by(clause)]
        known = {field for schema in schemas for field in schema.get("properties", ())}
        if name not in known and self._are_all_known(clause) and all(map(is_closed, schemas)):
            raise BrokenRule(
                clause, f"its tools have no parameter {name!r}. {suggest(name, known)}"
            )
        for schema in schemas if name in clause.may_lower else ():
            field = schema.get("properties", {}).get(name)
            if field is not None and resolve(field, schema).get("type") not in _NUMBERS:
                raise BrokenRule(clause, f"{name} is not a number, so it cannot be in may_lower.")

    def _expression(self, clause: Clause, key: str, source: str, gives: Gives) -> Expression:
        try:
            expression = Expression(source)
            lint(source, self._named_by(clause), self._are_all_known(clause), gives)
        except ConditionError as error:
            raise BrokenRule(clause, f"in {key} = {source!r}: {error}") from None
        return expression

    def _named_by(self, clause: Clause) -> list[ToolSpec]:
        return [tool for tool in self._tools if clause.names(tool.name)]

    def _are_all_known(self, clause: Clause) -> bool:
        return not any(map(self._is_open_ended, clause.tools))

    def _is_open_ended(self, pattern: str) -> bool:
        stem = re.split(r"[*?\[]", pattern)[0]
        return pattern not in self._known and any(
            stem.startswith(prefix) or (stem != pattern and prefix.startswith(stem))
            for prefix in self._awaited
        )
