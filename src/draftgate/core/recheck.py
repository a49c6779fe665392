"""The last check before a write. In order:

1. The tool is still served, at the same version, risk and effect.
2. Its policy has the same version.
3. The requester and the agent are still active.
4. Whoever approved, granted or broke the glass, with the roles and passkeys that they hold now,
   still meets what was required.
5. Drafting again gives the same parameters, scope, state and recipients.
6. Policy, given the fresh facts and the time, does not deny.
7. The same people meet every review rule that matches now.
8. It takes from budgets what was reserved, and no rule asks for a longer delay or a sooner use.

Expiry and the record's integrity come before all of these: the transition function judges them
ahead of every command.
"""

from datetime import datetime
from typing import Any

from draftgate.canonical import JsonObject, same
from draftgate.core.action import Action, Terms
from draftgate.core.amendments import barring, changed_between
from draftgate.core.authority import unmet_now
from draftgate.core.commands import Conclude, Start
from draftgate.core.drafts import Drafted, Subject
from draftgate.core.policy import Verdict
from draftgate.states import Code

Objection = tuple[Code, str]


def objection(action: Action, fresh: Start, now: datetime) -> Objection | None:
    """Why the action may no longer run, if it may not."""
    if found := _lost_authority(action, fresh):
        return found
    if isinstance(draft := fresh.draft, str):  # 5
        return Code.STATE_CHANGED, draft
    if changed := _changed(action.terms, draft):
        return Code.STATE_CHANGED, f"Drafting again gave different {' and '.join(changed)}."
    return _judged_again(action, fresh, draft, now)


def objection_to_resending(
    action: Action, fresh: Start | Conclude, now: datetime
) -> Objection | None:
    """All but 5, on the facts as they were: the first attempt may have changed the target."""
    return _lost_authority(action, fresh) or _judged_again(action, fresh, action.terms.subject, now)


def _lost_authority(action: Action, fresh: Start | Conclude) -> Objection | None:
    terms, policy = action.terms, fresh.policy

    if policy is None:  # 1
        return Code.TOOL_CHANGED, f"{terms.tool} is no longer served."
    tool = policy.tool
    if (tool.version, tool.risk, tool.effect) != (terms.tool_version, terms.risk, terms.effect):
        return Code.TOOL_CHANGED, f"{terms.tool} has another version, risk or effect."

    if policy.version != terms.policy_version:  # 2
        return Code.POLICY_CHANGED, f"The rules for {terms.tool} were edited."

    for name in filter(None, (terms.requester, terms.agent)):  # 3
        if name not in fresh.people:
            return Code.AUTHORITY_LOST, f"{name} is no longer active."

    if lost := unmet_now(action, terms.required, fresh.people, fresh.grant, fresh.passkeys):  # 4
        if terms.grant:
            return Code.AUTHORITY_LOST, f"{terms.grant.by}'s grant no longer stands."
        why = f'The approvers no longer meet rule "{lost[0].rule}".'
        if lapsed := [one.name for one in fresh.people.values() if one.lapsed]:
            why += f" The roles of {' and '.join(lapsed)} have lapsed until they sign in again."
        return Code.AUTHORITY_LOST, why
    return None


def _judged_again(
    action: Action, fresh: Start | Conclude, draft: Drafted | Subject, now: datetime
) -> Objection | None:
    terms = action.terms
    if fresh.policy is None:
        return _lost_authority(action, fresh)
    requester = fresh.people[terms.requester]
    verdict = fresh.policy.judge(draft, terms.tenant, requester, terms.agent, now)
    if verdict.decision == "deny":  # 6
        return Code.POLICY_DENIED, verdict.error or ""

    required = barring(verdict.required, terms.edits)  # 7, which 4 has answered if they are alike
    if required != terms.required and (
        new := unmet_now(action, required, fresh.people, fresh.grant, fresh.passkeys)
    ):
        return Code.POLICY_CHANGED, f'Rule "{new[0].rule}" now applies, and is not met.'

    if {*verdict.charges} != {*terms.charges}:  # 8
        return Code.POLICY_CHANGED, "It would now count differently in a budget."
    if _is_out_of_time(verdict, action.approved_at or now, now):
        return Code.POLICY_CHANGED, "A rule that now applies has another delay or use_within."
    return None


def _is_out_of_time(verdict: Verdict, approved_at: datetime, now: datetime) -> bool:
    is_early = verdict.delay and now < approved_at + verdict.delay
    return bool(is_early or (verdict.use_within and now >= approved_at + verdict.use_within))


def drift(terms: Terms, draft: Drafted | str) -> list[JsonObject]:
    """What drafting again gave instead, in the form of a draft's `changes`."""
    if isinstance(draft, str):
        return []
    found: list[JsonObject] = []
    for part, (then, now) in _changed(terms, draft).items():
        if isinstance(then, list):
            then, now = {part: then}, {part: now}
        names = changed_between(then, now)
        found += ({"field": one, "before": then.get(one), "after": now.get(one)} for one in names)
    return found


def _changed(terms: Terms, draft: Drafted) -> dict[str, tuple[Any, Any]]:
    pairs = {
        "params": (terms.params, draft.params),
        "scope": (terms.scope, draft.scope),
        "state": (terms.observed, draft.state),
        "sends_to": (terms.sends_to, draft.sends_to),
    }
    return {part: pair for part, pair in pairs.items() if not same(*pair)}
