"""Approval cycles a second, for draftgate and its peers in one run.

A cycle: propose, approve, run a tool that does nothing, store its result and return it. Each
trial is a fresh process on an empty database, in TMPDIR.
"""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

from bench import ROOT, plot, report
from bench.parts import Bench
from bench.roster import Column, Contestant

_NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGSMITH_TRACING_V2": "false"}


class Contest:
    def __init__(
        self, bench: Bench, contestants: list[Contestant], callers: list[int], peers_python: Path
    ) -> None:
        self._bench, self._contestants, self._peers_python = bench, contestants, peers_python
        self._columns = [Column(*pair) for pair in product(bench.databases, callers)]

    def run(self, plot_file: Path | None) -> str:
        versions = self._versions()  # first, so that a missing package costs no waiting
        rates: dict[Contestant, dict[Column, list[float]]] = {
            one: {column: [] for column in self._columns} for one in self._contestants
        }
        runs = self._bench.runs
        # Contestants take turns, so that a slow minute on the machine falls on all of them.
        for run, column, one in product(range(1, runs + 1), self._columns, self._contestants):
            rates[one][column].append(rate := self._trial(one, column))
            print(f"Run {run} of {runs}: {column}: {one.title}: {rate:,.0f}", file=sys.stderr)
        if plot_file:
            plot_file.write_text(plot.bars(rates))
        return (
            f"{report.rates_table(rates)}\n\n"
            f"- Runs: the median of {runs}, of {self._bench.seconds:g} s each. Those of one "
            f"cell differ by at most {report.widest_spread(rates):.0%}.\n"
            "- In brackets: the ratio to the fastest peer in the column, where peers ran.\n"
            f"- Versions: {', '.join(versions)}."
        )

    def _trial(self, contestant: Contestant, column: Column) -> float:
        with self._bench.empty(column.database) as setting:
            options = [f"--callers={column.callers}", f"--seconds={self._bench.seconds}"]
            options += [f"--folder={setting.folder}"]
            if setting.postgresql_url:
                options += [f"--postgresql-url={setting.postgresql_url}"]
            return float(self._python(contestant, "-m", "bench.trial", contestant.module, *options))

    def _versions(self) -> list[str]:
        ask = "import sys, importlib.metadata as m; print(sys.argv[1], m.version(sys.argv[1]))"
        packages = {one.package: one for one in self._contestants}
        return [self._python(one, "-c", ask, package) for package, one in packages.items()]

    def _python(self, contestant: Contestant, *arguments: str) -> str:
        """Run the Python of the contestant's environment, and return what it prints."""
        python = self._peers_python if contestant.is_peer else sys.executable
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
