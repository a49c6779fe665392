"""Who may request a tool's actions, and who or what may authorize them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from draftgate.canonical import JsonObject
from draftgate.config import Config
from draftgate.contract.spelling import spell_duration
from draftgate.core import access
from draftgate.core.commands import Undo
from draftgate.core.drafts import Subject
from draftgate.core.people import DEFAULT_TENANT, Principal
from draftgate.core.policy import EXPIRY, Policy
from draftgate.core.rules import Budget, Rule
from draftgate.states import Mode
from draftgate.tools.catalog import Served


@dataclass(frozen=True, slots=True, kw_only=True)
class Authority:
    mode: Mode
    tenants: list[str]
    who_may_request: str
    rules: list[JsonObject]
    """In the config's own keys, with each default that matters filled in."""
    otherwise: JsonObject | None
    """What stands in when no rule matches. None if one always does."""
    budgets: list[JsonObject]
    allowed_unasked_by: list[str]
    """The rules under which it can run though nobody was asked."""
    expires_in: str
    """Unless a rule says otherwise."""
    limits: JsonObject


def authority_over(served: Served, config: Config) -> Authority:
    policy = served.policy
    rules = [rule for rule, _ in policy.rules]
    otherwise = None if any(rule.when is None for rule in rules) else _default_rule(policy)
    return Authority(
        mode=policy.mode,
        tenants=sorted(served.tenants),
        who_may_request=_who_may_request(served),
        rules=[_stated(rule, policy) for rule in rules],
        otherwise=_stated(otherwise, policy) if otherwise else None,
        budgets=[_stated(compiled.budget, policy) for compiled in policy.budgets],
        allowed_unasked_by=_allowing(rules, otherwise, policy),
        expires_in=spell_duration(EXPIRY[policy.tool.risk]),
        limits=_limits(policy, config),
    )


def has_grants(policy: Policy) -> bool:
    is_special = policy.tool.undoes or policy.is_by_hand or policy.mode == "disabled"
    return not is_special and any(rule.grants for rule, _ in policy.rules)


def has_glass(policy: Policy) -> bool:
    clauses = (*(one.rule for one in policy.rules), *(one.budget for one in policy.budgets))
    return any(clause.break_glass for clause in clauses)


def _who_may_request(served: Served) -> str:
    if served.policy.mode == "disabled":
        return "Nobody: it is switched off."
    if not served.tenants:
        return "Nobody: it serves no tenant."
    if served.tool.spec.undoes:
        return f"For an action that has run, {access.WHO_MAY[Undo][0]}. Never an agent."
    return "Any active person or agent of its tenants, unless their token names only other tools."


def _default_rule(policy: Policy) -> Rule:
    """Found by asking a policy that has no rules."""
    bare = Policy(policy.tool, [], [], policy.default_approvers, policy.mode)
    anyone = Principal("anyone", "person")
    verdict = bare.judge(Subject({}, {}, []), DEFAULT_TENANT, anyone, None, datetime.now(UTC))
    return Rule(name=verdict.rules[0], tools=[policy.tool.name], decision=verdict.decision)


def _allowing(rules: list[Rule], otherwise: Rule | None, policy: Policy) -> list[str]:
    is_overruled = any(rule.when is None and rule.decision != "allow" for rule in rules)
    if is_overruled or policy.is_by_hand or policy.mode == "disabled":
        return []
    return [rule.name for rule in (*rules, otherwise) if rule and rule.decision == "allow"]


def _stated(clause: Rule | Budget, policy: Policy) -> JsonObject:
    always = {"name", "when", "decision", "sum", "per", "max", "window", "exceeded"}
    keys = clause.model_dump(include=always)
    keys |= clause.model_dump(exclude={"tools"}, exclude_defaults=True)
    if "review" in (keys.get("decision"), keys.get("exceeded")):
        keys |= {"approvers": list(policy.requirement(clause).roles), "quorum": clause.quorum}
        if isinstance(clause, Budget) and not clause.review_keys:
            keys["unless_reviewed"] = True
    return {
        key: spell_duration(value) if isinstance(value, timedelta) else value
        for key, value in keys.items()
    }


def _limits(policy: Policy, config: Config) -> JsonObject:
    limits: JsonObject = {"requests_per_hour": config.limits.requests_per_hour}
    if has_grants(policy):
        limits["grant_uses"] = config.limits.grant_uses
        limits["grant_lasts"] = spell_duration(config.limits.grant_lasts)
    if has_glass(policy):
        limits["review_within"] = spell_duration(config.defaults.review_within)
    return limits
