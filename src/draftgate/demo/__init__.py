"""`draftgate demo`: a gateway, a simulated shop and a scripted agent that leave nothing behind."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from draftgate import server
from draftgate.demo import checks, stage, tour

_INTERRUPTED = 130  # as a shell reports Ctrl-C


def main(check: bool, port: int) -> int:
    """Run the demo and return its exit status. Port 0 takes a free one."""
    # No markup, because some of the text is what people typed.
    console = Console(markup=False, emoji=False, highlight=False)
    interactive = not check and sys.stdin.isatty() and sys.stdout.isatty()
    script = tour.play if interactive else checks.play
    # Ctrl-C stops the gateway a moment before the agent, which need not remark on it.
    logging.getLogger("draftgate.client").setLevel(logging.ERROR)
    # The folder outlasts the event loop, whose threads may still be creating the database.
    with (
        suppress(KeyboardInterrupt),
        _ending_like_ctrl_c(),
        TemporaryDirectory(prefix="draftgate-demo-") as folder,
    ):
        passed = server.run(stage.perform(script, console, Path(folder), port))
        if passed is not None:
            return 0 if passed else 1
    with suppress(OSError):  # the terminal may be gone
        console.print("\nThe demo has stopped, and its files are removed.")
    return 0 if interactive else _INTERRUPTED


@contextmanager
def _ending_like_ctrl_c() -> Iterator[None]:
    """Tidy up after `kill` and after a closed terminal too."""
    endings = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]
    before = {
        ending: signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
        for ending in endings
    }
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)
