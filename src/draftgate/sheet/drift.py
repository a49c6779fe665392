"""What drafting again found to differ, as a person can read it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from draftgate.views import ActionView

_SHA256 = re.compile("(sha256:)?[0-9a-f]{64}")


class Drift(NamedTuple):
    changed: list[str]
    """What is known to differ only by its hashes, which would tell a reader nothing."""
    values: list[dict[str, Any]]
    """The rest, in the form of a draft's `changes`."""


def drift_of(action: ActionView) -> Drift:
    found = sorted(action.drift or (), key=lambda one: one["field"] == "after")
    hashed = [one["field"] for one in found if _is_hashed(one, action.observed or {})]
    scope = action.scope or []
    changed = scope if hashed and len(scope) == 1 else hashed
    return Drift(changed, [one for one in found if not _is_hashed(one, action.observed or {})])


def after_last(state: Mapping[str, Any] | None) -> dict[str, Any]:
    """Stored names are sorted, which would put `after` above `before`."""
    return dict(sorted((state or {}).items(), key=lambda member: member[0] == "after"))


def _is_hashed(change: Mapping[str, Any], state: Mapping[str, Any]) -> bool:
    """Only in the draft's state. A parameter is always shown."""
    sides = (side for side in (change["before"], change["after"]) if side is not None)
    is_state = (change["field"], change["before"]) in state.items()
    return is_state and all(isinstance(side, str) and _SHA256.fullmatch(side) for side in sides)
