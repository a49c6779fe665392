"""Opening the gateway's WebSocket: the one at a URL, or else this machine's own."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect

from draftgate.cli import background
from draftgate.cli.presence import Presence
from draftgate.errors import ConfigError
from draftgate.states import ON_BEHALF_OF

_REFUSALS = {
    401: "The gateway does not know this token, or its agent is disabled. `draftgate mcp add` or "
    "`draftgate token create --agent NAME` makes a new one.",
    403: "The gateway takes only an agent's token here, and one made with --delegate needs "
    "--on-behalf-of. Check DRAFTGATE_TOKEN.",
}
_REFUSALS_OF_A_DELEGATE = {
    401: "The gateway does not know this token, or its agent or the person in --on-behalf-of is "
    "unknown or disabled.",
    403: "--on-behalf-of needs a token from `draftgate token create --agent NAME --delegate` in "
    "DRAFTGATE_TOKEN.",
    422: "--on-behalf-of takes a person's name, as `draftgate user list` shows it.",
}


class Unreachable(ConfigError):
    """No gateway answers, and one may soon."""


@dataclass
class Dialler:
    place: str | Path
    """A gateway's URL, or the config of the local one."""
    token: str | None
    run_id: str | None
    body_bytes: int
    on_behalf_of: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.place, str) and not self.place.startswith(("http://", "https://")):
            raise ConfigError("The gateway's URL must start with http:// or https://.")
        if self.run_id and not (self.run_id.isascii() and self.run_id.isprintable()):
            raise ConfigError("The run id goes in a header, so write it in printable ASCII.")
        self._token()

    def dial(self, stack: ExitStack, *, may_start: bool) -> ClientConnection:
        headers = {"Authorization": f"Bearer {self._token()}"}
        if self.run_id:
            headers["Draftgate-Run-Id"] = self.run_id
        if self.on_behalf_of is not None:
            headers[ON_BEHALF_OF] = quote(self.on_behalf_of, safe="", errors="surrogatepass")
        url = self._locate(may_start).rstrip("/").removesuffix("/mcp")
        try:
            return stack.enter_context(
                connect(
                    f"ws{url.removeprefix('http')}/mcp",
                    additional_headers=headers,
                    compression=None,
                    proxy=None,
                    max_size=None,  # the gateway has limited what it sends
                )
            )
        except InvalidStatus as error:
            status = error.response.status_code
            other = f"{url}/mcp answered a WebSocket request with HTTP {status}."
            kind = Unreachable if status >= 500 else ConfigError
            refusals = _REFUSALS_OF_A_DELEGATE if ON_BEHALF_OF in headers else _REFUSALS
            raise kind(refusals.get(status, other)) from None
        except (InvalidURI, ValueError) as error:
            raise ConfigError(f"The gateway's URL cannot be used: {error}") from None
        except (OSError, WebSocketException) as error:
            raise Unreachable(f"The gateway at {url} did not answer: {error}") from None

    def _locate(self, may_start: bool) -> str:
        if isinstance(self.place, str):
            return self.place
        running = (background.ensure if may_start else background.find)(self.place)
        if running is None:
            raise Unreachable("No gateway is running.")
        self.body_bytes = running.body_bytes
        return running.url

    def _token(self) -> str:
        token = (self.token or self._saved_token()).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise ConfigError("The agent's token is damaged. Check DRAFTGATE_TOKEN.")
        return token

    def _saved_token(self) -> str:
        # The saved token is for the local gateway alone, whatever DRAFTGATE_URL says.
        if isinstance(self.place, str):
            raise ConfigError("A gateway at a URL needs an agent's token in DRAFTGATE_TOKEN.")
        try:
            return Presence(self.place).token()
        except FileNotFoundError:
            raise ConfigError(
                f"There is no agent for {self.place} yet. Run `draftgate mcp add`, or put an "
                "agent's token in DRAFTGATE_TOKEN."
            ) from None
