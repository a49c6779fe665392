"""What each caller is shown. An agent's view is cut here, and nowhere else.

A view holds copies, for an embedding program may change it while the action is about to run.
"""

from datetime import datetime
from typing import Any

from draftgate.canonical import copy
from draftgate.core.action import Action, Terms
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.people import ADMIN, Actor
from draftgate.core.policy import Policy, Verdict
from draftgate.core.quorum import Requirement, count
from draftgate.core.transitions import open_to
from draftgate.states import Code
from draftgate.views import ActionView, NoteView, Preview, RequirementView, ToolView, VoteView


def action_view(action: Action, actor: Actor, now: datetime, base_url: str) -> ActionView:
    terms = action.terms
    counted = count(terms.required, action.approvers, terms.requester)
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
        call_id=terms.call_id,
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
        **_draft_fields(terms, actor, action.code is Code.POLICY_DENIED),
        observed=None if actor.agent else terms.observed,
        rules=list(terms.rules),
        repeats=None if actor.agent else terms.repeats,
        required=list(map(_requirement, terms.required, counted)),
        approvals=[VoteView(vote.by, vote.decision, vote.note, vote.at) for vote in action.votes],
        notes=[NoteView(note.by, note.verb, note.text, note.at) for note in action.notes],
        execute=terms.execute,
        maximum_uses=terms.maximum_uses,
        idempotency_key=terms.idempotency_key,
        attempt=action.attempt,
        blocked_by=action.blocked_by,
        result=action.result,
        evidence=action.evidence,
        erred=action.erred,
        error=action.error,
        diagnosis=action.diagnosis if ADMIN in actor.roles else None,
        created_at=terms.created_at,
        expires_at=terms.expires_at,
        finished_at=action.finished_at,
        next_check_at=action.next_check_at,
        reopened=action.reopened,
        replayed=False,
        in_progress=action.in_progress,
        can=open_to(actor, action, now),
    )


def preview_view(policy: Policy, draft: Drafted, verdict: Verdict, actor: Actor) -> Preview:
    tool = policy.tool
    return Preview(
        tool=tool.name,
        tool_version=tool.version,
        policy_version=policy.version,
        risk=tool.risk,
        effect=tool.effect,
        undoable=tool.undoable,
        decision=verdict.decision,
        rules=list(verdict.rules),
        required=[_requirement(need, []) for need in verdict.required],
        error=verdict.error,
        **_draft_fields(draft, actor, verdict.decision == "deny"),
        state=None if actor.agent else draft.state,
    )


def tool_view(tool: ToolSpec) -> ToolView:
    return ToolView(
        tool.name,
        tool.description,
        tool.version,
        tool.risk,
        tool.effect,
        tool.idempotent,
        tool.undoable,
        tool.input_schema,
        tool.upstream,
        tool.definition,
    )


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
    return RequirementView(need.rule, list(need.roles), need.quorum, need.distinct, votes)
