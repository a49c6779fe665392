"""What an auditor asks of an action, answered from a receipt that has been verified."""

from typing import Any

import msgspec

from draftgate.audit.leaves import OPEN, Leaf
from draftgate.audit.receipts import GLASS_BROKEN, Checklist
from draftgate.canonical import JsonObject
from draftgate.states import HAS_RUN, Code

_FROM_TERMS = ("agent", "summary", "params", "scope", "required", "maximum_uses", "expires_at")


def answer(proven: Checklist) -> JsonObject:
    """`None` is what did not happen, or is withheld."""
    receipt, proposal, story = proven.receipt, proven.proposal, proven.story
    terms, last = proven.terms or {}, {event.type: event for event in proven.events}

    def decision(event: Leaf | None) -> JsonObject | None:
        if event is None or event.actor is None:
            return None
        said = {"roles": event.data.get("roles"), "passkey": event.data.get("passkey")}
        return {"by": event.actor, "at": event.at, **said, "site": proven.sites.get(event.seq)}

    def datum(type: str, name: str) -> Any:
        return last[type].data.get(name) if type in last else None

    ending, confirmed = story.ending or proposal, last.get("external_state_verified")
    state = outcome = "not started" if story.phase == OPEN else story.phase
    if "read_requested" in last:
        outcome = "read only"
    elif state in HAS_RUN:
        outcome = "confirmed" if confirmed and state == "completed" else "done but not confirmed"
    elif state == "denied" and ending.data.get("code") == Code.APPROVAL_DENIED and ending.actor:
        outcome = "rejected"
    return {
        "action_id": receipt.action_id,
        "tenant": proposal.tenant,
        "run_id": proposal.run_id,
        "proposed_by": proposal.actor,
        "proposed_at": proposal.at,
        **{name: proposal.data[name] for name in ("requester", "tool", "tool_version", "digest")},
        **{name: terms.get(name) for name in _FROM_TERMS},
        "withheld": receipt.withheld,
        **{name: proposal.data[name] for name in ("policy_version", "decision", "rules")},
        "policy": receipt.policy,
        "approvals": [*map(decision, story.approvals)],
        "withdrawn_by": [name for name, vote in story.votes.items() if vote is None],
        "rejection": decision(last.get("denied")),
        "break_glass": decision(last.get(GLASS_BROKEN)),
        "granted_by": datum("grant_used", "by"),
        "replaces": proposal.data.get("replaces"),
        "replaced_by": datum("amended", "replaced_by"),
        "idempotency_key": terms.get("idempotency_key")
        or datum("write_requested", "idempotency_key"),
        "writes_requested": sum(event.type == "write_requested" for event in proven.events),
        "outcome": outcome,
        "confirmed_at": confirmed.at if confirmed and outcome == "confirmed" else None,
        "state": state,
        "code": ending.data.get("code"),
        "state_since": ending.at,
        "state_set_by": ending.actor if story.phase != OPEN else None,
        "result": _parsed(receipt.result),
        "evidence": _parsed(receipt.evidence),
        "undo_id": datum("undo_requested", "by"),
        "as_of": msgspec.to_builtins(receipt.as_of),
    }


def _parsed(text: str | None) -> Any:
    return None if text is None else msgspec.json.decode(text)
