"""`draftgate user`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant, Url, takes_config
from draftgate.cli.output import print_json, print_table, say
from draftgate.cli.remote import gateway_url

if TYPE_CHECKING:
    from draftgate.core.people import Principal

app = typer.Typer(
    help="Manage people. Changes take effect at once.", callback=takes_config, no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="A role to hold. Repeat for more.")]


@app.command()
def add(
    name: Name, roles: Roles = None, tenant: Tenant = "default", config: ConfigPath = None
) -> None:
    """Add a person."""
    from draftgate.identity import People

    _report(with_store(config, lambda store: People(store).add(name, roles or (), tenant=tenant)))


@app.command("roles")
def set_roles(
    name: Name,
    roles: Roles = None,
    none: Annotated[bool, typer.Option("--none", help="Take every role away.")] = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Replace a person's roles."""
    from draftgate.identity import People

    if bool(roles) == none:
        raise typer.BadParameter("give either --role, once for each role to hold, or --none.")
    held = roles or ()
    _report(with_store(config, lambda store: People(store).set_roles(name, held, tenant=tenant)))


@app.command()
def disable(name: Name, tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Stop a person or an agent, and what they asked for or approved that has not run."""
    from draftgate.identity import People

    _report(with_store(config, lambda store: People(store).disable(name, tenant=tenant)))


@app.command()
def enable(name: Name, tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Let a disabled person or agent back in, with the roles and tokens that they had."""
    from draftgate.identity import People

    _report(with_store(config, lambda store: People(store).enable(name, tenant=tenant)))


@app.command("list")
def list_users(
    as_json: AsJson = False, tenant: Tenant = "default", config: ConfigPath = None
) -> None:
    """List people and agents."""
    from draftgate.identity import People

    found = with_store(config, lambda store: People(store).all(tenant=tenant))
    found.sort(key=lambda one: one.name)
    if as_json:
        print_json({"items": found, "next": None})
        return
    rows = ((one.name, one.kind, _status(one), ", ".join(one.roles)) for one in found)
    print_table(
        ("Name", "Kind", "Status", "Roles"),
        rows,
        empty="There is nobody. Run `draftgate user add`.",
    )


@app.command()
def link(
    name: Name, url: Url = None, tenant: Tenant = "default", config: ConfigPath = None
) -> None:
    """Print a link that signs a person in to the inbox, once, within 15 minutes."""
    typer.echo(sign_in_link(name, url or gateway_url(config), tenant, config))


def sign_in_link(name: str, url: str, tenant: str, config: Path | None) -> str:
    from draftgate.identity import Tokens

    if not url.startswith(("http://", "https://")):
        raise typer.BadParameter("the URL must start with http:// or https://.")
    secret = with_store(config, lambda store: Tokens(store).link(name, tenant=tenant))
    return f"{url.rstrip('/')}/signin/{secret}"


def _status(principal: "Principal") -> str:
    return "active" if principal.active else "disabled"


def _report(principal: "Principal") -> None:
    roles = f"roles: {', '.join(principal.roles)}" if principal.roles else "no role"
    say(f"{principal.name} is {_status(principal)}, with {roles}.")
