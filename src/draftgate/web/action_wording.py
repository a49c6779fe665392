"""The action page's words for states and rules."""

import re
from datetime import datetime, timedelta
from unicodedata import east_asian_width

from draftgate.core.people import REQUESTER
from draftgate.display import visible
from draftgate.languages import N_, ngettext
from draftgate.languages import gettext as _
from draftgate.sheet import reasons
from draftgate.sheet.essentials import CAUSES
from draftgate.states import OPEN, Code, Effect, State
from draftgate.views import ActionView, RequirementView
from draftgate.web.wording import Notice, span, time_left

_WITHOUT_UNDO: dict[Effect, str] = {
    "read": N_("Only reads"),
    "reversible": N_("Undo by hand only"),
    "irreversible": N_("Cannot be undone"),
}

_UNCHECKED = N_("The gateway has not checked the target.")
STATES = {
    State.PENDING: Notice(
        "busy", N_("Waiting"), N_("Nothing runs until it has every approval it needs.")
    ),
    State.APPROVED: Notice("busy", N_("Approved"), N_("It is about to run.")),
    State.EXECUTING: Notice("busy", N_("Running"), N_("The outcome will appear here.")),
    State.EXECUTED: Notice("good", N_("Done, not verified"), _UNCHECKED),
    State.COMPLETED: Notice("good", N_("Done"), N_("It ran, and the target system confirms it.")),
    State.FAILED: Notice("bad", N_("Failed"), N_("It did not happen.")),
    State.UNKNOWN: Notice(
        "warn",
        N_("Outcome unknown"),
        N_(
            "It may or may not have happened, and the gateway cannot find out. A person must look "
            "in the target system, and record here what they found."
        ),
    ),
    State.DENIED: Notice("plain", N_("Rejected"), N_("It will not run.")),
    State.EXPIRED: Notice("plain", N_("Expired"), N_("Time ran out, so it will not run.")),
    State.CANCELLED: Notice("plain", N_("Cancelled"), N_("It was withdrawn, and will not run.")),
    State.INVALIDATED: Notice("warn", N_("Out of date"), N_("It will not run.")),
}

_INVALIDATIONS: dict[Code | None, str] = {
    **CAUSES,
    Code.POLICY_CHANGED: N_("The rules now ask for something else."),
    Code.AUTHORITY_LOST: N_("Someone behind it is disabled or has lost a role."),
    Code.RECORD_ALTERED: N_("Its record was changed outside the gateway. Tell an admin."),
}

# `display.result_parts` labels in English. This gets its labels into the catalog.
_RESULT_LABELS = (
    *(N_("Result"), N_("Error"), N_("Structured"), N_("Text"), N_("Image")),
    *(N_("Audio"), N_("Resource"), N_("Link"), N_("Other")),
)

_HEADLINE = 140  # columns: four lines on a phone
_UNFINISHED_WORD = re.compile(r"[!-~]+$")


def status(action: ActionView, reader: str, now: datetime) -> Notice:
    """Where an action stands, told to one person."""
    tone, title, detail = STATES[action.state]
    usual = Notice(tone, _(title), _(detail))
    votes = {vote.by: vote.decision for vote in action.approvals}
    match action.state:
        case State.APPROVED if held := hold(action, now):
            return held
        case State.PENDING if votes.get(reader) == "approve":
            return Notice(tone, _("You approved"), _("It still needs someone else."))
        case State.PENDING if reader == action.requester and "approve" not in action.can:
            return usual._replace(detail=_("You requested this, so someone else must approve it."))
        case State.PENDING if any(reader in need.authors for need in action.required):
            detail = _("Your change is more than you may approve yourself, so someone else must.")
            return usual._replace(detail=detail)
        case State.APPROVED if action.blocked_by:
            detail = _("It waits for another action that touches the same thing.")
            return usual._replace(detail=detail)
        case State.APPROVED if not action.in_progress:
            return usual._replace(detail=_("It runs when the agent asks for it."))
        case State.APPROVED if action.error:
            return usual._replace(detail=_("It could not start yet. The gateway will try again."))
        case State.UNKNOWN if action.next_check_at:
            detail = _("It may or may not have happened. The gateway is still checking by itself.")
            return usual._replace(detail=detail)
        case State.CANCELLED if action.replaced_by:
            detail = _("A person changed the values, so this version will not run.")
            return Notice("plain", _("Replaced"), detail)
        case State.EXPIRED if "mark_done" in action.can:
            detail = _("Its approval ran out, so do not do it now. If it was done, mark it done.")
            return usual._replace(detail=detail)
        case State.EXECUTED if action.by_hand:
            return usual._replace(title=_("Done by hand"))
        case State.EXECUTED if action.erred:
            is_read = action.effect == "read"
            detail = (
                _("It only reads.") if is_read else _("Look in the target before asking again.")
            )
            return Notice("bad", _("Answered with an error"), detail)
        case State.EXECUTED if action.next_check_at:
            detail = _("The tool answered, but the target system has not confirmed it yet.")
            return Notice("busy", _("Sent, still checking"), detail)
        case State.EXECUTED if action.effect == "read":
            return Notice("good", _("Done"), _("It only reads."))
        case State.EXECUTED if action.execute == "agent" and action.finished_at:
            return usual._replace(detail=_("The agent says so. Nothing has checked the target."))
        case State.DENIED if action.code is Code.POLICY_DENIED:
            return usual._replace(title=_("Denied by policy"), detail=_consequence(action))
        case State.DENIED if action.reopened:
            return usual._replace(detail=_("It will not run, but may now be requested again."))
        case State.DENIED if "reject" in votes.values():
            detail = _("%(name)s rejected it. It will not run.")
            return usual._replace(detail=detail % {"name": action.approvals[-1].by})
        case _ if cause := _INVALIDATIONS.get(action.code):
            detail = _("%(cause)s %(consequence)s")
            said = {"cause": _(cause), "consequence": _consequence(action)}
            return usual._replace(detail=detail % said)
    return usual


def wrote_nothing(action: ActionView) -> bool:
    """Whether the gateway stopped it. It cannot speak for a person, or for an altered record."""
    is_stopped = action.state is State.INVALIDATED or action.code is Code.POLICY_DENIED
    return is_stopped and not action.by_hand and action.code is not Code.RECORD_ALTERED


def _consequence(action: ActionView) -> str:
    is_sure = wrote_nothing(action)
    return _("Nothing was written, and it will not run.") if is_sure else _("It will not run.")


def reason(action: ActionView) -> str:
    """The action's `error`, if it adds to the status and is not meant for the tool's author."""
    error = action.error or ""
    is_said = (
        action.state is State.APPROVED
        or action.code is Code.TOOL_CHANGED
        or action.replaced_by
        or action.drift
        or (action.state is State.EXECUTED and (action.by_hand or action.next_check_at))
        or (action.erred and action.result is not None)
    )
    if is_said or re.search(rf"{re.escape(action.tool)} raised \w+\.", error):
        return ""
    return reasons.translated(error)


def hold(action: ActionView, now: datetime) -> Notice | None:
    """Why an approved action is not about to run, if a control keeps it back."""
    if action.state is not State.APPROVED:
        return None
    if action.runs_at and now < action.runs_at:
        detail = (
            _("It is approved. Wait %(span)s before doing it by hand: it can still be stopped.")
            if action.by_hand
            else _("It is approved, and can start in %(span)s. Until it does, it can be stopped.")
        )
        return Notice("busy", _("Cooling off"), detail % {"span": span(action.runs_at - now)})
    if action.by_hand:
        detail = _("The gateway does not run this tool. A person does it, and marks it done here.")
        return Notice("warn", _("To do by hand"), detail)
    if action.paused:
        detail = _(
            "It is approved, and runs when writes are resumed, unless it has expired by then."
        )
        return Notice("warn", _("Paused"), detail)
    return None


def clock(action: ActionView, now: datetime) -> str:
    """The time that matters now, if any does."""
    if action.state is State.APPROVED and action.runs_at and now < action.runs_at:
        return _("held for %(span)s") % {"span": span(action.runs_at - now)}
    if action.state in OPEN or "retry" in action.can:
        return time_left(action.expires_at, now)
    return ""


def delay(seconds: float) -> str:
    """A rule's own figure, so it is not rounded as a countdown is."""
    if seconds % 60 or (seconds > 48 * 3600 and seconds % (24 * 3600)):
        return str(timedelta(seconds=seconds))
    return span(timedelta(seconds=seconds))


def headline(summary: str) -> str:
    """As much of a summary as leaves room on a phone. It never ends inside a number."""
    room = _HEADLINE
    for index, character in enumerate(summary):
        room -= 2 if east_asian_width(character) in "WF" else len(visible(character))
        if room < 0:
            start = summary[:index]
            kept = _UNFINISHED_WORD.sub("", start) or start.rstrip("0123456789.,")
            return kept.rstrip() + " …"
    return summary


def rejection(action: ActionView, rejections: list[ActionView]) -> datetime | None:
    """When one that touched the same thing was last rejected.

    A warning on everything that its requester asks for afterwards would soon go unread.
    """
    scope = set(action.scope or ())
    close = [
        one for one in rejections if scope & {*(one.scope or ())} or one.params == action.params
    ]
    return max(map(_rejected_at, close), default=None)


def _rejected_at(action: ActionView) -> datetime:
    return max((vote.at for vote in action.approvals), default=action.created_at)


def leeway(need: RequirementView, reader: str) -> str:
    """What a rule lets an editor change, and still count as one of its approvers."""
    names = {"lower": ", ".join(need.may_lower), "edit": ", ".join(need.may_edit)}
    if REQUESTER in need.roles:
        return _("You may change any value, and still approve.")
    if reader in need.authors:
        return _("Your earlier change already means that someone else must approve.")
    if need.may_lower and need.may_edit:
        return _("You may lower %(lower)s or change %(edit)s, and nothing else.") % names
    if need.may_lower:
        return _("You may lower %(lower)s, and change nothing else.") % names
    if need.may_edit:
        return _("You may change %(edit)s, and nothing else.") % names
    return _("Nothing: after any change, your approval will not count.")


def effect(action: ActionView) -> str:
    return _("Can be undone") if action.undoable else _(_WITHOUT_UNDO[action.effect])


def requirement(need: RequirementView) -> str:
    """Whom a rule asks for, in a sentence."""
    roles = [role for role in need.roles if role != REQUESTER]
    if not roles:
        return _("Needs the requester.")
    if REQUESTER in need.roles:
        words = ngettext(
            "Needs %(count)s person with the role %(roles)s, or the requester.",
            "Needs %(count)s people with the role %(roles)s, of whom one may instead be the "
            "requester.",
            need.quorum,
        )
    else:
        words = ngettext(
            "Needs %(count)s person with the role %(roles)s.",
            "Needs %(count)s people with the role %(roles)s.",
            need.quorum,
        )
    return words % {"count": need.quorum, "roles": _(" or ").join(roles)}
