"""What will run, beside what the agent sent."""

from typing import Any, Literal, NamedTuple

from draftgate.canonical import same, size
from draftgate.sheet.lines import as_json
from draftgate.views import ActionView

_SHORT = 60  # bytes


class Parameter(NamedTuple):
    name: str
    origin: Literal["sent", "changed", "added", "dropped"]
    """What the tool's draft step did with the input. One that it dropped has no value."""
    value: Any
    sent: Any
    is_masked: bool


def parameters(action: ActionView) -> list[Parameter]:
    params = action.params or {}
    # No agent had a part in an undo: its input is the gateway's record of the original call.
    sent = params if action.undoes else action.input

    def parameter(name: str, value: Any) -> Parameter:
        is_masked = name in action.masked
        if name not in sent:
            return Parameter(name, "added", value, None, is_masked)
        return Parameter(
            name, "sent" if same(sent[name], value) else "changed", value, sent[name], is_masked
        )

    dropped = (name for name in sent if name not in params)
    return [
        *(parameter(name, value) for name, value in short_first(params)),
        *(Parameter(name, "dropped", None, sent[name], False) for name in dropped),
    ]


def glimpse(action: ActionView) -> str:
    """A few short values, each whole, for a summary that names none, as a tool's description."""
    short = {
        name: value
        for name, value in (action.params or {}).items()
        if isinstance(value, str | int | float) and 0 < len(str(value)) <= _SHORT
    }
    if any(str(value) in (action.summary or "") for value in short.values()):
        return ""
    amounts_first = sorted(short.items(), key=lambda member: type(member[1]) not in (int, float))
    return " · ".join(f"{name[:_SHORT]}: {as_json(value)}" for name, value in amounts_first[:3])


def short_first(members: dict[str, Any]) -> list[tuple[str, Any]]:
    """So that a long body cannot push a recipient out of sight."""
    return sorted(members.items(), key=lambda member: max(size(member[1]), _SHORT))
