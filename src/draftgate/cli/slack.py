"""`draftgate slack`, which works on the config and the database directly."""

from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import ConfigPath, Tenant, takes_config
from draftgate.cli.output import say
from draftgate.cli.users import Name

if TYPE_CHECKING:
    from draftgate.store import Store

app = typer.Typer(
    help="Say whose clicks in Slack count as whose. `user account` lists a person's accounts.",
    callback=takes_config,
    no_args_is_help=True,
)


@app.command()
def link(
    name: Name,
    account: Annotated[
        str,
        typer.Argument(metavar="ACCOUNT", help="A member id, or the mail address of a member."),
    ],
    team: Annotated[
        str | None, typer.Option(metavar="ID", help="Its workspace, if not the tenant's only one.")
    ] = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Link a person to a Slack account, in place of any other in that workspace."""
    from draftgate.config import Config
    from draftgate.gateway.slack_links import find_account, set_account

    loaded = Config.load(config)

    async def work(store: "Store") -> None:
        found = await find_account(loaded, tenant, account, team)
        await set_account(store, tenant, name, found)
        say(f"{name} is linked to {found.subject} in workspace {found.issuer}.")

    with_store(loaded, work)


@app.command()
def unlink(name: Name, tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Unlink a person's Slack accounts. The votes that they have cast stand."""
    from draftgate.gateway.slack_links import set_account

    with_store(config, lambda store: set_account(store, tenant, name, None))
    say(f"{name} has no Slack account.")
