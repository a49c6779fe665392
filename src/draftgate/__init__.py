"""An approval gateway: agents propose writes, people approve them, each runs at most once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
from draftgate.packing import Pack, Protected, Reply, Upstream

if TYPE_CHECKING:
    from draftgate.client import AsyncClient, Client
    from draftgate.config import Config
    from draftgate.core.people import Caller
    from draftgate.gateway import Gateway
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

# Imported on first use, so that a module of tools or an agent pays for no server library.
_ON_DEMAND = {
    "AsyncClient": "draftgate.client",
    "Caller": "draftgate.core.people",
    "Client": "draftgate.client",
    "Config": "draftgate.config",
    "Gateway": "draftgate.gateway",
    "create_app": "draftgate.server",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'draftgate' has no attribute {name!r}")
    return getattr(import_module(_ON_DEMAND[name]), name)
