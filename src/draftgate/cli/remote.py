"""Finding the running gateway, and reaching it as a person."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from draftgate.cli.local import with_store
from draftgate.cli.starting import lasting
from draftgate.errors import ConfigError, Unauthenticated

if TYPE_CHECKING:
    from draftgate.client import Client

_RETRY_SECONDS = 2  # someone is watching, and would rather hear that the gateway is down


def connect(url: str | None, token: str | None, config: Path | None) -> "Client":
    with lasting():
        from draftgate.client import Client

    if not token:
        from draftgate.cli.mcp.owner import token_command

        raise Unauthenticated(
            "There is no token. Put a person's in DRAFTGATE_TOKEN, in a terminal from which you "
            f"start no agent. If `draftgate mcp add` added you: {token_command(config)}"
        )
    return Client(
        url or _running_url(config) or gateway_url(config), token, retry_for=_RETRY_SECONDS
    )


def _running_url(path: Path | None) -> str | None:
    """If the config's gateway runs on this machine, neither config nor database need be read."""
    from draftgate.cli import background
    from draftgate.cli.presence import Presence
    from draftgate.locating import find

    with suppress(ConfigError, OSError):
        file = find(path)
        if Presence(file).last() and (running := background.find(file)):
            return running.inbox
    return None


def gateway_url(path: Path | None) -> str:
    """The config's `public_url`, else where its server last started, else the config's port."""
    from draftgate.config import Config, Server, find

    try:
        file = find(path)
    except ConfigError:  # an approver's own machine has no config
        return Server().url
    config = Config.load(file)
    # Looking for a server must not create a database and a key.
    has_database = config.state_folder.exists() or os.environ.get("DRAFTGATE_DATABASE_URL")
    if config.server.public_url or not has_database:
        return config.server.url

    from draftgate.store import URL_SETTING

    return with_store(file, lambda store: store.setting(URL_SETTING)) or config.server.url
