"""How contracts and reports write what has no spelling of its own."""

from datetime import timedelta

from draftgate.canonical import digest, encode
from draftgate.core.drafts import ToolSpec

_UNITS = {"d": timedelta(days=1), "h": timedelta(hours=1), "m": timedelta(minutes=1)}


def definition_digest(tool: ToolSpec) -> str | None:
    """Names an upstream's tool anywhere, whereas its version depends on its address and the key."""
    return None if tool.definition is None else digest(encode(tool.definition))


def spell_duration(length: timedelta) -> str:
    """As a config would, in the largest unit that is exact."""
    for name, unit in _UNITS.items():
        if not length % unit:
            return f"{length // unit}{name}"
    if length < timedelta(seconds=1):
        return f"{length / timedelta(milliseconds=1):g}ms"
    return f"{length.total_seconds():f}".rstrip("0").rstrip(".") + "s"
