"""Who competes, and in which settings."""

from dataclasses import dataclass
from typing import NamedTuple

DATABASES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}


@dataclass(frozen=True)
class Contestant:
    module: str
    """In `bench.contestants`."""
    title: str
    package: str

    @property
    def is_peer(self) -> bool:
        return self.package != "draftgate"


CONTESTANTS = [
    Contestant("embedded", "draftgate, embedded", "draftgate"),
    Contestant("http", "draftgate, over HTTP", "draftgate"),
    Contestant("agentbarrier", "AgentBarrier, in process", "agentbarrier"),
    Contestant("langgraph", "LangGraph, in process", "langgraph"),
    Contestant("dbos", "DBOS, in process", "dbos"),
]


class Column(NamedTuple):
    database: str
    callers: int

    def __str__(self) -> str:
        return f"{DATABASES[self.database]}, {self.callers} caller{'s' * (self.callers != 1)}"
