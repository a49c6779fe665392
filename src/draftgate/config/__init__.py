"""The settings, as `draftgate.toml` states them."""

from draftgate.config.file import Config
from draftgate.config.sections import (
    MIB,
    AgentToolSettings,
    Execution,
    Limits,
    Server,
    ToolSettings,
    UpstreamSettings,
)
from draftgate.locating import FILE_NAME, find

__all__ = [
    "FILE_NAME",
    "MIB",
    "AgentToolSettings",
    "Config",
    "Execution",
    "Limits",
    "Server",
    "ToolSettings",
    "UpstreamSettings",
    "find",
]
