"""An approval gateway: agents propose writes, people approve them, each runs at most once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from draftgate.authoring import (
        Call,
        Change,
        Description,
        Draft,
        Mismatch,
        Proposal,
        Refused,
        Sensitive,
        tool,
    )
    from draftgate.client import AsyncClient, Client
    from draftgate.config import Config
    from draftgate.core.people import Caller
    from draftgate.gateway import Gateway
    from draftgate.packing import Pack, Protected, Reply, Upstream
    from draftgate.server import create_app

__all__ = [
    "AsyncClient",
    "Call",
    "Caller",
    "Change",
    "Client",
    "Config",
    "Description",
    "Draft",
    "Gateway",
    "Mismatch",
    "Pack",
    "Proposal",
    "Protected",
    "Refused",
    "Reply",
    "Sensitive",
    "Upstream",
    "create_app",
    "tool",
]

# Imported on first use, so that a command, a module of tools or an agent pays for no more.
_NAMES = {
    "authoring": "Call Change Description Draft Mismatch Proposal Refused Sensitive tool",
    "client": "AsyncClient Client",
    "config": "Config",
    "core.people": "Caller",
    "gateway": "Gateway",
    "packing": "Pack Protected Reply Upstream",
    "server": "create_app",
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names.split():
            return getattr(import_module(f"draftgate.{module}"), name)
    raise AttributeError(f"module 'draftgate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
