"""Rules, and what they decide about one draft.

The strictest matching rule wins: deny, then review, then allow. Every matching review rule must
be met. A rule that cannot be evaluated denies.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from draftgate.canonical import JsonObject, digest, encode
from draftgate.core.conditions import Condition, ConditionError, bind
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.durations import Duration
from draftgate.core.lint import lint, suggest
from draftgate.core.people import REQUESTER, Principal, check_role
from draftgate.core.quorum import Requirement
from draftgate.errors import ConfigError
from draftgate.states import Decision

DEFAULT_RULE = "default"
REPEAT_RULE = "likely duplicate"
EXPIRY = {"high": timedelta(minutes=30), "medium": timedelta(hours=2), "low": timedelta(hours=24)}

Roles = Annotated[list[Annotated[str, AfterValidator(check_role)]], Field(min_length=1)]


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    name: str = Field(min_length=1)
    tools: list[str] = Field(min_length=1)
    when: str | None = None
    decision: Decision
    approvers: Roles | None = None
    quorum: int = Field(default=1, ge=1)
    distinct: bool = False
    expires_in: Duration | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        keys = self.model_fields_set & {"approvers", "quorum", "distinct"}
        if keys and self.decision != "review":
            raise ValueError(f'{min(keys)} has no effect. Remove it, or set decision = "review"')
        if self.approvers == [REQUESTER] and self.quorum > 1:
            raise ValueError("the requester alone can never be a quorum above 1. Add a role")
        return self

    def names(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)


@dataclass(frozen=True, slots=True)
class Verdict:
    decision: Decision
    rules: tuple[str, ...]
    """The rules that decided."""
    lifetime: timedelta
    required: tuple[Requirement, ...] = ()
    error: str | None = None
    """Why it is denied."""


class Subject(NamedTuple):
    """The part of a draft that rules see."""

    typed_params: JsonObject
    typed_facts: JsonObject
    scope: list[str]


class Policy:
    """The rules that name one tool."""

    def __init__(
        self,
        tool: ToolSpec,
        rules: Sequence[tuple[Rule, Condition | None]],
        default_approvers: Sequence[str],
    ) -> None:
        self.tool = tool
        self._rules = rules
        self._default_approvers = tuple(default_approvers)
        self.has_conditions = any(condition for _, condition in rules)
        self.may_review = any(rule.decision == "review" for rule, _ in rules)
        self.version = self._version()

    def judge(
        self,
        draft: Drafted | Subject,
        tenant: str,
        requester: Principal,
        agent: str | None,
        now: datetime,
    ) -> Verdict:
        values = self.has_conditions and bind(
            {
                "params": draft.typed_params,
                "facts": draft.typed_facts,
                "scope": draft.scope,
                "tool": self.tool.name,
                "requester": {"name": requester.name, "roles": list(requester.roles)},
                "agent": agent or "",
                "tenant": tenant,
                "now": now,
            }
        )
        matched: list[Rule] = []
        for rule, condition in self._rules:
            try:
                if condition and values and not condition.holds(values):
                    continue
            except ConditionError as error:
                return self._deny(rule, f'Rule "{rule.name}" could not be evaluated ({error}).')
            if rule.decision == "deny":
                return self._deny(rule, f'Denied by rule "{rule.name}".')
            matched.append(rule)

        if reviews := [rule for rule in matched if rule.decision == "review"]:
            return self._verdict("review", reviews, tuple(map(self._requirement, reviews)))
        if matched:
            return self._verdict("allow", matched)
        if self.tool.effect == "read":
            return Verdict("allow", (DEFAULT_RULE,), EXPIRY[self.tool.risk])
        required = (Requirement(DEFAULT_RULE, self._default_approvers),)
        return Verdict("review", (DEFAULT_RULE,), EXPIRY[self.tool.risk], required)

    def about(self, tool: ToolSpec) -> "Policy":
        """The same rules, for another form of the tool."""
        return Policy(tool, self._rules, self._default_approvers)

    def for_a_repeat(self, verdict: Verdict) -> Verdict:
        """A write that may already have happened goes to a person, whatever allowed it."""
        if verdict.decision != "allow":
            return verdict
        required = (Requirement(REPEAT_RULE, self._default_approvers),)
        return Verdict("review", (REPEAT_RULE,), EXPIRY[self.tool.risk], required)

    def is_blind(self, verdict: Verdict) -> bool:
        """Whether the call is allowed whatever it says, and nobody will look at it."""
        has_steps = self.tool.has_draft_step or self.tool.has_verify_step
        return verdict.decision == "allow" and not self.has_conditions and not has_steps

    def _deny(self, rule: Rule, error: str) -> Verdict:
        return Verdict("deny", (rule.name,), EXPIRY[self.tool.risk], error=error)

    def _verdict(
        self, decision: Decision, rules: list[Rule], required: tuple[Requirement, ...] = ()
    ) -> Verdict:
        lifetimes = [rule.expires_in for rule in rules if rule.expires_in]
        lifetime = min(lifetimes, default=EXPIRY[self.tool.risk])
        return Verdict(decision, tuple(rule.name for rule in rules), lifetime, required)

    def _requirement(self, rule: Rule) -> Requirement:
        roles = tuple(rule.approvers or self._default_approvers)
        return Requirement(rule.name, roles, rule.quorum, rule.distinct)

    def _version(self) -> str:
        """A digest of what decides, so that renaming or reordering rules voids no approval."""
        deciding = [
            encode(
                [
                    rule.when,
                    rule.decision,
                    sorted(self._requirement(rule).roles) if rule.decision == "review" else None,
                    rule.quorum,
                    rule.distinct,
                    rule.expires_in.total_seconds() if rule.expires_in else None,
                ]
            )
            for rule, _ in self._rules
        ]
        if self.tool.effect != "read" and all(condition for _, condition in self._rules):
            deciding.append(encode(sorted(self._default_approvers)))
        return digest(b"\n".join(sorted(deciding)))


class BrokenRule(ConfigError):
    def __init__(self, rule: Rule, cause: str) -> None:
        super().__init__(f'rule "{rule.name}": {cause}')
        self.rule = rule


def compile_policies(
    rules: Sequence[Rule],
    default_approvers: Sequence[str],
    tools: Sequence[ToolSpec],
    awaited: Collection[str] = (),
) -> dict[str, Policy]:
    """Check every rule against the tools, and give each tool its own.

    Tools whose names begin with one of the `awaited` prefixes may be yet to come.
    """
    compiled = [(rule, _compile(rule, tools, awaited)) for rule in rules]
    return {
        tool.name: Policy(
            tool, [pair for pair in compiled if pair[0].names(tool.name)], default_approvers
        )
        for tool in tools
    }


def _compile(rule: Rule, tools: Sequence[ToolSpec], awaited: Collection[str]) -> Condition | None:
    known = [tool.name for tool in tools]
    open_ended = {
        pattern for pattern in rule.tools if pattern not in known and _may_match(pattern, awaited)
    }
    for pattern in rule.tools:
        is_matched = pattern == "*" or any(fnmatchcase(name, pattern) for name in known)
        if not is_matched and pattern not in open_ended:
            raise BrokenRule(rule, f"no tool matches {pattern!r}. {suggest(pattern, known)}")
    if rule.when is None:
        return None
    try:
        condition = Condition(rule.when)
        lint(rule.when, [tool for tool in tools if rule.names(tool.name)], not open_ended)
    except ConditionError as error:
        raise BrokenRule(rule, f"in when = {rule.when!r}: {error}") from None
    return condition


def _may_match(pattern: str, prefixes: Collection[str]) -> bool:
    stem = re.split(r"[*?\[]", pattern)[0]
    return any(
        stem.startswith(prefix) or (stem != pattern and prefix.startswith(stem))
        for prefix in prefixes
    )
