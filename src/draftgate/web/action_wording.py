"""The action page's words for states, rules and events."""

from datetime import datetime

from draftgate.core.people import REQUESTER
from draftgate.states import Code, Effect, State
from draftgate.views import ActionView, EventView, RequirementView
from draftgate.web.wording import Notice, span

_WITHOUT_UNDO: dict[Effect, str] = {
    "read": "Only reads",
    "reversible": "Reversible, but has no undo here",
    "irreversible": "Cannot be undone",
}

VERBS = {
    "approve": "approved",
    "reject": "rejected",
    "cancel": "cancelled",
    "retry": "retried",
    "reopen": "reopened",
    "resolve": "resolved",
    "undo": "asked for an undo",
    "withdraw": "took back their approval",
    "amend": "changed the values",
    "close_review": "closed the review",
    "mark_done": "did it by hand",
}

_STATES = {
    State.PENDING: Notice("busy", "Waiting", "Nothing runs until it has every approval it needs."),
    State.APPROVED: Notice("busy", "Approved", "It is about to run."),
    State.EXECUTING: Notice("busy", "Running", "The outcome will appear here."),
    State.EXECUTED: Notice("good", "Done, not verified", "The gateway has not checked the target."),
    State.COMPLETED: Notice("good", "Done", "It ran, and the target system confirms it."),
    State.FAILED: Notice("bad", "Failed", "It did not happen."),
    State.UNKNOWN: Notice(
        "warn",
        "Outcome unknown",
        "It may or may not have happened, and the gateway cannot find out. A person must look in "
        "the target system, and record here what they found.",
    ),
    State.DENIED: Notice("plain", "Rejected", "It will not run."),
    State.EXPIRED: Notice("plain", "Expired", "Time ran out, so it will not run."),
    State.CANCELLED: Notice("plain", "Cancelled", "It was withdrawn, and will not run."),
    State.INVALIDATED: Notice("warn", "Out of date", "It will not run."),
}

_INVALIDATIONS: dict[Code | None, str] = {
    Code.STATE_CHANGED: "The target changed after this was drafted.",
    Code.TOOL_CHANGED: "The tool changed after this was drafted.",
    Code.POLICY_CHANGED: "The rules now ask for something else.",
    Code.AUTHORITY_LOST: "Someone behind it is disabled or has lost a role.",
    Code.RECORD_ALTERED: "Its record was changed outside the gateway. Tell an admin.",
}

_EVENTS = {
    "previewed": "Drafted",
    "vote_recorded": "Approved, with more to come",
    "policy_allowed": "Checked again and authorized",
    "write_requested": "Sent to the target",
    "write_returned": "The target answered",
    "external_state_verified": "Found in the target",
    "absence_verified": "Not in the target, and can no longer land",
    "resent": "Repeated under the same key",
    "resend_refused": "Not sent again",
    "restored": "Restored from a backup",
    "blocked": "Queued behind another action",
    "unknown": "Outcome unknown",
    "amended": "Values changed",
    "glass_broken": "Approvers skipped by break-glass",
    "grant_created": "Standing grant made",
    "grant_revoked": "Standing grant revoked",
    "grant_used": "Allowed by a standing grant",
    "held": "Held by a pause",
    "vote_withdrawn": "Approval taken back",
}


def status(action: ActionView, reader: str, now: datetime) -> Notice:
    """Where an action stands, told to one person."""
    usual = _STATES[action.state]
    votes = {vote.by: vote.decision for vote in action.approvals}
    match action.state:
        case State.APPROVED if held := hold(action, now):
            return held
        case State.PENDING if votes.get(reader) == "approve":
            return usual._replace(title="You approved", detail="It still needs someone else.")
        case State.PENDING if reader == action.requester and "approve" not in action.can:
            return usual._replace(detail="You requested this, so someone else must approve it.")
        case State.PENDING if any(reader in need.authors for need in action.required):
            detail = "Your change is more than you may approve yourself, so someone else must."
            return usual._replace(detail=detail)
        case State.APPROVED if action.blocked_by:
            return usual._replace(detail="It waits for another action that touches the same thing.")
        case State.APPROVED if not action.in_progress:
            return usual._replace(detail="It runs when the agent asks for it.")
        case State.UNKNOWN if action.next_check_at:
            detail = "It may or may not have happened. The gateway is still checking by itself."
            return usual._replace(detail=detail)
        case State.CANCELLED if action.replaced_by:
            detail = "A person changed the values, so this version will not run."
            return Notice("plain", "Replaced", detail)
        case State.EXPIRED if "mark_done" in action.can:
            detail = "Its approval ran out, so do not do it now. If it was done, mark it done."
            return usual._replace(detail=detail)
        case State.EXECUTED if action.by_hand:
            return Notice("good", "Done by hand", "The gateway has not checked the target.")
        case State.EXECUTED if action.erred:
            is_read = action.effect == "read"
            detail = "It only reads." if is_read else "Look in the target before asking again."
            return Notice("bad", "Answered with an error", detail)
        case State.EXECUTED if action.next_check_at:
            detail = "The tool answered, but the target system has not confirmed it yet."
            return Notice("busy", "Sent, still checking", detail)
        case State.EXECUTED if action.effect == "read":
            return Notice("good", "Done", "It only reads.")
        case State.DENIED if action.code is Code.POLICY_DENIED:
            return usual._replace(title="Denied by policy")
        case State.DENIED if action.reopened:
            return usual._replace(detail="It will not run, but may now be requested again.")
        case State.DENIED if "reject" in votes.values():
            return usual._replace(detail=f"{action.approvals[-1].by} rejected it. {usual.detail}")
        case _ if cause := _INVALIDATIONS.get(action.code):
            return usual._replace(detail=f"{cause} {usual.detail}")
    return usual


def hold(action: ActionView, now: datetime) -> Notice | None:
    """Why an approved action is not about to run, if a control keeps it back."""
    if action.state is not State.APPROVED:
        return None
    if action.runs_at and now < action.runs_at:
        wait = span(action.runs_at - now)
        detail = (
            f"It is approved. Wait {wait} before doing it by hand: it can still be stopped."
            if action.by_hand
            else f"It is approved, and can start in {wait}. Until it does, it can be stopped."
        )
        return Notice("busy", "Cooling off", detail)
    if action.by_hand:
        detail = "The gateway does not run this tool. A person does it, and marks it done here."
        return Notice("warn", "To do by hand", detail)
    if action.paused:
        detail = "It is approved, and runs when writes are resumed, unless it has expired by then."
        return Notice("warn", "Paused", detail)
    return None


def leeway(need: RequirementView, reader: str) -> str:
    """What a rule lets an editor change, and still count as one of its approvers."""
    lower, edit = ", ".join(need.may_lower), ", ".join(need.may_edit)
    if REQUESTER in need.roles:
        return "You may change any value, and still approve."
    if reader in need.authors:
        return "Your earlier change already means that someone else must approve."
    if lower and edit:
        return f"You may lower {lower} or change {edit}, and nothing else."
    if lower:
        return f"You may lower {lower}, and change nothing else."
    if edit:
        return f"You may change {edit}, and nothing else."
    return "Nothing: after any change, your approval will not count."


def effect(action: ActionView) -> str:
    return "Can be undone" if action.undoable else _WITHOUT_UNDO[action.effect]


def requirement(need: RequirementView) -> str:
    """Whom a rule asks for, in a sentence."""
    who = ["the requester"] if REQUESTER in need.roles else []
    if roles := [role for role in need.roles if role != REQUESTER]:
        people = "1 person" if need.quorum == 1 else f"{need.quorum} people"
        who.insert(0, f"{people} with the role {' or '.join(roles)}")
    apart = ", counted for no other rule" if need.distinct else ""
    joint = ", or " if need.quorum == 1 else ", of whom one may instead be "
    return f"Needs {joint.join(who)}{apart}."


def event(step: EventView) -> str:
    words = _EVENTS.get(step.type) or step.type.replace("_", " ").capitalize()
    reason = step.data.get("code") or step.data.get("outcome")
    return f"{words} ({reason.replace('_', ' ')})" if reason and reason != step.type else words
