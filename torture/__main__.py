"""`python -m torture`: run it on each database, print the table, and fail on any violation."""

import argparse
import multiprocessing
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import msgspec

from draftgate import server
from support.postgres import Pair, find_binaries
from torture.judge import judge
from torture.report import Column, column, table
from torture.run import Options, run

_DATABASES = ("sqlite", "postgresql")
_MOST_SHOWN = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m torture", description=__doc__)
    add = parser.add_argument
    add("--database", choices=_DATABASES, help="default: both at once")
    add("--actions", type=_positive, default=100_000, help="at least so many (%(default)s)")
    add("--kills", type=_positive, default=500, help="at least so many (%(default)s)")
    add("--seed", type=int, default=1, help="(%(default)s)")
    add("--callers", type=_positive, default=128, help="at once (%(default)s)")
    add("--keep", action="store_true", help="keep the evidence even if nothing is wrong")
    given = parser.parse_args()
    options = Options(given.actions, given.kills, given.seed, given.callers)
    binaries = find_binaries()
    servers = {"sqlite": None, "postgresql": binaries}
    names = [given.database] if given.database else _DATABASES
    if "postgresql" in names and not binaries:
        parser.error("PostgreSQL is not installed. Install it, or pass --database sqlite.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    # A run spends much of its time waiting for leases and restarts, which the other can use.
    with ProcessPoolExecutor(len(names), multiprocessing.get_context("fork")) as pool:
        runs = [pool.submit(_run, name, options, servers[name], given.keep) for name in names]
        columns, verdicts = zip(*(one.result() for one in runs), strict=True)
    print(f"{table([*columns])}\n\nSeed {options.seed}, {options.callers} callers.")
    return 0 if all(verdicts) else 1


def _run(name: str, options: Options, binaries: Path | None, keep: bool) -> tuple[Column, bool]:
    """The figures, and whether all was well."""
    folder = Path(tempfile.mkdtemp(prefix=f"draftgate-torture-{name}-"))
    print(f"Working in {folder}", file=sys.stderr)
    with Pair(binaries) if binaries else nullcontext() as databases:
        result = server.run(run(options, folder, databases))
        violations = judge(result.evidence)
        if databases and (violations or keep):
            databases.dump(folder / "database.sql")
    for violation in violations[:_MOST_SHOWN]:
        print(f"{violation.breach}: {violation.subject}", file=sys.stderr)
    if violations or keep:
        (folder / "violations.json").write_bytes(msgspec.json.encode(violations))
        (folder / "evidence.json").write_bytes(msgspec.json.encode(result.evidence))
        print(f"The evidence of seed {options.seed} is in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return column(result, violations), not violations


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
