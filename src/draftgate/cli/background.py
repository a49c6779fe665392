"""The gateway that commands start for themselves: one for each config, outliving its starter."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from draftgate.cli.presence import POLL, Presence, Running
from draftgate.errors import ConfigError

_PATIENCE = 60  # seconds
_LARGEST_LOG = 4 * 1024 * 1024
_LONGEST_CAUSE = 4000
# One window's settings, which must not become every window's.
_NOT_INHERITED = ("DRAFTGATE_TOKEN", "DRAFTGATE_URL", "DRAFTGATE_RUN_ID")


def find(config: Path) -> Running | None:
    presence = Presence(config)
    with presence.turn():
        return presence.running()


def ensure(config: Path) -> Running:
    """The gateway that runs for this config, whoever started it, or else a new one."""
    presence = Presence(config)
    with presence.turn():
        return _settled(presence) or _start(presence)


def stop(config: Path, on_wait: Callable[[], None]) -> Running | None:
    """Return the gateway that was running. One that a person started is left to that person."""
    presence = Presence(config)
    with presence.turn():
        running = _settled(presence)
        if running and running.in_background:
            with suppress(ProcessLookupError):
                os.kill(running.pid, signal.SIGTERM)
            if not _until(lambda: not presence.is_alive(), 5):
                on_wait()
                _until(lambda: not presence.is_alive(), float("inf"))
        return running


def detach() -> Callable[[], None]:
    """Leave the starter's process tree, which a client may kill. Returns how to say "ready".

    The starter reads our standard output, and goes on when that closes: we are ready, or dead.
    """
    if os.fork():
        os._exit(0)
    pipe = os.dup(1)
    os.dup2(2, 1)
    return lambda: os.close(pipe)


def _settled(presence: Presence) -> Running | None:
    """Wait for a gateway that is starting or stopping."""
    if not _until(lambda: bool(presence.running()) or not presence.is_alive(), _PATIENCE):
        raise ConfigError(
            f"The gateway has been starting or stopping for {_PATIENCE} s. A write may still be "
            "running. Try again soon."
        )
    return presence.running()


def _start(presence: Presence) -> Running:
    if not hasattr(os, "fork"):
        raise ConfigError("No gateway is running, and this system needs `draftgate serve` for one.")
    file = presence.state_folder / "gateway.log"
    if file.exists() and file.stat().st_size > _LARGEST_LOG:
        file.replace(file.with_suffix(".old.log"))
    file.touch(mode=0o600)
    command = [sys.executable, "-P", "-m", "draftgate.cli", "serve", "--background"]
    environ = presence.network() | dict(os.environ)  # a desktop client's has none of the shell's
    with file.open("ab") as log, suppress(subprocess.TimeoutExpired):
        start = log.tell()
        subprocess.run(
            [*command, "--config", presence.config],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=presence.config.parent,
            env={name: value for name, value in environ.items() if name not in _NOT_INHERITED},
            start_new_session=True,
            timeout=_PATIENCE,
        )
    if running := _settled(presence):
        return running
    cause = file.read_bytes()[start:][-_LONGEST_CAUSE:].decode(errors="replace").strip()
    # A model is told only the first line, for the cause may quote a rule or a tool's code.
    doctor = f"draftgate doctor --config {shlex.quote(str(presence.config))}"
    raise ConfigError(
        f"The gateway did not start. A person can see why with: {doctor}\n"
        f"It says, in {file}:\n{cause}"
    )


def _until(condition: Callable[[], bool], patience: float) -> bool:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL)
    return True
