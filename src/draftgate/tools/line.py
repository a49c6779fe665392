"""A running tool's way back to a caller who is still there."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from draftgate.canonical import JsonObject


@dataclass(frozen=True)
class Line:
    """It lives in memory, on the node that took the call. Requests are in MCP's form."""

    progress: Callable[[float, float | None, str | None], Awaitable[None]]
    ask: Callable[[JsonObject], Awaitable[JsonObject]] | None = None
    """Puts one request for input to the caller, and returns its answer."""
    capabilities: JsonObject = field(default_factory=dict)
    """The kinds of request that the caller can answer."""
    answers: JsonObject = field(default_factory=dict)
    """What the caller says to the requests with which the tool ended an earlier call."""

    def one_way(self) -> "Line":
        """A line on which the caller can add nothing to its input."""
        return Line(self.progress)
