"""Words that many pages share. The gateway's own refusals are written for agents."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from draftgate import errors
from draftgate.errors import Problem
from draftgate.languages import N_, spoken
from draftgate.languages import gettext as _
from draftgate.sheet import reasons
from draftgate.views import ActionView, PauseView


class Notice(NamedTuple):
    tone: Literal["plain", "busy", "good", "warn", "bad"]
    title: str
    detail: str


RISKS = {"high": N_("High risk"), "medium": N_("Medium risk"), "low": N_("Low risk")}

GRANT_STATES = {
    "active": Notice("good", N_("Active"), ""),
    "used_up": Notice("plain", N_("Used up"), ""),
    "revoked": Notice("plain", N_("Revoked"), ""),
    "authority_lost": Notice("warn", N_("Void"), N_("Its maker is disabled or has lost a role.")),
}

_FIELDS = {
    "note": N_("Check your note"),
    "reason": N_("Give a reason"),
    "uses": N_("Check the number of uses"),
    "lasts": N_("Check how long it lasts"),
    "tool": N_("Check the tool"),
    "tools": N_("Check the tool"),
    "agent": N_("Check the agent"),
    "name": N_("Check the name"),
    "role": N_("Check the roles"),
    "email": N_("Check the mail address"),
    "actions": N_("Check your selection"),
}

_NOT_DONE, _NOT_SIGNED = N_("That was not done"), N_("That was not signed")
# A title and an explanation, in place of advice that is meant for an agent.
_RETOLD: dict[type[Problem], tuple[str, str]] = {
    errors.ApprovalExpired: (
        N_("Too late: this has expired"),
        N_("The agent can request it again."),
    ),
    errors.ApprovalMismatch: (
        N_("Your page was out of date"),
        N_("Your approval was not counted. Read the action again, and then decide."),
    ),
    errors.NotFound: (N_("Not found"), N_("This does not exist, or it is not yours to see.")),
    errors.Amended: (
        N_("Already replaced"),
        N_("Someone changed the values. Open the new version."),
    ),
    errors.ReviewOverdue: (
        N_("Your last break-glass is not reviewed"),
        N_("Its review is overdue. One of its approvers or an admin must close it first."),
    ),
    errors.RolesLapsed: (N_("Your roles have lapsed"), N_("Sign in again through the provider.")),
    errors.Unavailable: (N_("The gateway is busy or away"), N_("Trying again shortly is safe.")),
}
# The gateway's own words say more. Where they have no translation, this explanation goes first.
_INTRODUCED: dict[type[Problem], tuple[str, str]] = {
    errors.AlreadyDecided: (N_("Already decided"), N_("It was decided in the meantime.")),
    errors.SelfApproval: (_NOT_DONE, N_("You had a part in this, so someone else must approve.")),
    errors.Forbidden: (_NOT_DONE, N_("You are not allowed to do this.")),
    errors.InvalidInput: (_NOT_DONE, N_("Something that you entered is missing or not valid.")),
    errors.PasskeyRequired: (_NOT_SIGNED, N_("Sign this with your passkey.")),
    errors.PasskeyRefused: (_NOT_SIGNED, N_("The passkey was not accepted.")),
    errors.RevealRequired: (N_("Reveal it first"), N_("Some values are masked that you must see.")),
    errors.PolicyDenied: (_NOT_DONE, N_("The rules do not allow this.")),
    errors.ApprovalDenied: (_NOT_DONE, N_("A person has rejected this.")),
    errors.Cancelled: (_NOT_DONE, N_("The request was withdrawn.")),
    errors.DraftRefused: (_NOT_DONE, N_("The tool cannot draft this.")),
    errors.StateChanged: (_NOT_DONE, N_("The target has changed, so nothing ran.")),
    errors.OverBudget: (_NOT_DONE, N_("The budget has no room for it.")),
    errors.RateLimited: (_NOT_DONE, N_("There have been too many requests. Try again later.")),
}


def _translated(detail: str) -> str:
    return _(reasons.translated(detail))


def refusal(problem: Problem) -> Notice:
    kind = type(problem)
    if kind in _RETOLD:
        return Notice("bad", *map(_, _RETOLD[kind]))
    usual = N_("Something went wrong") if problem.status >= 500 else _NOT_DONE
    title, explanation = _INTRODUCED.get(kind, (usual, ""))
    if kind is errors.InvalidInput and (field := problem.extra.get("field")) in _FIELDS:
        why = _translated(problem.detail.removeprefix(f"{field}: ").strip())
        stop = "" if why.endswith((".", "?")) or not why.isascii() else "."
        title, detail = _FIELDS[field], why[:1].upper() + why[1:] + stop
    else:
        detail = _translated(problem.detail)
    if explanation and spoken() != "en" and detail.isascii():
        if names := problem.extra.get("decided_by"):
            detail = _("It was decided by %(names)s.") % {"names": ", ".join(names)}
        else:
            detail = f"{_(explanation)}\n{detail}"
    return Notice("bad", _(title), detail)


def paused(pause: PauseView) -> str:
    names = {"agent": pause.agent, "tool": pause.tool}
    if pause.tool and pause.agent:
        return _("Writes by %(agent)s with %(tool)s are paused") % names
    if pause.tool:
        return _("Writes with %(tool)s are paused") % names
    if pause.agent:
        return _("Writes by %(agent)s are paused") % names
    return _("All writes are paused")


def whose_turn(unknown: ActionView) -> str:
    if unknown.next_check_at:
        return _("Still checking")
    return _("Needs you") if "resolve" in unknown.can else _("Needs someone else")


def time_left(deadline: datetime, now: datetime) -> str:
    return _("%(span)s left") % {"span": span(deadline - now)}


def time_ago(moment: datetime, now: datetime) -> str:
    if now - moment < timedelta(minutes=1):
        return _("just now")
    return _("%(span)s ago") % {"span": span(now - moment)}


def span(length: timedelta) -> str:
    """Rounded down, so that nobody believes they have longer than they do."""
    hours, minutes = divmod(int(max(length.total_seconds(), 0)) // 60, 60)
    parts = {"days": hours // 24, "hours": hours, "minutes": minutes}
    if hours >= 48:
        return _("%(days)s days") % parts
    if hours:
        return (_("%(hours)s h %(minutes)s min") if minutes else _("%(hours)s h")) % parts
    return _("%(minutes)s min") % parts if minutes else _("under a minute")
