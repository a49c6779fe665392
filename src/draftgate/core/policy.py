"""What a tool's rules and budgets decide about one draft.

The strictest matching rule wins: deny, then review, then allow. Every matching review rule must
be met. A rule or a budget that cannot be evaluated denies.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from draftgate.canonical import composed, digest, encode
from draftgate.core.budgets import Charge
from draftgate.core.conditions import Binder, ConditionError, Expression, Values
from draftgate.core.drafts import Drafted, Subject, ToolSpec
from draftgate.core.mentions import misspelling
from draftgate.core.people import REQUESTER, Principal
from draftgate.core.quorum import Requirement
from draftgate.core.rules import Budget, Clause, Rule
from draftgate.states import Decision, Mode

DEFAULT_RULE = "default"
REPEAT_RULE = "likely duplicate"
BY_HAND_RULE = "done by hand"
EXPIRY = {"high": timedelta(minutes=30), "medium": timedelta(hours=2), "low": timedelta(hours=24)}


class CompiledRule(NamedTuple):
    rule: Rule
    when: Expression | None


class CompiledBudget(NamedTuple):
    budget: Budget
    sum: Expression
    per: Expression | None

    def charge(self, values: Values) -> Charge:
        budget, amount = self.budget, self.sum.amount(values)
        account = digest(encode([budget.name, self.per and composed(self.per.key(values))]))
        return Charge(budget.name, account, amount, Decimal(repr(budget.max)), budget.window)


@dataclass(frozen=True, slots=True)
class Verdict:
    decision: Decision
    rules: tuple[str, ...]
    """The rules and budgets that decided."""
    lifetime: timedelta
    required: tuple[Requirement, ...] = ()
    error: str | None = None
    """Why it is denied."""
    delay: timedelta | None = None
    use_within: timedelta | None = None
    charges: tuple[Charge, ...] = ()
    over_budget: tuple[str, ...] = ()

    def asking(self, *required: Requirement) -> "Verdict":
        """The same verdict, once these people are asked as well."""
        rules = self.rules if self.decision == "review" else ()
        return replace(
            self,
            decision="review",
            rules=(*rules, *(need.rule for need in required)),
            required=(*self.required, *required),
        )


class Policy:
    """The rules and budgets that name one tool."""

    def __init__(
        self,
        tool: ToolSpec,
        rules: Sequence[CompiledRule],
        budgets: Sequence[CompiledBudget],
        default_approvers: Sequence[str],
        mode: Mode,
    ) -> None:
        self.tool, self.rules, self.budgets, self.mode = tool, rules, budgets, mode
        self.default_approvers = tuple(default_approvers)
        self.is_by_hand = mode == "preview_only" and tool.effect != "read"
        self.has_conditions = bool(budgets) or any(when for _, when in rules)
        self.may_hold_back = bool(budgets) or any(
            rule.decision == "review" or rule.delay for rule, _ in rules
        )
        amounts = (one for budget in budgets for one in (budget.sum, budget.per))
        self._binder = Binder(filter(None, (*(when for _, when in rules), *amounts)))
        self.text = self._text()
        self.version = digest(self.text.encode())
        self._weighed = lru_cache(256)(self._weigh)
        self._misspelt = lru_cache(4096)(self._find_misspelt)
        self._other_form: Policy | None = None

    def values(
        self,
        draft: Drafted | Subject,
        tenant: str,
        requester: Principal,
        agent: str | None,
        now: datetime,
    ) -> Values:
        """What expressions see."""
        return self._binder.bind(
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

    def judge(
        self,
        draft: Drafted | Subject,
        tenant: str,
        requester: Principal,
        agent: str | None,
        now: datetime,
    ) -> Verdict:
        """What the rules decide, and what it would take from each budget. See `within_budgets`."""
        if denial := self._misspelt(requester.name, agent or ""):
            return denial
        verdict = self._judge(draft, tenant, requester, agent, now)
        # A rule may be stricter with a role's holders, so letting one lapse must gain nothing.
        if requester.lapsed and verdict != self._judge(
            draft, tenant, requester.renewed(), agent, now
        ):
            why = f"It depends on the lapsed roles of {requester.name}, who must sign in again."
            return Verdict("deny", verdict.rules, verdict.lifetime, error=why)
        return verdict

    def _judge(
        self,
        draft: Drafted | Subject,
        tenant: str,
        requester: Principal,
        agent: str | None,
        now: datetime,
    ) -> Verdict:
        values = self.values(draft, tenant, requester, agent, now) if self.has_conditions else None
        matched: list[int] = []
        charges: list[Charge] = []
        clause: Clause
        try:
            for place, (clause, when) in enumerate(self.rules):
                if when is None or when.holds(values):
                    if clause.decision == "deny":
                        return self._deny(clause, f'Denied by rule "{clause.name}".')
                    matched.append(place)
            for compiled in self.budgets:
                clause = compiled.budget
                charges.append(compiled.charge(values))
        except ConditionError as error:
            return self._broken(clause, str(error))
        verdict = self._weighed(*matched)
        if charges and verdict.decision != "deny":
            return replace(verdict, charges=tuple(charges))
        return verdict

    def within_budgets(self, verdict: Verdict, taken: Callable[[Charge], Decimal]) -> Verdict:
        """The verdict, given what other actions have taken."""
        over = [
            compiled.budget
            for compiled, charge in zip(self.budgets, verdict.charges, strict=False)
            if charge.exceeds(taken(charge))
        ]
        for budget in over:
            if budget.exceeded == "deny":
                return self._deny(budget, f'Denied by budget "{budget.name}", which it exceeds.')
        # One that names nobody asks only that someone other than the requester looks.
        for budget in sorted(over, key=lambda budget: not budget.review_keys):
            if budget.review_keys or all(REQUESTER in need.roles for need in verdict.required):
                verdict = verdict.asking(self.requirement(budget))
        return replace(verdict, over_budget=tuple(one.name for one in over)) if over else verdict

    def about(self, tool: ToolSpec) -> "Policy":
        """The same rules, for another form of the tool."""
        other = self._other_form
        if other is None or other.tool != tool:
            other = Policy(tool, self.rules, self.budgets, self.default_approvers, self.mode)
            self._other_form = other
        return other

    def for_a_repeat(self, verdict: Verdict) -> Verdict:
        """A write that may already have happened goes to a person, whatever allowed it."""
        return self._for_a_person(verdict, REPEAT_RULE)

    def is_blind(self, verdict: Verdict) -> bool:
        """Whether the call is allowed whatever it says, and nobody will look at it."""
        has_steps = self.tool.has_draft_step or self.tool.has_verify_step
        return verdict.decision == "allow" and not self.has_conditions and not has_steps

    def requirement(self, clause: Clause) -> Requirement:
        return Requirement(
            clause.name,
            tuple(clause.approvers or self.default_approvers),
            clause.quorum,
            clause.distinct,
            tuple(clause.may_lower),
            tuple(clause.may_edit),
            tuple(clause.break_glass),
            isinstance(clause, Rule) and clause.grants,
            passkey=clause.passkey,
        )

    def _weigh(self, *places: int) -> Verdict:
        """What these rules come to together, which is the same for every call that they match."""
        matched = [self.rules[place].rule for place in places]
        reviews = [rule for rule in matched if rule.decision == "review"]
        deciding = reviews or matched
        lifetimes = (rule.expires_in for rule in deciding if rule.expires_in)
        verdict = Verdict(
            "review" if reviews else "allow",
            tuple(rule.name for rule in deciding) or (DEFAULT_RULE,),
            min(lifetimes, default=EXPIRY[self.tool.risk]),
            tuple(map(self.requirement, reviews)),
            delay=max((rule.delay for rule in matched if rule.delay), default=None),
            use_within=min((rule.use_within for rule in matched if rule.use_within), default=None),
        )
        if verdict.delay and verdict.use_within and verdict.use_within <= verdict.delay:
            hasty = next(rule for rule in matched if rule.use_within == verdict.use_within)
            why = f'The use_within of rule "{hasty.name}" would end during another rule\'s delay.'
            return self._deny(hasty, why)
        if not matched and self.tool.effect != "read":
            return self._for_a_person(verdict, DEFAULT_RULE)
        return self._for_a_person(verdict, BY_HAND_RULE) if self.is_by_hand else verdict

    def _for_a_person(self, verdict: Verdict, rule: str) -> Verdict:
        if verdict.decision != "allow":
            return verdict
        asked = verdict.asking(Requirement(rule, self.default_approvers))
        return replace(asked, lifetime=EXPIRY[self.tool.risk])

    def _find_misspelt(self, requester: str, agent: str) -> Verdict | None:
        sums = ((one.budget, part) for one in self.budgets for part in (one.sum, one.per))
        for clause, expression in (*self.rules, *sums):
            if expression and (why := misspelling(expression.source, requester, agent)):
                return self._broken(clause, why)
        return None

    def _broken(self, clause: Clause, why: str) -> Verdict:
        what = f'{clause.kind.title()} "{clause.name}"'
        return self._deny(clause, f"{what} could not be evaluated ({why}).")

    def _deny(self, clause: Clause, error: str) -> Verdict:
        return Verdict("deny", (clause.name,), EXPIRY[self.tool.risk], error=error)

    def _text(self) -> str:
        """Only what decides, so that renaming or reordering rules voids no approval."""
        deciding: list[Any] = [
            *(self._deciding(rule, rule.decision) for rule, _ in self.rules),
            # A budget's name says where it counts.
            *([one.name, self._deciding(one, one.exceeded)] for one, _, _ in self.budgets),
            self.mode,
        ]
        may_default = self.is_by_hand or all(when for _, when in self.rules)
        if self.tool.effect != "read" and may_default:
            deciding.append(sorted(self.default_approvers))
        return b"\n".join(sorted(map(encode, deciding))).decode()

    def _deciding(self, clause: Clause, decision: str) -> dict[str, Any]:
        keys = clause.model_dump(mode="json", exclude={"name", "tools"}, exclude_defaults=True)
        if decision == "review":
            keys["approvers"] = list(self.requirement(clause).roles)
        return {key: sorted(one) if isinstance(one, list) else one for key, one in keys.items()}
