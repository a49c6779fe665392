"""The words for an action's history: its events, and what people did."""

from draftgate.languages import N_
from draftgate.languages import gettext as _
from draftgate.views import EventView

_EVENTS = {
    "previewed": N_("Drafted"),
    "approval_requested": N_("Approval requested"),
    "vote_recorded": N_("Approved, with more to come"),
    "approved": N_("Approved"),
    "policy_allowed": N_("Checked again and authorized"),
    "write_requested": N_("Sent to the target"),
    "write_returned": N_("The target answered"),
    "read_requested": N_("Sent to the target"),
    "read_returned": N_("The target answered"),
    "late_answer": N_("The target answered late"),
    "external_state_verified": N_("Found in the target"),
    "absence_verified": N_("Not in the target, and can no longer land"),
    "completed": N_("Done"),
    "executed": N_("Executed"),
    "failed": N_("Failed"),
    "unknown": N_("Outcome unknown"),
    "denied": N_("Rejected"),
    "expired": N_("Expired"),
    "cancelled": N_("Cancelled"),
    "invalidated": N_("Out of date"),
    "retried": N_("Retried"),
    "reopened": N_("Rejection lifted"),
    "resolved": N_("Outcome settled by a person"),
    "resent": N_("Repeated under the same key"),
    "resend_refused": N_("Not sent again"),
    "replay_refused": N_("The same call with other content was refused"),
    "duplicate_refused": N_("An identical request was refused"),
    "rejection_applied": N_("Asked again, and not put to people"),
    "restored": N_("Restored from a backup"),
    "blocked": N_("Queued behind another action"),
    "postponed": N_("Postponed"),
    "held": N_("Held by a pause"),
    "amended": N_("Values changed"),
    "vote_withdrawn": N_("Approval taken back"),
    "glass_broken": N_("Approvers skipped by break-glass"),
    "review_closed": N_("Review closed"),
    "done_by_hand": N_("Done by hand"),
    "grant_created": N_("Standing grant made"),
    "grant_revoked": N_("Standing grant revoked"),
    "grant_used": N_("Allowed by a standing grant"),
    "revealed": N_("Sensitive values revealed"),
    "undo_requested": N_("An undo was requested"),
    "approve_refused": N_("An approval was not counted"),
}

_DEEDS = {
    "approve": N_("%(name)s approved"),
    "reject": N_("%(name)s rejected"),
    "cancel": N_("%(name)s cancelled"),
    "retry": N_("%(name)s retried"),
    "reopen": N_("%(name)s reopened"),
    "resolve": N_("%(name)s resolved"),
    "undo": N_("%(name)s asked for an undo"),
    "withdraw": N_("%(name)s took back their approval"),
    "amend": N_("%(name)s changed the values"),
    "close_review": N_("%(name)s closed the review"),
    "mark_done": N_("%(name)s did it by hand"),
}


def event(step: EventView) -> str:
    if words := _EVENTS.get(step.type):
        return _(words)
    return _("A request was refused") if step.type.endswith("_refused") else step.type


def codes(step: EventView) -> list[str]:
    """What the words leave out, as the API spells it."""
    is_vague = step.type.endswith("_refused") and step.type not in _EVENTS
    reason = step.data.get("code") or step.data.get("outcome")
    return [step.type] * is_vague + ([reason] if reason and reason != step.type else [])


def deed(verb: str) -> str:
    """With a place for the person's `name`."""
    return _(_DEEDS[verb])
