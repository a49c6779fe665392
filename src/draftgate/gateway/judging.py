"""Policy's verdict on a draft, given the actions that came before it."""

from decimal import Decimal
from typing import NamedTuple

from draftgate.core import calls
from draftgate.core.access import may_see
from draftgate.core.action import Action, Event
from draftgate.core.budgets import Charge, total
from draftgate.core.drafts import Drafted
from draftgate.core.grants import Grant
from draftgate.core.people import Actor
from draftgate.core.policy import Policy, Verdict
from draftgate.core.transitions import as_of
from draftgate.errors import ResultUnknown
from draftgate.gateway import grants
from draftgate.states import State
from draftgate.store.batch import Batch
from draftgate.store.key import Key


class Judged(NamedTuple):
    verdict: Verdict
    doubted: Action | None = None
    """An identical action, of which this is a likely duplicate."""
    grant: Grant | None = None
    """The one that stands in for its approvers."""


def judge(
    batch: Batch,
    policy: Policy,
    draft: Drafted,
    fingerprint: str,
    actor: Actor,
    replacing: Action | None = None,
) -> Judged:
    def taken(charge: Charge) -> Decimal:
        held = replacing.terms.charges if replacing else ()
        freed = (one.amount.copy_negate() for one in held if one.account == charge.account)
        return total([batch.taken(charge), *freed])

    verdict = policy.judge(draft, batch.tenant, actor.requester, actor.agent, batch.now)
    verdict = policy.within_budgets(verdict, taken)
    if calls.is_doubted(doubted := batch.doubted(fingerprint), batch.now):
        return Judged(policy.for_a_repeat(verdict), doubted)
    if verdict.over_budget or replacing or policy.is_by_hand:
        return Judged(verdict)
    return Judged(verdict, grant=grants.covering(batch, policy, draft, verdict, actor))


def fingerprint_of(key: Key, tenant: str, draft: Drafted) -> str:
    return key.tag("action", tenant, draft.identity)


def twins_of(batch: Batch, fingerprint: str) -> list[Action]:
    """The identical actions that have a say in a new proposal."""
    found = map(batch.actions.get, batch.answers.ids(fingerprint))
    return [as_of(twin, batch.now) for twin in found if twin]


def refuse_while_unknown(batch: Batch, twins: list[Action], actor: Actor) -> None:
    for twin in twins:
        if twin.state is State.UNKNOWN:
            batch.record([Event("duplicate_refused", actor.name)], twin)
            raise ResultUnknown(
                f"An identical action has an unknown outcome. {ResultUnknown.advice()}",
                action_id=twin.id if may_see(actor, twin) else None,
            )
