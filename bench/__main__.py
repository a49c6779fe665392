"""Measure approval cycles a second, for draftgate and its peers in one run.

A cycle: propose, approve, run a tool that does nothing, store its result and return it. Each
trial is a fresh process on an empty database, in TMPDIR. Progress goes to standard error.

Then "reads" times an MCP read through the gateway, beside a direct one.
"""

import argparse
import asyncio
import os
import platform
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import psycopg

from bench import ROOT, reads, report
from bench.roster import CONTESTANTS, DATABASES, Column, Contestant
from support.postgres import Postgres, find_binaries

_READS = "reads"
_NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGSMITH_TRACING_V2": "false"}


class Contest:
    def __init__(self, options: argparse.Namespace, postgres: Postgres | None) -> None:
        self._options, self._postgres = options, postgres
        self._contestants = [one for one in CONTESTANTS if one.module in options.only]
        self._columns = [Column(*pair) for pair in product(options.databases, options.callers)]

    def run(self) -> str:
        versions = self._versions()  # first, so that a missing package costs no waiting
        rates: dict[Contestant, dict[Column, list[float]]] = {
            one: {column: [] for column in self._columns} for one in self._contestants
        }
        runs = self._options.runs
        # Contestants take turns, so that a slow minute on the machine falls on all of them.
        for run, column, one in product(range(1, runs + 1), self._columns, self._contestants):
            rates[one][column].append(rate := self._trial(one, column))
            print(f"Run {run} of {runs}: {column}: {one.title}: {rate:,.0f}", file=sys.stderr)
        return (
            f"{report.table(rates)}\n\n"
            f"- Runs: the median of {runs}, of {self._options.seconds:g} s each. Those of one "
            f"cell differ by at most {report.widest_spread(rates):.0%}.\n"
            "- In brackets: the ratio to the fastest peer in the column, where peers ran.\n"
            f"- Versions: {', '.join(versions)}.\n"
            f"- Hardware: {report.hardware()}."
        )

    def _trial(self, contestant: Contestant, column: Column) -> float:
        with self._empty_database(column) as database:
            load = [f"--callers={column.callers}", f"--seconds={self._options.seconds}"]
            trial = ["-m", "bench.trial", contestant.module, *database, *load]
            return float(self._python(contestant, *trial))

    @contextmanager
    def _empty_database(self, column: Column) -> Iterator[list[str]]:
        """The trial's options that say where it is."""
        with tempfile.TemporaryDirectory(prefix="draftgate-bench-") as folder:
            if self._postgres and column.database == "postgresql":
                url = self._postgres.new_database()
                yield [f"--folder={folder}", f"--postgresql-url={url}"]
                # Left in place, it would be vacuumed in the next contestant's time.
                with psycopg.connect(self._postgres.url, autocommit=True) as connection:
                    connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
            else:
                yield [f"--folder={folder}"]

    def _versions(self) -> list[str]:
        ask = "import sys, importlib.metadata as m; print(sys.argv[1], m.version(sys.argv[1]))"
        packages = {one.package: one for one in self._contestants}
        versions = [self._python(one, "-c", ask, package) for package, one in packages.items()]
        versions += [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
        if self._postgres:
            with psycopg.connect(self._postgres.url) as connection:
                major, minor = divmod(connection.info.server_version, 10_000)
            versions.append(f"PostgreSQL {major}.{minor}")
        return versions

    def _python(self, contestant: Contestant, *arguments: str) -> str:
        """Run the Python of the contestant's environment, and return what it prints."""
        python = self._options.peers_python if contestant.is_peer else sys.executable
        done = subprocess.run(
            [python, *arguments],
            cwd=ROOT,
            env=os.environ | _NO_TELEMETRY,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise SystemExit(f"{done.stderr}\n{contestant.title} failed, so there are no figures.")
        return done.stdout.strip()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    modules = [*(one.module for one in CONTESTANTS), _READS]
    parser.add_argument("--only", nargs="+", choices=modules, default=modules)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--callers", nargs="+", type=int, default=[1, 64], help="default: 1 64")
    parser.add_argument("--runs", type=int, default=3, help="for each median; default: 3")
    parser.add_argument("--seconds", type=float, default=3, help="of each run; default: 3")
    parser.add_argument(
        "--peers-python",
        type=lambda path: Path(path).absolute(),
        default=ROOT / ".venv-peers/bin/python",
        help="of the environment that holds bench/peers.txt",
    )
    options = parser.parse_args()
    if min(*options.callers, options.runs, options.seconds) <= 0:
        parser.error("--callers, --runs and --seconds must be more than 0.")
    needs_peers = any(one.is_peer and one.module in options.only for one in CONTESTANTS)
    if needs_peers and not options.peers_python.exists():
        parser.error("the peers are not installed. Run `make bench`, or add --only embedded http.")
    return options


def main() -> None:
    options, postgres = _options(), None
    with ExitStack() as stack:
        if "postgresql" in options.databases:
            if not (binaries := find_binaries()):
                raise SystemExit("PostgreSQL was not found. Install it, or add --databases sqlite.")
            postgres = stack.enter_context(Postgres(binaries))
        if set(options.only) - {_READS}:
            print(Contest(options, postgres).run(), end="\n\n")
        if _READS in options.only:
            databases = {
                DATABASES[name]: postgres.new_database if postgres and name == "postgresql" else str
                for name in options.databases
            }
            print(asyncio.run(reads.table(databases, options.runs * options.seconds)))


if __name__ == "__main__":
    main()
