"""The last check before a write. In order:

1. The tool is still served, at the same version, risk and effect.
2. Its policy has the same version.
3. The requester and the agent are still active.
4. The approvers, with the roles that they hold now, still meet what was required.
5. Drafting again gives the same parameters, scope, state and recipients.
6. Policy, given the fresh facts and the time, does not deny.
7. The same approvers meet every review rule that matches now.

Expiry and the record's integrity come before all of these: the transition function judges them
ahead of every command.
"""

from datetime import datetime

from draftgate.canonical import same
from draftgate.core.action import Action, Terms
from draftgate.core.commands import Start
from draftgate.core.drafts import Drafted
from draftgate.core.quorum import unmet
from draftgate.states import Code


def objection(action: Action, fresh: Start, now: datetime) -> tuple[Code, str] | None:
    """Why the action may no longer run, if it may not."""
    terms, policy, draft = action.terms, fresh.policy, fresh.draft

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

    voters = {name: fresh.people[name].roles for name in action.approvers if name in fresh.people}
    if lost := unmet(terms.required, voters, terms.requester):  # 4
        return Code.AUTHORITY_LOST, f'The approvers no longer meet rule "{lost[0].rule}".'

    if isinstance(draft, str):  # 5
        return Code.STATE_CHANGED, draft
    if changed := _changed(terms, draft):
        return Code.STATE_CHANGED, f"Drafting again gave different {' and '.join(changed)}."

    verdict = policy.judge(draft, terms.tenant, fresh.people[terms.requester], terms.agent, now)
    if verdict.decision == "deny":  # 6
        return Code.POLICY_DENIED, verdict.error or ""

    if new := unmet(verdict.required, voters, terms.requester):  # 7
        return Code.POLICY_CHANGED, f'Rule "{new[0].rule}" now applies, and is not met.'
    return None


def _changed(terms: Terms, draft: Drafted) -> list[str]:
    pairs = {
        "params": (terms.params, draft.params),
        "scope": (terms.scope, draft.scope),
        "state": (terms.observed, draft.state),
        "sends_to": (terms.sends_to, draft.sends_to),
    }
    return [name for name, (then, now) in pairs.items() if not same(then, now)]
