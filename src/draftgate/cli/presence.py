"""Whether a gateway runs for a config on this machine, and where.

File locks answer that, for they end with their process. A port or a process id that was only
written down may belong to something else by now, and must get no token and no signal.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import lock_descriptor

from draftgate import private
from draftgate.errors import ConfigError

POLL = 0.02
_REACHED_AT = {"0.0.0.0": "127.0.0.1", "localhost": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True, slots=True)
class Running:
    pid: int
    host: str
    port: int
    inbox: str
    body_bytes: int
    in_background: bool

    @property
    def url(self) -> str:
        """An address that this very process listens on."""
        host = _REACHED_AT.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


class Presence:
    """The gateway holds `alive` for its whole life, and `ready` while its record is true."""

    def __init__(self, config: Path) -> None:
        self.config = config
        self.state_folder = config.parent / ".draftgate"  # `Config` knows, but is slow to import
        self.token_file = self.state_folder / "agent.token"
        self.network_file = self.state_folder / "network.json"
        self._folder = self.state_folder / "run"
        self._held: dict[str, int] = {}

    # For the gateway

    def claim(self) -> bool:
        """Become the gateway that commands find, unless another already is."""
        return self._take("alive", patience=0.5)  # whoever looks holds it for an instant

    def announce(self, running: Running) -> None:
        if "alive" in self._held:
            private.replace(self._file("json"), json.dumps(asdict(running)))
            self._take("ready", patience=5)

    def withdraw(self) -> None:
        self._release("ready")

    # For commands

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Look, start and stop only in turn, or one command's look passes for a gateway."""
        self._take("turn", patience=float("inf"))
        try:
            yield
        finally:
            self._release("turn")

    def is_alive(self) -> bool:
        return self._is_taken("alive")

    def running(self) -> Running | None:
        return self.last() if self._is_taken("ready") else None

    def token(self) -> str:
        """The saved agent's. Raises `FileNotFoundError` if there is none yet."""
        from draftgate.canonical import text_of

        return text_of(self.token_file.read_bytes(), self.token_file).strip()

    def network(self) -> dict[str, str]:
        """The CA and proxy variables of the shell in which a server was last added."""
        try:
            return dict(json.loads(self.network_file.read_bytes()))
        except FileNotFoundError:
            return {}
        except (TypeError, ValueError):
            raise ConfigError(f"{self.network_file} is not a JSON object of variables.") from None

    def last(self) -> Running | None:
        """The last gateway to be ready, which may be long gone."""
        try:
            return Running(**json.loads(self._file("json").read_bytes()))
        except (OSError, TypeError, ValueError):
            return None

    def _is_taken(self, name: str) -> bool:
        is_free = self._take(name, patience=0)
        self._release(name)
        return not is_free

    def _take(self, name: str, patience: float) -> bool:
        private.make_folder(self.state_folder)
        self._folder.mkdir(exist_ok=True)
        descriptor = os.open(self._file(name), os.O_RDWR | os.O_CREAT, 0o600)
        deadline = time.monotonic() + patience
        while not lock_descriptor(descriptor, blocking=False):
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return False
            time.sleep(POLL)
        self._held[name] = descriptor
        return True

    def _release(self, name: str) -> None:
        if name in self._held:
            os.close(self._held.pop(name))

    def _file(self, ending: str) -> Path:
        return self._folder / f"{self.config.name}.{ending}"  # two configs can share a folder
