"""Erasing a finished action. `erase` is a step, as in `steps`.

What stays is listed here by name, so a field that is added later goes unless someone says
otherwise. Beside that, the gateway keeps keyed tags of its values, each only for as long as it
stops a write. `needs` says which.
"""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from draftgate.core import commands
from draftgate.core.action import REJECTION_HOLDS, Action, Event, Terms
from draftgate.core.amendments import Edit
from draftgate.core.calls import still_answers
from draftgate.core.steps import Stepped
from draftgate.display import moment
from draftgate.states import State

SUMMARY = "Its content was erased."
# What a caller may still ask. None needs its content, and none can make it run.
STILL_OPEN = (commands.Reopen, commands.Cancel, commands.Execute)
UNFINISHED = (State.PENDING, State.APPROVED, State.EXECUTING, State.UNKNOWN)

_STRIKE_HOLDS = timedelta(days=1)
_DELIVERY_HOLDS = timedelta(hours=1)  # a retry may have crossed the answer on its way

_KEPT_TERMS = (
    *("id", "tenant", "requester", "requester_roles", "agent", "run_id", "names_run"),
    *("tool", "upstream", "tool_version", "policy_version", "risk", "effect", "undoable"),
    *("undoes", "replaces", "decision", "rules", "required", "over_budget", "grant"),
    *("delay", "use_within", "by_hand", "execute", "until_delivered", "maximum_uses"),
    *("idempotency_key", "created_at", "expires_at"),
)
_KEPT_PROGRESS = (
    *("digest", "state", "code", "reopened", "has_made_grant", "revealed_to", "altered"),
    *("approved_at", "use_by", "replaced_by", "replaced_at", "undo_id", "requested"),
    *("attempt", "node", "stragglers", "has_happened", "resends", "no_resend"),
    *("first_sent_at", "sent_at", "finished_at", "ended_at", "erased_at"),
    *("erred", "may_double", "delivered", "delivered_at"),
)


class Needs(NamedTuple):
    """Which of an erased action's keyed tags still stop a write."""

    calls: bool
    fingerprint: bool
    doubt: bool
    strikes: bool
    until: datetime | None
    """When one of them next lapses by the clock."""


def erase(action: Action, command: commands.Erase, now: datetime) -> Stepped:
    is_too_recent = command.before and (action.rests_since or now) > command.before
    if action.erased_at or is_too_recent or obstacle(action, now):
        return action, []
    erased = pared(replace(action, erased_at=now), now)
    return erased, [Event("erased", data={"reason": command.reason})]


def obstacle(action: Action, now: datetime) -> str | None:
    """Why its content is still needed, if it is."""
    if action.state is State.UNKNOWN:
        return "Its outcome is unknown. Resolve it first."
    if action.state in UNFINISHED:
        return f"It is {action.state}. Let it finish, or cancel it."
    if action.holds_locks:
        return "Its tool is still running, or its effect is still being confirmed."
    if action.under_review:
        return "The review of its break-glass is open. Close that first."
    if action.share is not None:
        return None
    if action.terms.by_hand and action.doubted_until and now < action.doubted_until:
        return f"It may yet be marked done by hand, until {moment(action.doubted_until)}."
    if action.stragglers and action.terms.charges:
        window = max(charge.window for charge in action.terms.charges)
        if now < (until := (action.sent_at or action.terms.created_at) + window):
            return f"A lost attempt may yet answer, and count in a budget, until {moment(until)}."
    return None


def pared(action: Action, now: datetime) -> Action:
    """An erased action, less whatever a step has put into it and whatever has lapsed."""
    needed, glass = needs(action, now), action.glass
    bare = Action(
        **_members(action, _KEPT_PROGRESS),
        terms=_bare_terms(action.terms, needed),
        votes=tuple(replace(vote, note=None) for vote in action.votes),
        notes=tuple(replace(note, text="") for note in action.notes),
        glass=glass and replace(glass, reason=""),
        doubted_until=action.doubted_until if needed.doubt else None,
        forget_at=needed.until,
    )
    return action if bare == action else bare


def needs(action: Action, now: datetime) -> Needs:
    def ahead(start: datetime | None, length: timedelta = timedelta()) -> datetime | None:
        return start + length if start and now < start + length else None

    rejection = None if action.reopened else action.rejection
    doubt = ahead(action.doubted_until) if action.terms.fingerprint else None
    strikes = ahead(rejection.at if rejection else None, _STRIKE_HOLDS)
    delivery = ahead(action.delivered_at, _DELIVERY_HOLDS) if action.terms.until_delivered else None
    may_turn_out_to_have_run = bool(action.stragglers) and action.share is None
    calls = still_answers(action, now) or may_turn_out_to_have_run or bool(delivery)
    # An error answer is doubted from when it is delivered.
    will_be_doubted = calls and action.may_double and action.terms.until_delivered
    ends = (doubt, strikes, delivery, ahead(action.replaced_at, REJECTION_HOLDS))
    return Needs(
        calls,
        action.answers_twins or may_turn_out_to_have_run or will_be_doubted or bool(doubt),
        bool(doubt),
        bool(strikes),
        min(filter(None, ends), default=None),
    )


def _bare_terms(terms: Terms, needed: Needs) -> Terms:
    return Terms(
        **_members(terms, _KEPT_TERMS),
        # A caller may have made it from the values. Only that there was one matters now.
        call_id=None if terms.call_id is None else "",
        params={},
        summary=SUMMARY,
        scope=[],
        fingerprint=terms.fingerprint if needed.fingerprint else "",
        locks=(),
        edits=tuple(Edit(edit.by, (), ()) for edit in terms.edits),
    )


def _members(record: Action | Terms, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
