"""The command line: a thin door onto the gateway. Commands import what they need when they run."""

import sys

from draftgate.cli.starting import lasting


def main() -> None:
    if sys.argv[1:3] == ["hook", "run"]:  # at every tool call, so it is spared Typer's start-up
        with lasting():
            from draftgate.cli.hook import running
        raise SystemExit(running.main(sys.argv[3:]))
    with lasting():
        from draftgate.cli import commands
    commands.run()
