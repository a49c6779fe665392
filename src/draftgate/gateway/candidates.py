"""A call on its way to becoming an action, and the terms that it then has."""

import secrets
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from draftgate.canonical import JsonObject, same
from draftgate.core.action import GrantUse, Terms
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.masking import Masks
from draftgate.core.people import Actor, Caller
from draftgate.core.sensitivity import holders
from draftgate.core.transitions import Transition
from draftgate.gateway.executor import EarlyRead
from draftgate.gateway.judging import Judged
from draftgate.states import ExecuteMode
from draftgate.tools.catalog import Served
from draftgate.tools.line import Line


class Proposed(Struct, frozen=True):
    """A call, as it was sent."""

    caller: Caller
    tool: str
    input: JsonObject
    run_id: str
    call_id: str | None
    rationale: str | None = None
    execute: ExecuteMode = "auto"
    names_run: bool = True
    """False if `run_id` was made up for it, and so is no part of what identifies the call."""
    until_delivered: bool = False
    line: Line | None = None
    undoes: str | None = None
    description: JsonObject | None = None
    trace: str | None = None


class Candidate(Struct, frozen=True):
    """A call with its draft: all that is needed to store an action."""

    call: Proposed
    served: Served
    draft: Drafted
    time: datetime
    fingerprint: str
    locks: tuple[str, ...]
    keys: tuple[str, ...]
    """What identifies the call: its id or, without one, its input and its parameters."""
    strikes: list[str]
    check_after: timedelta
    found_on_arrival: str | None = None
    """The action that its input stood for when it came, which no longer answered it."""
    early: tuple[Terms, EarlyRead] | None = None


def terms_of(candidate: Candidate, actor: Actor, judged: Judged, at: int) -> Terms:
    """`at` is in nanoseconds."""
    call, drafted, spec = candidate.call, candidate.draft, candidate.served.tool.spec
    policy, can_find_out = candidate.served.policy, spec.has_verify_step or spec.may_resend
    verdict, doubted, grant = judged
    seen = {
        "params": (drafted.typed_params, drafted.params),
        "facts": (drafted.typed_facts, drafted.facts),
    }
    noise = secrets.token_hex(40)
    return Terms(
        # Ids sort by age, which is the order of lists and of queues.
        id=f"act_{at:016x}{noise[:16]}",
        tenant=call.caller.tenant,
        requester=actor.requester.name,
        requester_roles=actor.requester.roles,
        agent=actor.agent,
        run_id=call.run_id,
        names_run=call.names_run,
        call_id=call.call_id,
        tool=spec.name,
        upstream=spec.upstream,
        tool_version=spec.version,
        policy_version=policy.version,
        risk=spec.risk,
        effect=spec.effect,
        undoable=spec.undoable and not policy.is_by_hand,
        undoes=call.undoes,
        affected=spec.affected,
        worst_case=spec.worst_case,
        never=spec.never,
        sensitive=spec.sensitive,
        obscured=_obscured(spec, call.input, drafted) if spec.sensitive else (),
        input=call.input,
        rationale=call.rationale,
        params=drafted.params,
        summary=drafted.summary,
        scope=drafted.scope,
        observed=drafted.state,
        facts=drafted.facts,
        changes=drafted.changes,
        sends_to=drafted.sends_to,
        fingerprint=candidate.fingerprint,
        locks=candidate.locks,
        decision=verdict.decision,
        rules=verdict.rules,
        repeats=doubted.id if doubted else None,
        required=verdict.required,
        charges=verdict.charges,
        over_budget=verdict.over_budget,
        delay=verdict.delay,
        use_within=verdict.use_within,
        grant=GrantUse(grant.id, grant.by, grant.expires_at) if grant else None,
        by_hand=policy.is_by_hand,
        execute=call.execute,
        until_delivered=call.until_delivered,
        check_after=candidate.check_after if can_find_out and spec.effect != "read" else None,
        for_rules={name: pair[0] for name, pair in seen.items() if not same(*pair)},
        maximum_uses=1,
        idempotency_key=noise[16:48],
        created_at=candidate.time,
        expires_at=candidate.time + verdict.lifetime,
        salt=noise[48:],
    )


def traced(begun: Transition, trace: str | None) -> Transition:
    return replace(begun, action=replace(begun.action, trace=trace)) if trace else begun


def _obscured(tool: ToolSpec, input: JsonObject, draft: Drafted) -> tuple[str, ...]:
    chosen = Masks(tool.sensitive, input, draft.params)
    return (*chosen.obscured(draft, holders(tool.sensitive, tool.params_schema)),)
