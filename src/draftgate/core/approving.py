"""What it takes to authorize an action, and the step that does. See `steps`."""

from datetime import datetime

from msgspec.structs import replace

from draftgate.canonical import JsonObject
from draftgate.core import access, authority
from draftgate.core.action import Action, Event, Vote
from draftgate.core.commands import Approve, Authorize
from draftgate.core.passkeys import Signature, Unsound
from draftgate.core.steps import Stepped, authorize
from draftgate.errors import ApprovalMismatch, PasskeyRefused, PasskeyRequired, RevealRequired


def require_digest(action: Action, digest: str) -> None:
    if digest != action.digest:
        raise ApprovalMismatch(
            "That is not this action's digest. Read the action again, and decide on what it shows."
        )


def require_seen(action: Action, command: Authorize) -> None:
    """Only someone who was shown this very action, whole, may authorize it."""
    require_digest(action, command.digest)
    if hidden := action.obscured_from(command.by.name):
        raise RevealRequired(
            f"A sensitive value also masks {', '.join(hidden)}. Reveal it in the inbox first."
        )


def signature_of(action: Action, command: Authorize) -> Signature | None:
    """A bad one is refused even where none is needed."""
    if isinstance(command.signature, Unsound):
        raise PasskeyRefused(command.signature.why, action_id=action.id)
    if command.signature is None and access.must_sign(command.by, type(command), action):
        raise PasskeyRequired(action_id=action.id)
    return command.signature


def proof(command: Authorize, signature: Signature | None) -> JsonObject:
    """What the event says."""
    signed = {"passkey": signature.passkey, "signature": signature.digest} if signature else {}
    return {"digest": command.digest, "roles": list(command.by.roles), **signed}


def approve(action: Action, command: Approve, now: datetime) -> Stepped:
    require_seen(action, command)
    if (by := command.by).name in action.approvers:
        return action, []
    signature = signature_of(action, command)
    vote = Vote(by.name, "approve", by.roles, command.note, now, signature)
    voted = replace(action, votes=(*action.votes, vote))
    if authority.unmet(voted):
        return voted, [Event("vote_recorded", by.name, proof(command, signature))]
    return authorize(voted, now), [Event("approved", by.name, proof(command, signature))]
