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

Team = Annotated[
    str | None, typer.Option(metavar="ID", help="The workspace, if not the tenant's only one.")
]


@app.command()
def link(
    name: Name,
    account: Annotated[
        str,
        typer.Argument(metavar="ACCOUNT", help="A member id, or the mail address of a member."),
    ],
    team: Team = None,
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


@app.command("link-all")
def link_all(team: Team = None, tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Link everyone whom the sign-in provider added to the member with the same verified address.

    Whoever has a Slack account keeps it. Exits with 1 if someone could not be linked.
    """
    from draftgate.config import Config
    from draftgate.errors import DraftgateError
    from draftgate.gateway.slack_links import find_account, set_account, unlinked

    loaded = Config.load(config)

    async def work(store: "Store") -> bool:
        names, has_failed = await unlinked(store, tenant), False
        if not names:
            say("Nobody whom the provider added lacks a Slack account.")
        for name in names:
            try:
                found = await find_account(loaded, tenant, name, team)
                await set_account(store, tenant, name, found)
            except DraftgateError as error:
                has_failed = True
                say(f"{name} is not linked. {error}")
            else:
                say(f"{name} is linked to {found.subject} in workspace {found.issuer}.")
        return has_failed

    raise typer.Exit(int(with_store(loaded, work)))


@app.command()
def unlink(name: Name, tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Unlink a person's Slack accounts. The votes that they have cast stand."""
    from draftgate.gateway.slack_links import set_account

    with_store(config, lambda store: set_account(store, tenant, name, None))
    say(f"{name} has no Slack account.")
