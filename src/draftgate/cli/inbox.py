"""`draftgate inbox`."""

from typing import Annotated

import typer

from draftgate.cli.options import ConfigPath, Tenant, Url
from draftgate.cli.output import say
from draftgate.cli.users import sign_in_link


def inbox(
    user: Annotated[
        str | None, typer.Option(help="Whom to sign in. By default, your name on this machine.")
    ] = None,
    url: Url = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Open the inbox in a browser, signed in. The gateway is started if none is running."""
    import webbrowser

    from draftgate.cli import background
    from draftgate.cli.mcp.owner import owner_name
    from draftgate.config import Config

    settings = Config.load(config)
    # Behind a public URL, the gateway is somebody's service, and may run on another machine.
    base = url or settings.server.public_url or background.ensure(settings.path).inbox
    link = sign_in_link(user or owner_name(), base, tenant, settings.path)
    if webbrowser.open(link):
        say(f"The inbox is open in your browser, at {base}.")
    else:
        say("Open this link. It signs you in once, within 15 minutes.")
        typer.echo(link)
