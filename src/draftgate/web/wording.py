"""Words that many pages share. The gateway's own refusals are written for agents."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from draftgate import errors
from draftgate.errors import Problem
from draftgate.languages import gettext
from draftgate.views import ActionView, PauseView


class Notice(NamedTuple):
    tone: Literal["plain", "busy", "good", "warn", "bad"]
    title: str
    detail: str


LISTS = {
    "waiting": "Waiting for you",
    "attention": "Needs attention",
    "reviews": "Break-glass to review",
    "approved": "Approved, not started",
    "history": "History",
}

GRANT_STATES = {
    "active": Notice("good", "Active", ""),
    "used_up": Notice("plain", "Used up", ""),
    "revoked": Notice("plain", "Revoked", ""),
    "authority_lost": Notice("warn", "Void", "Its maker is disabled or has lost a role."),
}

_FIELDS = {
    "note": "Check your note",
    "reason": "Give a reason",
    "uses": "Check the number of uses",
    "lasts": "Check how long it lasts",
    "tool": "Check the tool",
    "agent": "Check the agent",
}


def paused(pause: PauseView) -> str:
    if pause.tool and pause.agent:
        return f"Writes by {pause.agent} with {pause.tool} are paused"
    if pause.tool:
        return f"Writes with {pause.tool} are paused"
    return f"Writes by {pause.agent} are paused" if pause.agent else "All writes are paused"


def whose_turn(unknown: ActionView) -> str:
    if unknown.next_check_at:
        return "Still checking"
    return "Needs you" if "resolve" in unknown.can else "Needs someone else"


def refusal(problem: Problem) -> Notice:
    match problem:
        case errors.ApprovalExpired():
            title, detail = "Too late: this has expired", "The agent can request it again."
        case errors.ApprovalMismatch():
            title = "Your page was out of date"
            detail = "Your approval was not counted. Read the action below, and decide again."
        case errors.AlreadyDecided():
            title, detail = "Already decided", problem.detail
        case errors.NotFound():
            title, detail = "Not found", "This does not exist, or it is not yours to see."
        case errors.InvalidInput() if (field := problem.extra.get("field")) in _FIELDS:
            why = problem.detail.removeprefix(f"{field}: ").strip()
            stop = "" if why.endswith((".", "?")) else "."
            title, detail = _FIELDS[field], why[:1].upper() + why[1:] + stop
        case errors.Amended():
            title, detail = "Already replaced", "Someone changed the values. Open the new version."
        case errors.ReviewOverdue():
            title = "Your last break-glass is not reviewed"
            detail = "Its review is overdue. One of its approvers or an admin must close it first."
        case errors.PasskeyRequired() | errors.PasskeyRefused():
            title, detail = gettext("That was not signed"), gettext(problem.detail)
        case errors.Unavailable():
            title, detail = "The gateway is busy or away", "Trying again shortly is safe."
        case _ if problem.status >= 500:
            title, detail = "Something went wrong", problem.detail
        case _:
            title, detail = "That was not done", problem.detail
    return Notice("bad", title, detail)


def time_left(deadline: datetime, now: datetime) -> str:
    return f"{span(deadline - now)} left"


def time_ago(moment: datetime, now: datetime) -> str:
    return f"{span(now - moment)} ago" if now - moment >= timedelta(minutes=1) else "just now"


def span(length: timedelta) -> str:
    """Rounded down, so that nobody believes they have longer than they do."""
    hours, minutes = divmod(int(max(length.total_seconds(), 0)) // 60, 60)
    if hours >= 48:
        return f"{hours // 24} days"
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min" if minutes else "under a minute"
