"""The settings, as `draftgate.toml` states them."""

from draftgate.config.file import FILE_NAME, Config, find
from draftgate.config.sections import (
    MIB,
    AgentToolSettings,
    Execution,
    Limits,
    Server,
    ToolSettings,
    UpstreamSettings,
)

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
