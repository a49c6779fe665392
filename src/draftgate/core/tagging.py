"""The identifiers that log records and spans carry."""

from typing import Any

from draftgate.core.action import Action


def ids_of(action: Action) -> dict[str, str | None]:
    terms = action.terms
    return {
        "tenant": terms.tenant,
        "tool": terms.tool,
        "action_id": terms.id,
        "run_id": terms.run_id,
    }


def tagged(action: Action | None = None, **fields: str | None) -> dict[str, Any]:
    """The `extra` of a log record. Under one name, so that none clashes with a host's own."""
    if action:
        fields |= ids_of(action) | {"trace_id": action.trace and action.trace.split("-")[1]}
    return {"draftgate": {name: str(value) for name, value in fields.items() if value}}
