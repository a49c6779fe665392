"""The figures as a Markdown table, and what they were measured on."""

import os
import platform
import re
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median

import psycopg

from bench.roster import Column, Contestant
from support.postgres import Postgres

Rates = Mapping[Contestant, Mapping[Column, Sequence[float]]]


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every column but the first holds figures."""
    rule = ["---", *["---:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, rule, *rows))


def rates_table(rates: Rates) -> str:
    """Each median, with draftgate's ratio to the fastest peer of its column in brackets."""
    columns = list(next(iter(rates.values())))

    def cell(contestant: Contestant, column: Column) -> str:
        rate = median(rates[contestant][column])
        peers = [median(row[column]) for other, row in rates.items() if other.is_peer]
        if contestant.is_peer or not peers:
            return f"{rate:,.0f}"
        return f"{rate:,.0f} ({rate / max(peers):.2f}x)"

    rows = ([one.title, *(cell(one, column) for column in columns)] for one in rates)
    return table(["Cycles a second", *map(str, columns)], rows)


def widest_spread(rates: Rates) -> float:
    """How far apart the runs of one cell were, at worst, as a share of their median."""
    cells = (runs for row in rates.values() for runs in row.values())
    return max((max(runs) - min(runs)) / median(runs) for runs in cells)


def platform_of(postgres: Postgres | None) -> str:
    versions = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    if postgres:
        with psycopg.connect(postgres.url) as connection:
            major, minor = divmod(connection.info.server_version, 10_000)
        versions.append(f"PostgreSQL {major}.{minor}")
    return f"- Versions: {', '.join(versions)}.\n- Hardware: {hardware()}."


def hardware() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores of {_processor()}, {memory:.0f} GiB, "
        f"{platform.system()} {platform.release()}, databases on {_file_system()}"
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.machine()


def _file_system() -> str:
    """Worth knowing, because on tmpfs a commit waits for no disk."""
    if not shutil.which("findmnt"):
        return "the temporary folder's disk"
    command = ["findmnt", "--noheadings", "--output=FSTYPE", "--target", tempfile.gettempdir()]
    return subprocess.check_output(command, text=True).split()[-1]
