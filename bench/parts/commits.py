"""How often each database commits one small row durably, for one client that does nothing else."""

import sqlite3
import time
from contextlib import closing
from itertools import count
from statistics import median
from typing import Any

import psycopg

from bench import report
from bench.contestants import Setting
from bench.parts import Bench
from bench.roster import DATABASES


def measure(bench: Bench) -> str:
    rates = []
    for database in bench.databases:
        with bench.empty(database) as setting, closing(_connect(setting)) as connection:
            connection.execute("CREATE TABLE commits (number integer)")
            rates.append(median(_rate(connection, bench.seconds) for _ in range(bench.runs)))
    heads = [DATABASES[database] for database in bench.databases]
    return report.table(["", *heads], [["Commits a second", *(f"{rate:,.0f}" for rate in rates)]])


def _connect(setting: Setting) -> Any:
    if setting.postgresql_url:
        return psycopg.connect(setting.postgresql_url, autocommit=True)
    connection = sqlite3.connect(setting.sqlite_file, isolation_level=None)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    return connection


def _rate(connection: Any, seconds: float) -> float:
    began, commits = time.perf_counter(), count()
    while (elapsed := time.perf_counter() - began) < seconds:
        connection.execute("INSERT INTO commits VALUES (1)")
        next(commits)
    return next(commits) / elapsed
