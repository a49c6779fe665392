"""One module for each part of the benchmark, whose `measure(bench)` returns Markdown.

A part checks the answers that it times, and fails rather than give a figure for a wrong one.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from bench.contestants import Setting
from support.postgres import Postgres


@dataclass(frozen=True)
class Bench:
    databases: list[str]
    """Keys of `roster.DATABASES`."""
    runs: int
    seconds: float
    """Of each run."""
    scale: float
    """What the large sizes are multiplied by."""
    postgres: Postgres | None

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    @contextmanager
    def empty(self, database: str, callers: int = 1) -> Iterator[Setting]:
        """An empty folder and database."""
        with tempfile.TemporaryDirectory(prefix="draftgate-bench-") as folder:
            if not (self.postgres and database == "postgresql"):
                yield Setting(Path(folder), None, callers)
                return
            url = self.postgres.new_database()
            yield Setting(Path(folder), url, callers)
            # Left in place, it would be vacuumed in the next one's time.
            with psycopg.connect(self.postgres.url, autocommit=True) as connection:
                connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
