"""The words for a history, in a page or a terminal: its events, and what people did."""

from draftgate.languages import N_
from draftgate.languages import gettext as _
from draftgate.states import Code
from draftgate.views import EventView

WORDS = {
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
    "amendment_applied": N_("Asked again, and answered with the changed values"),
    "proposal_refused": N_("A proposal was refused"),
    "reject_refused": N_("A rejection was not counted"),
    "amend_refused": N_("A change of values was refused"),
    "grant_refused": N_("A standing grant was refused"),
    "revoke_refused": N_("Revoking its grant was refused"),
    "break_glass_refused": N_("Break-glass was refused"),
    "reveal_refused": N_("Revealing its values was refused"),
    "close_review_refused": N_("Closing the review was refused"),
    "withdraw_refused": N_("Taking back an approval was refused"),
    "veto_refused": N_("A veto was refused"),
    "mark_done_refused": N_("Marking it done was refused"),
    "cancel_refused": N_("Cancelling was refused"),
    "retry_refused": N_("A retry was refused"),
    "reopen_refused": N_("Lifting the rejection was refused"),
    "resolve_refused": N_("Settling its outcome was refused"),
    "execute_refused": N_("A request to run it was refused"),
    "claim_refused": N_("An agent's claim was refused"),
    "undo_refused": N_("An undo was refused"),
    "reconciled": N_("Looked for in the target again"),
    "erased": N_("Its content was erased"),
    "entry_damaged": N_("An event was changed outside the gateway"),
    # These belong to no run.
    "policy_adopted": N_("A tool's policy changed"),
    "books_reconciled": N_("Completed actions were checked against their targets"),
    "log_key_rotated": N_("The log got a new signing key"),
    "log_restored": N_("The log was restored from a backup"),
    "paused": N_("Writes were paused"),
    "resumed": N_("Writes were resumed"),
    "pause_refused": N_("Pausing or resuming was refused"),
    "person_added": N_("A person was added"),
    "person_enabled": N_("A person was enabled"),
    "person_disabled": N_("A person was disabled"),
    "agent_added": N_("An agent was added"),
    "agent_enabled": N_("An agent was enabled"),
    "agent_disabled": N_("An agent was disabled"),
    "roles_changed": N_("A person's roles changed"),
    "email_changed": N_("A person's mail address changed"),
    "account_linked": N_("An account was linked"),
    "account_unlinked": N_("An account was unlinked"),
    "token_created": N_("A token was made"),
    "token_revoked": N_("A token was revoked"),
    "link_used": N_("A one-time link was used"),
    "signed_out": N_("A session was ended"),
    "sign_in_refused": N_("A sign-in was refused"),
    "passkey_added": N_("A passkey was added"),
    "passkey_removed": N_("A passkey was removed"),
    "enrolment_refused": N_("A new passkey was refused"),
    "change_confirmed": N_("An admin confirmed a change"),
    "change_refused": N_("An admin's change was refused"),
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
    if step.type == "denied" and step.data.get("code") == Code.POLICY_DENIED:
        return _("Denied by policy")
    return _(WORDS[step.type]) if step.type in WORDS else step.type


def codes(step: EventView) -> list[str]:
    """What the words leave out, as the API spells it."""
    reason = step.data.get("code") or step.data.get("outcome") or step.data.get("reason")
    return [reason] if reason and reason != step.type else []


def deed(verb: str) -> str:
    """With a place for the person's `name`."""
    return _(_DEEDS[verb])
