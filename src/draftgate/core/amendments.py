"""What an editor changed, and which rules they can therefore no longer approve under."""

from collections.abc import Sequence
from dataclasses import replace as replace_fields
from decimal import Decimal, InvalidOperation
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from draftgate.canonical import JsonObject, same
from draftgate.core.people import REQUESTER
from draftgate.core.policy import Verdict
from draftgate.core.quorum import Requirement

MOST_EDITS = 20


class Edit(Struct, frozen=True):
    by: str
    changed: tuple[str, ...]
    lowered: tuple[str, ...]
    """Those of the changed parameters that went down, and not below zero."""

    def is_within(self, need: Requirement) -> bool:
        free = {*need.may_edit, *(name for name in self.lowered if name in need.may_lower)}
        return REQUESTER in need.roles or free.issuperset(self.changed)


def changed_between(before: JsonObject, after: JsonObject) -> list[str]:
    return [
        name
        for name in sorted(before.keys() | after.keys())
        if name not in before or name not in after or not same(before[name], after[name])
    ]


def edit_between(by: str, before: JsonObject, after: JsonObject) -> Edit:
    changed = changed_between(before, after)
    lowered = (name for name in changed if _is_lower(after.get(name), before.get(name)))
    return Edit(by, tuple(changed), tuple(lowered))


def barring(required: Sequence[Requirement], edits: Sequence[Edit]) -> tuple[Requirement, ...]:
    """Whoever once went beyond what a rule lets editors do stays an author, through later edits."""
    return tuple(
        replace(need, authors=tuple(sorted({one.by for one in edits if not one.is_within(need)})))
        for need in required
    )


def keeping_passkeys(verdict: Verdict, before: Sequence[Requirement]) -> Verdict:
    """An edit is not signed, so what needed a passkey still needs one after it."""
    asked = [need for need in before if need.passkey]
    if not asked or any(need.passkey for need in verdict.required):
        return verdict
    if not verdict.required:
        return verdict.asking(*asked)
    signed = (replace(need, passkey=True, grants=False) for need in verdict.required)
    return replace_fields(verdict, required=tuple(signed))


def _is_lower(new: Any, old: Any) -> bool:
    try:  # a `Decimal` is stored as text
        return 0 <= Decimal(str(new)) < Decimal(str(old))
    except InvalidOperation:
        return False
