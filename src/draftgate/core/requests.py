"""The steps for what a caller asks of an action, other than to approve it."""

from datetime import datetime

from msgspec.structs import replace

from draftgate.core import access, commands
from draftgate.core.action import Action, Event, Vote
from draftgate.core.passkeys import Unsound
from draftgate.core.steps import IDLE, Stepped, end, failure_of, noted
from draftgate.errors import (
    AlreadyDecided,
    ApprovalDenied,
    ApprovalExpired,
    ApprovalMismatch,
    DraftRefused,
    Forbidden,
    LostInRestore,
    NotFinished,
    OverBudget,
    PasskeyRefused,
    PasskeyRequired,
    PreviewOnly,
    ResultUnknown,
    StateChanged,
)
from draftgate.states import Code, State


def reject(action: Action, command: commands.Reject | commands.Veto, now: datetime) -> Stepped:
    by = command.by
    votes = (*action.votes, Vote(by.name, "reject", by.roles, command.note, now))
    return end(action, State.DENIED, Code.APPROVAL_DENIED, now, by.name, votes=votes)


def cancel(action: Action, command: commands.Cancel, now: datetime) -> Stepped:
    return end(noted(action, command, now), State.CANCELLED, Code.CANCELLED, now, command.by.name)


def reopen(action: Action, command: commands.Reopen, now: datetime) -> Stepped:
    """Lift a rejection. The action stays denied; the same request may be proposed again."""
    if action.rejection is None:
        raise AlreadyDecided(f"Nobody rejected this action itself. {action.error}")
    if action.reopened:
        return action, []
    return replace(noted(action, command, now), reopened=True), [Event("reopened", command.by.name)]


def execute(action: Action, command: commands.Execute, now: datetime) -> Stepped:
    if action.terms.by_hand:
        raise PreviewOnly(action_id=action.id)
    if action.terms.by_agent:
        raise Forbidden(f"{action.terms.tool} runs in its agent's process. Claim it instead.")
    return (action if action.requested else replace(action, requested=True)), []


def retry(action: Action, command: commands.Retry, now: datetime) -> Stepped:
    if action.approved_at is None:
        raise LostInRestore(action_id=action.id)
    if now >= action.expires_at:
        raise ApprovalExpired(action_id=action.id)
    if command.rejection:
        raise ApprovalDenied(command.rejection, action_id=action.id)
    if command.is_duplicate:
        raise StateChanged(
            "An identical action has happened, or may have. If this one is wanted too, propose it "
            "again, and a person will decide.",
            action_id=action.id,
        )
    if over := set(command.over_budget) - set(action.terms.over_budget):
        raise OverBudget(
            f'Budget "{min(over)}" has no room for it any more. Propose it again.',
            action_id=action.id,
        )
    again = replace(noted(action, command, now), state=State.APPROVED, code=None, resends=0, **IDLE)
    return again, [Event("retried", command.by.name)]


def resolve(action: Action, command: commands.Resolve, now: datetime) -> Stepped:
    # A finding that arrives twice, or from a page left open, must not settle a later attempt.
    if command.attempt not in (None, action.attempt) or (
        command.attempt is None and has_said(action, command)
    ):
        raise ApprovalMismatch(
            "The action has been tried again since that finding. Look in the target again, and "
            "write a new note."
        )
    happened = command.outcome == "happened"
    if action.lease_until and action.lease_until > now:
        raise ResultUnknown(
            "The tool is still running, and may yet write. Resolve it once the tool has "
            "stopped, or once the process that runs it has been killed.",
            action_id=action.id,
        )
    if action.has_happened and not happened:
        raise ApprovalMismatch("An earlier attempt has returned since, so it did happen.")
    if isinstance(signature := command.signature, Unsound):
        raise PasskeyRefused(signature.why, action_id=action.id)
    # A false "did not happen" and a retry are a second write.
    if not (happened or signature) and access.must_sign(command.by, commands.Resolve, action):
        raise PasskeyRequired(action_id=action.id)
    found = {"outcome": command.outcome, **({"passkey": signature.passkey} if signature else {})}
    state, code = (State.EXECUTED, None) if happened else (State.FAILED, failure_of(action))
    error = None if happened else f"{command.by.name} found that it did not happen."
    resolved, events = end(
        noted(action, command, now), state, code, now, command.by.name, error=error
    )
    return resolved, [Event("resolved", command.by.name, found), *events]


def undo(action: Action, command: commands.Undo, now: datetime) -> Stepped:
    if not action.terms.undoable:
        raise DraftRefused(f"{action.terms.tool} declares no way to undo it.")
    if action.holds_locks:
        raise NotFinished("It is still running, or being confirmed. Undo it once that is over.")
    if command.undo_id is None:
        return action, []
    asked = Event("undo_requested", command.by.name, {"by": command.undo_id})
    return replace(noted(action, command, now), undo_id=command.undo_id), [asked]


def has_said(action: Action, command: commands.Request) -> bool:
    said = (command.by.name, command.verb, command.note)
    return any((note.by, note.verb, note.text) == said for note in action.notes)
