"""One module for each contestant, whose `start(setting)` yields its `Cycle`.

A cycle proposes a refund, stores it durably, records the approval durably, runs the tool once,
stores the result durably and returns it. A blocking cycle gets a thread for each caller.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

Cycle = Callable[[str], str] | Callable[[str], Awaitable[str]]
"""Takes an order's id and returns the tool's result."""


@dataclass(frozen=True)
class Setting:
    folder: Path
    """Empty, and thrown away afterwards."""
    postgresql_url: str | None
    """An empty database, or None to use SQLite."""
    callers: int

    @property
    def sqlite_file(self) -> Path:
        return self.folder / "bench.db"

    @property
    def database_url(self) -> str:
        return self.postgresql_url or f"sqlite:///{self.sqlite_file}"
