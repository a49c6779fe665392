"""Claude Code and the Claude Agent SDK. `hooks` is the logic, and `sdk` and a command call it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from draftgate.adapters.claude.sdk import Draftgate, no_prompt

__all__ = ["Draftgate", "no_prompt"]


def __getattr__(name: str) -> Any:
    """On first use, because the command hook runs without the SDK."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.sdk"), name)
