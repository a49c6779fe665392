"""`draftgate inbox`."""

import html
from pathlib import Path
from typing import Annotated

import typer

from draftgate import private
from draftgate.cli.options import ConfigPath, Tenant, Url
from draftgate.cli.output import say
from draftgate.cli.remote import gateway_url
from draftgate.cli.users import sign_in_link
from draftgate.errors import ConfigError

_REDIRECT = """\
<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={link}">
<title>draftgate</title>
<a href="{link}">Open the inbox</a>
"""


def inbox(
    user: Annotated[
        str | None, typer.Option(help="Whom to sign in. By default, your name on this machine.")
    ] = None,
    url: Url = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Open the inbox in a browser, signed in. The gateway is started if none is running."""
    from draftgate.cli.mcp.owner import owner_name
    from draftgate.config import Config

    settings = Config.load(config)
    base = url or gateway_url(settings.path, may_start=True)
    link = sign_in_link(user or owner_name(), base, tenant, settings.path)
    # A browser in a sandbox starts, and then may not read the file.
    has_opened = _open(link, settings.state_folder)
    what = "If your browser does not show the inbox, open" if has_opened else "Open"
    say(f"{what} this link. It signs you in once, within 15 minutes.")
    typer.echo(link)


def _open(link: str, folder: Path) -> bool:
    """Through a private file, because other accounts can read a browser's command line."""
    import webbrowser

    page = folder / "inbox.html"
    try:
        private.make_folder(folder)
        private.replace(page, _REDIRECT.format(link=html.escape(link)))
    except (ConfigError, OSError):  # a server's folder may be read-only
        return False
    return webbrowser.open(page.as_uri())
