"""A stop to writes: all of a tenant's, or one tool's, or one agent's."""

from datetime import datetime

from msgspec import Struct

from draftgate.core.action import Action


class Pause(Struct, frozen=True):
    tool: str | None
    agent: str | None
    by: str | None
    """None for an operator at the command line."""
    note: str | None
    at: datetime

    def holds(self, action: Action) -> bool:
        terms = action.terms
        undone = terms.tool.rpartition(".")[0] if terms.undoes else None
        is_named = self.tool in (None, terms.tool, undone) and self.agent in (None, terms.agent)
        return is_named and not action.is_read
