"""Finding the running gateway, and reaching it as a person.

A token goes only to a URL that somebody has named, or to a gateway that holds this config's lock.
Any program may hold the port on which a gateway would listen, or once did.
"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from draftgate.cli.output import say
from draftgate.cli.starting import lasting
from draftgate.errors import ConfigError, Unauthenticated
from draftgate.states import LOOPBACK

if TYPE_CHECKING:
    from draftgate.cli.presence import Running
    from draftgate.client import Client
    from draftgate.config import Server

_RETRY_SECONDS = 2  # someone is watching, and would rather hear that the gateway is down
_NAME_ONE = "name one that runs elsewhere with --url or DRAFTGATE_URL"


def connect(url: str | None, token: str | None, config: Path | None) -> "Client":
    with lasting():
        from draftgate.client import Client

    if not token:
        from draftgate.cli.mcp.owner import token_command

        raise Unauthenticated(
            "There is no token. Put a person's in DRAFTGATE_TOKEN, in a terminal from which you "
            "start no agent. The operator makes one with `draftgate token create --user NAME`. "
            f"If `draftgate mcp add` added you: {token_command(config)}"
        )
    if not url:
        found = _locate(config)
        url = found if isinstance(found, str) else _address(found, for_browser=False)
    return Client(url, token, retry_for=_RETRY_SECONDS)


def gateway_url(path: Path | None, *, may_start: bool = False) -> str:
    """Where a browser reaches the config's gateway."""
    found = _locate(path, may_start=may_start)
    return found if isinstance(found, str) else _address(found, for_browser=True)


def _address(running: "Running", *, for_browser: bool) -> str:
    if _is_loopback(running.url):
        return running.inbox if for_browser else running.url
    # It listens on one outside address, so `localhost` may be another program.
    return running.url if _is_loopback(running.inbox) else running.inbox


def _locate(path: Path | None, *, may_start: bool = False) -> "Running | str":
    """The config's gateway on this machine, or else its `public_url`.

    A background gateway is started again. `may_start` also starts one where a person last ran
    `serve`, or nobody has, unless the database may have nodes elsewhere.
    """
    from draftgate.cli import background
    from draftgate.cli.presence import Presence
    from draftgate.locating import find

    try:
        file = find(path)
    except ConfigError:
        raise ConfigError(f"No gateway's config is here. Give --config, or {_NAME_ONE}.") from None
    presence = Presence(file)
    last = presence.last()
    with suppress(ConfigError, OSError):  # the locks may be another account's
        if last and (running := background.find(file)):
            return running  # for which neither config nor database need be read

    from draftgate.config import Config

    config = Config.load(file)
    if config.server.public_url:
        if not _is_own_port(config.server):
            return config.server.url
    elif (last.in_background if last else presence.token_file.exists()) or (
        may_start and config.is_on_sqlite
    ):
        say("Starting the gateway in the background. `draftgate stop` ends it.")
        return background.ensure(file)
    raise ConfigError(
        f"No gateway is running here for {file}. Start it with `draftgate serve`, or {_NAME_ONE}."
    )


def _is_own_port(server: "Server") -> bool:
    return _is_loopback(server.url) and urlsplit(server.url).netloc.endswith(f":{server.port}")


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in LOOPBACK
