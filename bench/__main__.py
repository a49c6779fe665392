"""Measure approval cycles a second beside the peers, and then each feature and interface.

The figures go to standard output as Markdown, and progress goes to standard error.
"""

import argparse
import pkgutil
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from bench import ROOT, parts, report, site
from bench.contest import Contest
from bench.parts import Bench
from bench.roster import CONTESTANTS, DATABASES
from support.postgres import Postgres, find_binaries

PARTS = [module.name for module in pkgutil.iter_modules(parts.__path__)]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    modules = [*(one.module for one in CONTESTANTS), *PARTS]
    parser.add_argument("--only", nargs="+", choices=modules, default=modules)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--callers", nargs="+", type=int, default=[1, 64], help="default: 1 64")
    parser.add_argument("--runs", type=int, default=3, help="for each median; default: 3")
    parser.add_argument("--seconds", type=float, default=3, help="of each run; default: 3")
    parser.add_argument("--scale", type=float, default=1, help="of the large sizes; default: 1")
    parser.add_argument("--plot", type=Path, help="an SVG file to draw the cycles in")
    parser.add_argument(
        "--peers-python",
        type=lambda path: Path(path).absolute(),
        default=ROOT / ".venv-peers/bin/python",
        help="of the environment that holds bench/peers.txt",
    )
    options = parser.parse_args()
    if min(*options.callers, options.runs, options.seconds, options.scale) <= 0:
        parser.error("--callers, --runs, --seconds and --scale must be more than 0.")
    needs_peers = any(one.is_peer and one.module in options.only for one in CONTESTANTS)
    if needs_peers and not options.peers_python.exists():
        parser.error("the peers are not installed. Run `make bench`, or add --only embedded http.")
    return options


def main() -> None:
    options, postgres = _options(), None
    site.isolate()
    with ExitStack() as stack:
        if "postgresql" in options.databases:
            if not (binaries := find_binaries()):
                raise SystemExit("PostgreSQL was not found. Install it, or add --databases sqlite.")
            postgres = stack.enter_context(Postgres(binaries))
        bench = Bench(options.databases, options.runs, options.seconds, options.scale, postgres)
        print(report.platform_of(postgres), end="\n\n")
        if contestants := [one for one in CONTESTANTS if one.module in options.only]:
            contest = Contest(bench, contestants, options.callers, options.peers_python)
            print(contest.run(options.plot), end="\n\n", flush=True)
        for name in (name for name in options.only if name in PARTS):
            print(f"Measuring {name}", file=sys.stderr)
            figures = import_module(f"bench.parts.{name}").measure(bench)
            print(f"## {name}\n\n{figures}", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
