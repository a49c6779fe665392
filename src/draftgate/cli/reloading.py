"""Asking this host's gateway to reload. A signal asks, and a file carries the answer back."""

import json
import os
import signal
import time
from contextlib import suppress

from draftgate import private
from draftgate.cli.presence import POLL, Presence
from draftgate.errors import ConfigError
from draftgate.gateway.lifecycle import Reloaded

_PATIENCE = 60  # seconds


class Reloads:
    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._file = presence.state_folder / "run" / f"{presence.config.name}.reloaded"

    def ask(self) -> Reloaded | None:
        """None if no gateway runs."""
        if not hasattr(signal, "SIGHUP"):
            raise ConfigError("This system cannot signal a gateway. Restart `draftgate serve`.")
        with self._presence.turn():
            if not self._presence.is_alive():
                return None
            if (running := self._presence.running()) is None:
                raise ConfigError("The gateway is starting or stopping. Try again soon.")
            self._file.unlink(missing_ok=True)
            os.kill(running.pid, signal.SIGHUP)
            deadline = time.monotonic() + _PATIENCE
            while not self._file.exists():
                if time.monotonic() > deadline or not self._presence.is_alive():
                    raise ConfigError("The gateway has not answered. Its log says what it did.")
                time.sleep(POLL)
            return Reloaded(*json.loads(self._file.read_bytes()))

    def answer(self, reloaded: Reloaded) -> None:
        with suppress(OSError):  # a server's folder may be read-only, and then no command asks
            private.replace(self._file, json.dumps(reloaded))
