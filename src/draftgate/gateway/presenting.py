"""What each caller is shown. An agent's view is cut here, and nowhere else.

A view holds copies of the terms, for an embedding program may change it before the action runs.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from msgspec.structs import asdict

from draftgate.canonical import JsonObject, copy, same
from draftgate.core.action import PAUSED, Action, Terms
from draftgate.core.drafts import Drafted
from draftgate.core.grants import Grant
from draftgate.core.masking import Masks, differing, masks_of
from draftgate.core.passkeys import Signature
from draftgate.core.people import ADMIN, Actor
from draftgate.core.policy import Policy
from draftgate.core.quorum import Requirement, count
from draftgate.core.transitions import open_to
from draftgate.gateway.grants import may_revoke
from draftgate.gateway.judging import Judged
from draftgate.identity.people import current
from draftgate.states import MASK, Code
from draftgate.store.batch import Batch
from draftgate.tools.catalog import Served
from draftgate.views import (
    ActionView,
    AmendmentView,
    BreakGlassView,
    GrantView,
    NoteView,
    Preview,
    RequirementView,
    SignatureView,
    ToolView,
    VoteView,
)


def action_view(action: Action, actor: Actor, now: datetime, base_url: str) -> ActionView:
    view = revealed_view(action, actor, now, base_url)
    if action.terms.sensitive:
        _mask_action(view, action, actor)
    return view


def revealed_view(action: Action, actor: Actor, now: datetime, base_url: str) -> ActionView:
    terms, glass = action.terms, action.glass
    is_denied, is_erased = action.code is Code.POLICY_DENIED, action.erased_at is not None
    drafted = {"summary": terms.summary} if is_erased else _draft_fields(terms, actor, is_denied)
    counted = count(terms.required, action.approvers, terms.requester, action.unsigned)
    return ActionView(
        id=terms.id,
        url=f"{base_url}/actions/{terms.id}",
        state=action.state,
        code=action.code,
        digest=action.digest,
        tenant=terms.tenant,
        requester=terms.requester,
        agent=terms.agent,
        run_id=terms.run_id,
        call_id=terms.call_id or None,
        tool=terms.tool,
        upstream=terms.upstream,
        tool_version=terms.tool_version,
        policy_version=terms.policy_version,
        risk=terms.risk,
        effect=terms.effect,
        undoable=terms.undoable,
        undoes=terms.undoes,
        undo_id=action.undo_id,
        affected=terms.affected,
        worst_case=terms.worst_case,
        never=list(terms.never),
        input=copy(terms.input),
        rationale=terms.rationale,
        **drafted,
        observed=None if actor.agent or is_erased else copy(terms.observed),
        drift=None if actor.agent or is_erased else copy(action.drift),
        masked=[],
        must_reveal=[] if actor.agent else list(action.obscured_from(actor.name)),
        rules=list(terms.rules),
        repeats=None if actor.agent else terms.repeats,
        required=list(map(_requirement, terms.required, counted)),
        approvals=[
            VoteView(vote.by, vote.decision, vote.note, vote.at, _signature(vote.signature))
            for vote in action.votes
        ],
        notes=[NoteView(note.by, note.verb, note.text, note.at) for note in action.notes],
        over_budget=list(terms.over_budget),
        grant_id=terms.grant.id if terms.grant else None,
        granted_by=terms.grant.by if terms.grant else None,
        break_glass=BreakGlassView(
            glass.by,
            glass.reason,
            glass.at,
            glass.review_by,
            glass.closed_by,
            _signature(glass.signature),
        )
        if glass
        else None,
        replaces=terms.replaces,
        replaced_by=action.replaced_by,
        amendment=_amendment(terms) if terms.edits and not (actor.agent and is_denied) else None,
        by_hand=terms.by_hand,
        execute=terms.execute,
        maximum_uses=terms.maximum_uses,
        idempotency_key=terms.idempotency_key,
        attempt=action.attempt,
        blocked_by=action.blocked_by,
        paused=action.waits_for == PAUSED,
        result=action.result,
        evidence=action.evidence,
        erred=action.erred,
        error=action.error,
        diagnosis=action.diagnosis if ADMIN in actor.roles else None,
        created_at=terms.created_at,
        expires_at=action.expires_at,
        delay=terms.delay.total_seconds() if terms.delay else None,
        runs_at=action.runs_at,
        finished_at=action.finished_at,
        next_check_at=action.next_check_at,
        erased_at=action.erased_at,
        reopened=action.reopened,
        replayed=False,
        in_progress=action.in_progress,
        can=open_to(actor, action, now),
    )


def preview_view(
    policy: Policy, input: JsonObject, draft: Drafted, judged: Judged, actor: Actor
) -> Preview:
    tool, verdict = policy.tool, judged.verdict
    view = Preview(
        tool=tool.name,
        tool_version=tool.version,
        policy_version=policy.version,
        risk=tool.risk,
        effect=tool.effect,
        undoable=tool.undoable and not policy.is_by_hand,
        decision=verdict.decision,
        rules=list(verdict.rules),
        required=[_requirement(need, []) for need in verdict.required],
        over_budget=list(verdict.over_budget),
        grant_id=judged.grant.id if judged.grant else None,
        by_hand=policy.is_by_hand,
        error=verdict.error,
        **_draft_fields(draft, actor, verdict.decision == "deny"),
        state=None if actor.agent else draft.state,
    )
    if tool.sensitive:
        _mask_preview(view, tool.sensitive, input, draft, actor)
    return view


def tool_view(served: Served) -> ToolView:
    tool, is_by_hand = served.tool.spec, served.policy.is_by_hand
    return ToolView(
        tool.name,
        tool.description,
        tool.version,
        tool.risk,
        tool.effect,
        tool.idempotent,
        tool.undoable and not is_by_hand,
        is_by_hand,
        tool.by_agent,
        tool.input_schema,
        tool.upstream,
        tool.definition,
    )


def grant_view(batch: Batch, grant: Grant, source: Action, actor: Actor) -> GrantView:
    terms = source.terms
    stands = grant.meets(terms.required, current(batch, grant.by), terms.requester)
    pinned = {name: one for name, one in terms.params.items() if name not in grant.vary}
    return GrantView(
        id=grant.id,
        action_id=terms.id,
        by=grant.by,
        requester=terms.requester,
        agent=terms.agent,
        tool=terms.tool,
        upstream=terms.upstream,
        tool_version=terms.tool_version,
        rules=list(grant.rules),
        pinned=terms.masks.members(pinned),
        vary=sorted({*grant.vary}),
        uses=grant.uses,
        used=grant.used,
        created_at=grant.created_at,
        expires_at=grant.expires_at,
        status=("active" if grant.used < grant.uses else "used_up")
        if stands
        else ("revoked" if grant.revoked_by else "authority_lost"),
        revoked_by=grant.revoked_by,
        can_revoke=grant.revoked_by is None and may_revoke(actor, source),
    )


def _amendment(terms: Terms) -> AmendmentView:
    edited = {name for edit in terms.edits for name in edit.changed}
    after = {name: value for name, value in terms.params.items() if name in edited}
    editors = list(dict.fromkeys(edit.by for edit in terms.edits))
    return AmendmentView(editors, copy(terms.first_values), copy(after))


def _draft_fields(draft: Drafted | Terms, actor: Actor, denied: bool) -> dict[str, Any]:
    if actor.agent and denied:
        return {}
    names = (
        "params",
        "summary",
        "scope",
        "sends_to",
        *(() if actor.agent else ("facts", "changes")),
    )
    fields: dict[str, Any] = copy({name: getattr(draft, name) for name in names})
    return fields


def _requirement(need: Requirement, votes: list[str]) -> RequirementView:
    return RequirementView(
        need.rule,
        list(need.roles),
        need.quorum,
        need.distinct,
        votes,
        list(need.may_lower),
        list(need.may_edit),
        list(need.authors),
        list(need.break_glass),
        need.passkey,
    )


def _signature(signed: Signature | None) -> SignatureView | None:
    return SignatureView(**asdict(signed)) if signed else None


# Sensitive values. `core.masking` says how they are masked, and what the traps are.


def _mask_action(view: ActionView, action: Action, actor: Actor) -> None:
    terms, params = action.terms, view.params or {}
    own, masks = terms.input_masks, terms.masks_with(action.drift)
    is_withheld = bool(actor.agent) and _has_others_secrets(terms.sensitive, terms.input, terms)
    view.input, view.drift = own.members(view.input), view.drift and masks.changes(view.drift)
    _mask_draft(view, terms.input, view.input, masks, is_withheld)
    view.masked = differing(params, view.params or {})
    view.rationale = (own if actor.agent else masks).value(view.rationale)
    for name in ("observed", "evidence", "diagnosis"):
        setattr(view, name, masks.value(getattr(view, name)))
    # What a tool returns is its own word to the agent, and may have to fit an output schema.
    view.result = view.result if actor.agent else masks.value(view.result)
    for vote in view.approvals:
        vote.note = masks.value(vote.note)
    for note in view.notes:
        note.text = masks.text(note.text)
    if glass := view.break_glass:
        glass.reason = masks.text(glass.reason)
    if edit := view.amendment:
        edit.before, edit.after = masks.members(edit.before), masks.members(edit.after)


def _mask_preview(
    view: Preview, names: Collection[str], input: JsonObject, draft: Drafted, actor: Actor
) -> None:
    masks = masks_of(names, input, draft)
    is_withheld = bool(actor.agent) and _has_others_secrets(names, input, draft)
    _mask_draft(view, input, Masks(names, input).members(input), masks, is_withheld)
    view.state = masks.value(view.state)


def _mask_draft(
    view: ActionView | Preview, input: JsonObject, own: JsonObject, masks: Masks, is_withheld: bool
) -> None:
    """`own` is the input, masked with its own secrets."""
    if params := view.params:
        sent = {name: own.get(name) for name, one in params.items() if same(one, input.get(name))}
        made = {name: one for name, one in params.items() if name not in sent}
        shown = copy(sent) | (dict.fromkeys(made, MASK) if is_withheld else masks.members(made))
        view.params = {name: shown[name] for name in params}
    if is_withheld and params is not None:  # they may repeat its guesses
        view.summary, view.scope, view.sends_to = MASK, [], []
    for name in ("summary", "scope", "sends_to", "facts", "error"):
        setattr(view, name, masks.value(getattr(view, name)))
    view.changes = view.changes and masks.changes(view.changes)


def _has_others_secrets(names: Collection[str], input: JsonObject, draft: Drafted | Terms) -> bool:
    """Whether the draft step read any. Whether they equal the caller's must make no difference."""
    state = draft.state if isinstance(draft, Drafted) else draft.observed
    added = {name: one for name, one in draft.params.items() if name not in input}
    before = [{one["field"]: one["before"]} for one in draft.changes]
    return bool(Masks(names, state, draft.facts, added, before).secrets)
