"""Which of a tool's rules can decide a call, and what they let through."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from draftgate.core.people import REQUESTER
from draftgate.core.policy import DEFAULT_RULE, Policy
from draftgate.core.quorum import unmet
from draftgate.core.rules import Rule
from draftgate.tools.catalog import Served
from draftgate.vetting.findings import Finding, Level
from draftgate.vetting.proofs import Claim, Prover
from draftgate.vetting.wording import quoted

T = TypeVar("T")


def rules_of(policy: Policy, *decisions: str) -> list[Rule]:
    return [rule for rule, _ in policy.rules if not decisions or rule.decision in decisions]


def none_of(rules: Sequence[Rule]) -> list[Claim]:
    """That none matches. One that errors denies the call, and so overrules as well."""
    return [(rule.when, False) for rule in rules]


def stricter_than(rule: Rule, policy: Policy) -> list[Rule]:
    if rule.decision == "allow":
        return rules_of(policy, "deny", "review")
    return rules_of(policy, "deny") if rule.decision == "review" else []


def deciding(rule: Rule, policy: Policy) -> list[Claim]:
    return [(rule.when, True), *none_of(stricter_than(rule, policy))]


def idle(rule: Rule, tools: Sequence[Served]) -> list[Finding]:
    """Why the rule can never apply, unless it may to one of these tools."""
    found = [_idle_for(rule, served) for served in tools if rule.names(served.tool.spec.name)]
    return [one for one in found if one] if all(found) else []


def _idle_for(rule: Rule, served: Served) -> Finding | None:
    policy, prover = served.policy, Prover(served.tool.spec, served.tenants)
    names, tools = (rule.name,), (policy.tool.name,)
    if not prover.may_hold((rule.when, True)):
        cause = f"Its condition, {rule.when}, is true of no call that can be made."
        remedy = "Correct the condition, or remove the rule."
        return Finding("error", "never_true", names, cause, remedy, tools)

    def is_shadowed_by(others: Sequence[Rule]) -> bool:
        return not prover.may_hold((rule.when, True), *none_of(others))

    # An allow rule's times hold for a call that is reviewed, too.
    has_times = rule.decision == "allow" and (rule.delay or rule.use_within)
    stricter = rules_of(policy, "deny") if has_times else stricter_than(rule, policy)
    if not is_shadowed_by(stricter):
        return None
    winners = quoted((one.name for one in fewest(stricter, is_shadowed_by)), "or")
    cause = f"Whenever it matches, the stricter {winners} wins."
    remedy = f"Remove it, or narrow {winners}. The order of rules does not matter."
    return Finding("error", "shadowed", names, cause, remedy, tools)


def fewest(causes: Sequence[T], are_enough: Callable[[Sequence[T]], bool]) -> tuple[T, ...]:
    """Without those that the others are enough without, so that a finding blames no bystander."""
    for cause in causes[::-1]:
        if are_enough(others := [one for one in causes if one is not cause]):
            causes = others
    return tuple(causes)


def unguarded(served: Served) -> Iterator[Finding]:
    """Where a high-risk write needs nobody but whoever asked for it."""
    policy, prover = served.policy, Prover(served.tool.spec, served.tenants)
    if policy.tool.risk != "high" or policy.tool.effect == "read" or policy.is_by_hand:
        return
    for rule in rules_of(policy, "allow"):
        if prover.may_hold(*deciding(rule, policy)):
            yield _allowed(rule, policy, prover)

    reviews = rules_of(policy, "review")
    alone = [rule for rule in reviews if not unmet([policy.requirement(rule)], {"": ()}, "")]
    stricter = none_of([rule for rule in rules_of(policy, "deny", "review") if rule not in alone])
    names = [rule.name for rule in alone if prover.may_hold((rule.when, True), *stricter)]
    if REQUESTER in policy.default_approvers and prover.may_hold(*none_of(rules_of(policy))):
        names.append(DEFAULT_RULE)
    for name in names:
        yield Finding(
            "warning",
            "high_risk_self_approved",
            (name,),
            "It lets the requester confirm a high-risk write, with no second person.",
            f'Replace "{REQUESTER}" in its approvers with a role, or lower the tool\'s risk.',
            (policy.tool.name,),
        )


def _allowed(rule: Rule, policy: Policy, prover: Prover) -> Finding:
    level: Level = "warning"
    remedy = 'Add a budget, set decision = "review", or lower the tool\'s risk.'
    limits = (rule.when, False), *((one.when, True) for one in stricter_than(rule, policy))
    if not any(map(prover.may_hold, limits)):
        which = "whatever its values"
    else:
        which = f"when {rule.when}" if rule.when else "unless a stricter rule matches"
    if policy.budgets:
        level, remedy = "note", "Make sure that the budget is an amount that you can lose."
        cap = f"up to budget {quoted(one.budget.name for one in policy.budgets)}"
    else:
        cap = "and no budget caps the total"
    cause = f"It lets a high-risk write run with nobody asked, {which}, {cap}."
    return Finding(level, "high_risk_allowed", (rule.name,), cause, remedy, (policy.tool.name,))
