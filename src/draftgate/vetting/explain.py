"""Why one call gets its decision. The decision itself comes from the gateway's own functions."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from draftgate.authoring import Proposal
from draftgate.canonical import JsonObject
from draftgate.config import Config
from draftgate.core import calls
from draftgate.core.action import Action
from draftgate.core.amendments import barring
from draftgate.core.drafts import Drafted
from draftgate.core.lint import suggest
from draftgate.core.masking import masks_of
from draftgate.core.people import Actor, Caller, Principal
from draftgate.core.policy import Policy
from draftgate.core.quorum import Requirement
from draftgate.core.transitions import as_of
from draftgate.errors import (
    ConfigError,
    Erased,
    InvalidInput,
    NotFound,
    RecordAltered,
    ToolDisabled,
    Unavailable,
    UnknownTool,
)
from draftgate.gateway import Gateway, intake
from draftgate.gateway.drafting import draft
from draftgate.gateway.judging import Judged, fingerprint_of, judge, twins_of
from draftgate.identity import actor_of
from draftgate.identity.people import known
from draftgate.states import State
from draftgate.store.batch import ACTIVE, Batch
from draftgate.store.history import History, open_history
from draftgate.tools.catalog import Catalog, Served
from draftgate.vetting.replay import Replay, requester_of
from draftgate.vetting.rulings import Ruling
from draftgate.vetting.staffing import can_meet
from draftgate.vetting.workings import Workings


class _Case(NamedTuple):
    """A call, and all that was known when it was judged."""

    policy: Policy
    tenant: str
    requester: Principal
    agent: str | None
    at: datetime
    ruling: Ruling
    workings: Workings
    people: Sequence[Principal] | None


async def explain_call(
    gateway: Gateway, caller: Caller, is_agent: bool, tool: str, input: Any
) -> JsonObject:
    """Draft a call, which has no side effects, and judge it as a proposal would be now."""
    config, tenant = gateway.config, caller.tenant
    given = intake.tool_input(input, config.limits)
    with open_history(config) as history:
        actor, now = _identify(history, caller, is_agent), gateway.clock()
        async with gateway.inspected() as catalog:
            served = _served(catalog, tenant, tool).given(given)
            proposal = Proposal(tenant, actor.requester.name, actor.agent, None, now)
            drafted = await draft(served.tool, given, proposal)
        policy, who = served.policy, (tenant, actor.requester, actor.agent, now)
        taken: dict[str, Decimal]
        if history is None:
            verdict = policy.within_budgets(policy.judge(drafted, *who), lambda _: Decimal(0))
            taken, people = {one.name: Decimal(0) for one, _, _ in policy.budgets}, None
            notes = ["There is no database, so the requester has no roles and budgets are unused."]
        else:
            with history.batch(tenant, now) as batch:
                fingerprint = fingerprint_of(history.key, tenant, drafted)
                judged = judge(batch, policy, drafted, fingerprint, actor)
                verdict, people = judged.verdict, [*batch.principals.all().values()]
                taken = _taken(batch, policy, drafted, actor)
                notes = [*_besides(batch, judged, fingerprint, actor), *_if_inactive(batch, config)]
    ruling = Ruling.of(verdict, policy.is_by_hand)
    masks = masks_of(policy.tool.sensitive, given, drafted)
    workings = Workings(policy.values(drafted, *who), masks, taken, ruling.rules)
    case = _Case(policy, *who, ruling, workings, people)
    return _explained(case, verdict.required, notes)


async def explain_action(gateway: Gateway, tenant: str, action_id: str) -> JsonObject:
    """Judge a stored action's values under this config, as of when it was proposed."""
    with open_history(gateway.config) as history:
        if history is None:
            raise ConfigError("There is no database yet, and so no stored action.")
        with history.batch(tenant, gateway.clock()) as batch:
            if (action := batch.actions.get(action_id)) is None:
                raise NotFound(f"Tenant {tenant} has no such action. Check the id and --tenant.")
            state, people = as_of(action, batch.now).state, [*batch.principals.all().values()]
        if action.altered:
            raise RecordAltered("This record was changed outside the gateway, so it shows nothing.")
        if action.erased_at:
            raise Erased("This action's content was erased, so there are no values to judge.")
        terms = action.terms
        async with gateway.inspected() as catalog:
            policy = _served(catalog, tenant, terms.tool, is_stored=True).given(terms.input).policy
        replayed = Replay(catalog, history).one(action, policy)
    ruling = replayed.ruling
    who = (tenant, requester_of(terms), terms.agent, replayed.at)
    masks = replace(terms, sensitive=(*terms.sensitive, *policy.tool.sensitive)).masks
    workings = Workings(policy.values(terms.subject, *who), masks, replayed.taken, ruling.rules)
    case = _Case(policy, *who, ruling, workings, people)
    recorded = Ruling.of(action)
    notes = list(_since(action, policy))
    return _explained(case, barring(ruling.required, terms.edits), notes) | {
        "action": {
            "id": action.id,
            "state": state,
            "approved_by": list(action.approvers),
            "recorded": recorded.as_json(),
            "changed": recorded.changes_to(ruling),
        }
    }


def _identify(history: History | None, caller: Caller, is_agent: bool) -> Actor:
    if history is None:
        principal = Principal(caller.name, "agent" if is_agent else "person")
        requester = Principal(caller.acts_for, "person") if caller.acts_for else principal
        return Actor(principal, requester)
    with history.batch(caller.tenant) as batch:
        for name in filter(None, (caller.name, caller.acts_for)):
            known(batch, name)  # to say which of them is missing
        actor = actor_of(batch, caller)
    if is_agent and not actor.agent:
        raise InvalidInput.at("agent", f"{actor.name} is a person. Use --requester")
    return actor


def _served(catalog: Catalog, tenant: str, name: str, is_stored: bool = False) -> Served:
    served = catalog.find(tenant, name)
    if served and served.policy.mode == "disabled":
        raise ToolDisabled(f'{name} has mode = "disabled", so no rule is asked.')
    if served and (is_stored or not served.tool.spec.undoes):
        return served
    if upstream := catalog.awaited(tenant, name):
        raise Unavailable(f"{name!r} may belong to upstream {upstream}, which did not answer.")
    names = [one.tool.spec.name for one in catalog.serving(tenant)]
    raise UnknownTool(f"Tenant {tenant} is served no tool named {name!r}. {suggest(name, names)}")


def _taken(batch: Batch, policy: Policy, drafted: Drafted, actor: Actor) -> dict[str, Decimal]:
    verdict = policy.judge(drafted, batch.tenant, actor.requester, actor.agent, batch.now)
    return {charge.budget: batch.taken(charge) for charge in verdict.charges}


def _besides(batch: Batch, judged: Judged, fingerprint: str, actor: Actor) -> Iterator[str]:
    """What has a say in the call, other than rules and budgets."""
    twins = twins_of(batch, fingerprint)
    if rejected := calls.standing_rejection(twins, actor.requester.name, "", batch.now):
        yield f"{rejected.id} is the same request, and its rejection would answer this one."
    for twin in twins:
        if twin.state is State.UNKNOWN:
            yield f"{twin.id} is identical and its outcome is unknown, so this would be refused."
    if judged.doubted:
        yield f"It may repeat {judged.doubted.id}, so no rule lets it run unreviewed."
    if grant := judged.grant:
        yield f"{grant.by}'s grant {grant.id} covers it, so nobody would be asked."


def _if_inactive(batch: Batch, config: Config) -> Iterator[str]:
    active = batch.rules.get(ACTIVE)
    if active and active.digest != config.rules_digest:
        yield "These are the file's rules. The gateway last took on others."


def _since(action: Action, policy: Policy) -> Iterator[str]:
    terms = action.terms
    if policy.version != terms.policy_version:
        yield "The tool's rules have changed since. These are the present ones."
    if policy.tool.version != terms.tool_version:
        yield "The tool has changed since, and might now draft other values."
    if terms.repeats:
        yield f"It was a likely repeat of {terms.repeats}, so no rule let it run unreviewed."
    if terms.grant:
        yield f"{terms.grant.by}'s grant {terms.grant.id} covered it, so nobody was asked."
    if action.glass:
        yield f"{action.glass.by} broke the glass."


def _explained(case: _Case, required: Sequence[Requirement], notes: list[str]) -> JsonObject:
    policy, name = case.policy, case.requester.name
    voters = {
        one.name: one.roles for one in case.people or () if one.active and one.kind == "person"
    }
    shown = case.ruling.as_json()
    for need, stated in zip(required, shown["required"], strict=True):
        counting = [one for one, roles in voters.items() if need.counts(one, roles, name)]
        stated["eligible"] = None if case.people is None else counting
    if case.people is not None and not can_meet(required, voters, name):
        notes = [*notes, "The present people cannot meet this. See `draftgate policy check`."]
    return {
        "tool": policy.tool.name,
        "risk": policy.tool.risk,
        "effect": policy.tool.effect,
        "tenant": case.tenant,
        "requester": name,
        "agent": case.agent,
        "at": case.at,
        "ruling": shown,
        "rules": list(map(case.workings.of_rule, policy.rules)),
        "budgets": list(map(case.workings.of_budget, policy.budgets)),
        "notes": notes,
    }
