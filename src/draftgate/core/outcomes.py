"""Binding an action's result and evidence to the log, which must not hold them."""

from typing import Any

from msgspec.structs import replace

from draftgate.canonical import digest, encode
from draftgate.core.action import Action, Event

PARTS = ("result", "evidence")


def salted(salt: str, content: bytes) -> str:
    """Without the salt, which only the action's terms hold, the content cannot be guessed."""
    return digest(salt.encode() + content)


def digest_of(value: Any, salt: str) -> str | None:
    return None if value is None else salted(salt, encode(value))


def bound(before: Action, after: Action, events: list[Event]) -> list[Event]:
    """A step's events, the last with the digest of each part that the step has changed."""
    if before.result is after.result and before.evidence is after.evidence:
        return events
    if not (events and (salt := after.terms.salt)):  # they are being dropped
        return events
    changed = (part for part in PARTS if getattr(after, part) is not getattr(before, part))
    digests = {part: digest_of(getattr(after, part), salt) for part in changed}
    return [*events[:-1], replace(events[-1], data=events[-1].data | digests)]
