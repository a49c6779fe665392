"""Amending, breaking glass, granting and withdrawing. These are steps, as in `steps`."""

from datetime import datetime

from msgspec.structs import replace

from draftgate.core import approving, authority, commands
from draftgate.core.action import PAUSED, Action, BrokenGlass, Event, Vote
from draftgate.core.amendments import MOST_EDITS
from draftgate.core.recheck import objection_to_resending
from draftgate.core.steps import IDLE, Stepped, authorize, end, noted
from draftgate.errors import AlreadyDecided, DraftRefused, Forbidden, PasskeyRequired, ReviewOverdue
from draftgate.states import Code, State


def amend(action: Action, command: commands.Amend, now: datetime) -> Stepped:
    approving.require_digest(action, command.digest)
    if action.terms.undoes:
        raise DraftRefused("An undo has its original's parameters, so it cannot be amended.")
    if len(action.terms.edits) >= MOST_EDITS:
        raise DraftRefused(f"It has been amended {MOST_EDITS} times. Propose it afresh.")
    if (new := command.replacement) is None:
        return action, []
    by, changed = command.by.name, ", ".join(new.edits[-1].changed)
    ended, events = end(
        noted(action, command, now),
        State.CANCELLED,
        Code.AMENDED,
        now,
        by,
        replaced_by=new.id,
        replaced_at=now,
        error=f"{by} changed {changed}, and action {new.id} replaces this one.",
    )
    return ended, [Event("amended", by, {"replaced_by": new.id}), *events]


def break_glass(action: Action, command: commands.BreakGlass, now: datetime) -> Stepped:
    approving.require_seen(action, command)
    if action.glass:  # and then someone took back a vote that another rule needs
        raise AlreadyDecided(
            f"{action.glass.by} has already broken the glass.", decided_by=[action.glass.by]
        )
    if command.overdue:
        raise ReviewOverdue(
            f"The review of your last use, on action {command.overdue}, is overdue. "
            "One of its approvers or an admin must close that first.",
            action_id=command.overdue,
        )
    by, signature = command.by, approving.signature_of(action, command)
    review_by = now + command.review_within
    glass = BrokenGlass(by.name, by.roles, command.note or "", now, review_by, signature=signature)
    if left := authority.unbreakable(by, action):
        raise Forbidden(
            f'Rule "{left[0].rule}" lets none of your roles skip it. It must be met first.'
        )
    alerted = sorted({role for need in action.terms.required for role in need.roles})
    proof = approving.proof(command, signature) | {"alerted": alerted}
    return authorize(replace(action, glass=glass), now), [Event("glass_broken", by.name, proof)]


def close_review(action: Action, command: commands.CloseReview, now: datetime) -> Stepped:
    glass, by = action.glass, command.by.name
    if glass is None:
        raise AlreadyDecided("Nobody broke the glass for this action, so it has no review.")
    if glass.closed_by == by:
        return action, []
    if glass.closed_by:
        raise AlreadyDecided(f"{glass.closed_by} has closed it.", decided_by=[glass.closed_by])
    closed = replace(noted(action, command, now), glass=replace(glass, closed_by=by))
    return closed, [Event("review_closed", by)]


def grant(action: Action, command: commands.ApproveAlike, now: datetime) -> Stepped:
    if any(need.passkey for need in action.terms.required):
        raise PasskeyRequired("No grant stands in for a passkey. Approve this action alone.")
    if not action.may_be_granted:
        raise Forbidden("Its rules allow no standing grant. Approve this action alone.")
    if not authority.is_enough_alone(command.by, action):
        raise Forbidden("A grant never covers an action that needs anyone besides you.")
    approved, events = approving.approve(action, command, now)
    return replace(approved, has_made_grant=True), events


def withdraw(action: Action, command: commands.Withdraw, now: datetime) -> Stepped:
    by = command.by
    if by.name not in action.approvers:
        return action, []
    after = replace(
        action, votes=(*action.votes, Vote(by.name, "withdraw", by.roles, command.note, now))
    )
    if authority.unmet(after):
        after = replace(
            after, state=State.PENDING, approved_at=None, use_by=None, error=None, **IDLE
        )
    return after, [Event("vote_withdrawn", by.name)]


def mark_done(action: Action, command: commands.MarkDone, now: datetime) -> Stepped:
    """Also after it has lapsed: what a person did must not be asked for again."""
    if not (action.terms.by_hand and action.approved_at):
        raise Forbidden("Only an approved action of a preview-only tool is done by hand.")
    by = command.by.name
    done, events = end(
        noted(action, command, now),
        State.EXECUTED,
        None,
        now,
        by,
        sent_at=now,
        finished_at=now,
        error=f"{by} did it by hand, so there is no result.",
    )
    return done, [Event("done_by_hand", by), *events]


def reveal(action: Action, command: commands.Reveal, now: datetime) -> Stepped:
    by = command.by.name
    seen = replace(action, revealed_to=tuple(sorted({*action.revealed_to, by})))
    return seen, [Event("revealed", by)]


def vet(action: Action, command: commands.Vet, now: datetime) -> Stepped:
    if found := objection_to_resending(action, command, max(now, action.runs_at or now)):
        code = Code.POLICY_CHANGED if found[0] is Code.POLICY_DENIED else found[0]
        return end(action, State.INVALIDATED, code, now, error=found[1])
    return action, []


def hold(action: Action, command: commands.Hold, now: datetime) -> Stepped:
    if action.waits_for == PAUSED:
        return action, []
    return replace(action, **IDLE | {"waits_for": PAUSED}), [Event("held")]
