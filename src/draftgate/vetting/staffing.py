"""Whether a tenant's people can give the approvals that a tool's rules ask for."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

from draftgate.config.sign_in import SignIn
from draftgate.core.people import DEFAULT_TENANT, REQUESTER, Principal
from draftgate.core.policy import BY_HAND_RULE, DEFAULT_RULE, Policy
from draftgate.core.quorum import Requirement, Voters, unmet
from draftgate.vetting.findings import Finding, Level
from draftgate.vetting.proofs import Claim, Prover
from draftgate.vetting.reach import deciding, fewest, none_of, rules_of
from draftgate.vetting.wording import listed, quoted, spell_need

_MOST_WAYS = 20_000
_NEWCOMER = Principal("", "agent")  # asks in a tenant where nobody can yet


class Ask(NamedTuple):
    """What must all be met, for the calls of which the claims hold."""

    required: tuple[Requirement, ...]
    claims: tuple[Claim, ...]
    is_certain: bool = True
    """False where it rests on a call that may not exist, such as one that matches two rules."""


class Staff:
    def __init__(
        self,
        tenant: str,
        principals: Sequence[Principal],
        unattended: set[str],
        provider: SignIn | None = None,
    ) -> None:
        """The `unattended` agents act for nobody, and so are requesters themselves."""
        self._tenant, self._provider = tenant, provider
        self._people = [one for one in principals if one.kind == "person"]
        self._active = [one for one in self._people if one.active]
        self._voters = {one.name: one.roles for one in self._active}
        agents = (one for one in principals if one.kind == "agent" and one.name in unattended)
        self._requesters = [*self._active, *(one for one in agents if one.active)]
        self._short: dict[tuple[Requirement, ...], list[Principal]] = {}

    def check(self, policy: Policy) -> Iterator[Finding]:
        prover = Prover(policy.tool, [self._tenant])
        told: list[tuple[set[Requirement], set[Principal]]] = []
        for ask in _asks(policy, prover):
            if len(ask.required) == 1:
                yield from self._check_glass(ask.required[0], policy)
            if not (short := self._short_for(ask.required)):
                continue
            ask = ask._replace(required=fewest(ask.required, partial(self._fails, short)))
            known = (people for needs, people in told if needs <= set(ask.required))
            stuck = [
                one
                for one in sorted(set(short).difference(*known), key=lambda one: one.name)
                if _may_ask(prover, one, ask)
            ]
            if stuck:
                told.append((set(ask.required), set(stuck)))
                others = set(self._requesters).difference(short)
                is_total = not any(_may_ask(prover, one, ask) for one in others)
                yield self._finding(ask, stuck, is_total, policy)

    def _fails(self, requesters: list[Principal], required: Sequence[Requirement]) -> bool:
        return self._short_for(tuple(required)) == requesters

    def _short_for(self, required: tuple[Requirement, ...]) -> list[Principal]:
        """The requesters for whom all the others together would not be enough."""
        if required not in self._short:
            requesters = self._requesters or [_NEWCOMER]
            alike = {(one.kind, one.roles): one for one in requesters}
            is_short = {
                key: not can_meet(required, self._voters, one.name) for key, one in alike.items()
            }
            self._short[required] = [one for one in requesters if is_short[one.kind, one.roles]]
        return self._short[required]

    def _finding(self, ask: Ask, stuck: list[Principal], is_total: bool, policy: Policy) -> Finding:
        roles = sorted({role for need in ask.required for role in need.roles} - {REQUESTER})
        needs = " and ".join(
            spell_need(one.roles, one.quorum, one.distinct) for one in ask.required
        )
        if len(ask.required) == 1:
            cause = f"It needs {needs}."
        else:
            names = quoted(need.rule for need in ask.required)
            cause = f"A call that matches {names} needs {needs}."
        if roles:
            cause += f" {self._holders(roles)}"
        if not is_total or can_meet(ask.required, self._voters, _NEWCOMER.name):
            cause += f" So a request by {listed((one.name for one in stuck), 'or')} cannot be"
            cause += " approved"
            if any(REQUESTER not in need.roles for need in ask.required) and stuck[0].roles:
                cause += ", for the requester does not count"
            cause += "."
        # Nobody here knows who is in the provider's groups until they sign in.
        may_sign_in = all(self._groups_giving(need.roles) for need in ask.required)
        level: Level = "error" if is_total and ask.is_certain and not may_sign_in else "warning"
        return Finding(
            level,
            "quorum_unmet" if is_total else "quorum_unmet_for_some",
            tuple(need.rule for need in ask.required),
            cause,
            self._remedy(ask.required, roles),
            (policy.tool.name,),
            self._tenant,
        )

    def _holders(self, roles: Sequence[str]) -> str:
        holders = [one for one in self._people if set(roles).intersection(one.roles)]
        said = f"Holding {listed(roles, 'or')}: {listed(one.name for one in holders if one.active)}"
        if disabled := [one.name for one in holders if not one.active]:
            said += f" (disabled: {listed(disabled)})"
        return f"{said}."

    def _groups_giving(self, roles: Sequence[str]) -> list[str]:
        groups = self._provider.groups if self._provider else {}
        return [group for group, given in groups.items() if {*given} & {*roles}]

    def _remedy(self, required: Sequence[Requirement], roles: Sequence[str]) -> str:
        if not roles:
            return (
                "Only a person can confirm. Add a role to approvers, or have the agent act for one."
            )
        where = "" if self._tenant == DEFAULT_TENANT else f" --tenant {self._tenant}"
        role = roles[0] if len(roles) == 1 else "ROLE"
        ways = [f"Add someone with `draftgate user add NAME --role {role}{where}`"]
        if self._provider and (groups := self._groups_giving(roles)):
            ways = [f"Have members of {quoted(groups)} sign in"]
            if not self._provider.adds_people:
                ways[0] += f" after `draftgate user add NAME --email ADDRESS{where}`"
        if any(need.quorum > 1 for need in required):
            ways.append("lower the quorum")
        ways.append("remove distinct" if len(required) > 1 else "name other approvers")
        return f"{listed(ways, 'or')}."

    def _check_glass(self, need: Requirement, policy: Policy) -> Iterator[Finding]:
        if need.break_glass and not any(need.yields_to(one.roles) for one in self._active):
            yield Finding(
                "warning",
                "glass_unbreakable",
                (need.rule,),
                f"Nobody can break its glass. {self._holders(need.break_glass)}",
                "Give someone the role before there is an emergency, or remove break_glass.",
                (policy.tool.name,),
                self._tenant,
            )


def can_meet(required: Sequence[Requirement], people: Voters, requester: str) -> bool:
    """False only if it is certain. Sharing out voters takes exponential time, so it is bounded."""
    everyone = sum(need.quorum for need in required)

    def eligible(need: Requirement) -> int:
        found = (name for name, roles in people.items() if need.counts(name, roles, requester))
        return len([*islice(found, everyone)])

    pairs = [(need, eligible(need)) for need in required]
    if any(count < need.quorum for need, count in pairs):
        return False
    # One with people enough for all the quorums is met whomever the others take.
    tight = [need for need, count in pairs if count < everyone]
    if len(tight) < len(required):
        return can_meet(tight, people, requester)
    ways = math.prod(math.comb(count, need.quorum) for need, count in pairs if need.distinct)
    return ways > _MOST_WAYS or not unmet(required, people, requester)


def _may_ask(prover: Prover, requester: Principal, ask: Ask) -> bool:
    return prover._replace(requester=None if requester is _NEWCOMER else requester).may_hold(
        *ask.claims
    )


def _asks(policy: Policy, prover: Prover) -> Iterator[Ask]:
    """Each requirement alone, and then those that compete for voters."""
    alone = [ask for ask in _single_asks(policy) if prover.may_hold(*ask.claims)]
    yield from alone
    rules = rules_of(policy, "review")
    for rule in rules:
        claims = deciding(rule, policy)
        implied = [one for one in rules if not prover.may_hold(*claims, (one.when, False))]
        if len(implied) > 1 and any(one.distinct for one in implied):
            yield Ask(tuple(map(policy.requirement, implied)), tuple(claims))
    sharing = (ask for ask in alone if ask.required[0].rule not in (DEFAULT_RULE, BY_HAND_RULE))
    for first, second in combinations(sharing, 2):
        required = (*first.required, *second.required)
        if any(need.distinct for need in required):
            yield Ask(required, (*first.claims, *second.claims), is_certain=False)


def _single_asks(policy: Policy) -> Iterator[Ask]:
    rules, undenied = rules_of(policy), none_of(rules_of(policy, "deny"))
    for rule in rules_of(policy, "review"):
        yield Ask((policy.requirement(rule),), tuple(deciding(rule, policy)))
    if policy.tool.effect != "read":
        default = Requirement(DEFAULT_RULE, policy.default_approvers)
        yield Ask((default,), tuple(none_of(rules)), is_certain=not rules)
    for rule in rules_of(policy, "allow") if policy.is_by_hand else ():
        by_hand = Requirement(BY_HAND_RULE, policy.default_approvers)
        yield Ask((by_hand,), tuple(deciding(rule, policy)))
    # A budget that names nobody asks only where nobody else would look.
    looked_at = [
        rule
        for rule in rules_of(policy, "review")
        if REQUESTER not in policy.requirement(rule).roles
    ]
    for budget, _, _ in policy.budgets:
        if budget.exceeded == "review":
            unseen = [] if budget.review_keys else none_of(looked_at)
            yield Ask((policy.requirement(budget),), (*undenied, *unseen))
