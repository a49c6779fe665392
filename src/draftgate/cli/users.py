"""`draftgate user`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant, Url, takes_config
from draftgate.cli.output import print_items, print_table, say
from draftgate.cli.remote import gateway_url

if TYPE_CHECKING:
    from draftgate.core.people import Principal
    from draftgate.store import Store

app = typer.Typer(
    help="Manage people. Changes take effect at once.", callback=takes_config, no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="Their name, in any letter case.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="A role to hold. Repeat for more.")]


@app.command()
def add(
    name: Name,
    roles: Roles = None,
    email: Annotated[
        str | None, typer.Option(help="For notices, and to find their account at the provider.")
    ] = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Add a person."""
    from draftgate.identity import People

    async def enrol(store: "Store") -> "Principal":
        return await People(store).add(name, roles or (), email=email, tenant=tenant)

    _report(with_store(config, enrol, adds=True))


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


@app.command("email")
def set_email(
    name: Name,
    address: Annotated[
        str | None, typer.Argument(metavar="[ADDRESS]", help="The new address.")
    ] = None,
    none: Annotated[bool, typer.Option("--none", help="Remove their address.")] = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Change a person's mail address."""
    from draftgate.identity import People

    if (address is not None) == none:
        raise typer.BadParameter("give either an address or --none.")
    person = with_store(config, lambda store: People(store).set_email(name, address, tenant=tenant))
    say(f"{person.name} has {f'the address {person.email}' if person.email else 'no address'}.")


@app.command()
def account(
    name: Name,
    subject: Annotated[
        str | None,
        typer.Option(
            metavar="SUB", help="Link the provider's account with this `sub`, and no other."
        ),
    ] = None,
    none: Annotated[
        bool, typer.Option("--none", help="Unlink their account at the provider.")
    ] = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Show a person's accounts elsewhere, or change the one at the sign-in provider."""
    from draftgate.config import Config
    from draftgate.identity import Accounts

    settings = Config.load(config)
    if subject is not None and none:
        raise typer.BadParameter("give either --subject or --none.")
    if subject is not None or none:
        if (provider := settings.sign_in) is None or provider.tenant != tenant:
            raise typer.BadParameter(f"the config has no [sign_in] for tenant {tenant}.")
        with_store(
            settings, lambda s: Accounts(s).set(name, provider.issuer, subject, tenant=tenant)
        )
    found = with_store(settings, lambda store: Accounts(store).all(name, tenant=tenant))
    print_table(("Service", "Issuer", "Subject"), found, empty=f"{name} has no linked account.")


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

    async def read(store: "Store") -> "list[Principal]":
        return [one.at(store.clock()) for one in await People(store).all(tenant=tenant)]

    found = sorted(with_store(config, read), key=lambda one: one.name)
    if as_json:
        print_items(found)
        return
    rows = ((one.name, one.kind, _status(one), _roles(one), one.email or "") for one in found)
    print_table(
        ("Name", "Kind", "Status", "Roles", "Email"),
        rows,
        empty="There is nobody. Run `draftgate user add`.",
    )


@app.command()
def link(
    name: Name, url: Url = None, tenant: Tenant = "default", config: ConfigPath = None
) -> None:
    """Print a link that signs a person in to the inbox, once, within 15 minutes."""
    typer.echo(sign_in_link(name, url or gateway_url(config), tenant, config))


@app.command()
def enrol(
    name: Name, url: Url = None, tenant: Tenant = "default", config: ConfigPath = None
) -> None:
    """Print a link with which a person adds one passkey, within 15 minutes."""
    from draftgate.identity import Keyrings

    base = _checked(url or gateway_url(config))
    secret = with_store(config, lambda store: Keyrings(store).link(name, tenant=tenant))
    typer.echo(f"{base}/signin/enrol/{secret}")


@app.command()
def passkeys(
    name: Name,
    remove: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Remove this one. What it signed and has not run is void."),
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """List a person's passkeys, or remove one."""
    from msgspec import to_builtins

    from draftgate.identity import Keyrings

    if remove is not None:
        gone = with_store(config, lambda store: Keyrings(store).remove(name, remove, tenant=tenant))
        say(f"{gone.id} is removed.")
    found = with_store(config, lambda store: Keyrings(store).all(name, tenant=tenant))
    if as_json:
        print_items(to_builtins(found))
        return
    print_table(
        ("ID", "Name", "Added", "Last used"),
        ((one.id, one.label, _day(one.created_at), _day(one.used_at)) for one in found),
        empty=f"{name} has no passkey. `draftgate user enrol` prints a link that adds one.",
    )


def sign_in_link(name: str, url: str, tenant: str, config: Path | None) -> str:
    from draftgate.identity import Tokens

    base = _checked(url)
    secret = with_store(config, lambda store: Tokens(store).link(name, tenant=tenant))
    return f"{base}/signin/{secret}"


def _checked(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise typer.BadParameter("the URL must start with http:// or https://.")
    return url.rstrip("/")


def _day(time: datetime | None) -> str:
    return time.date().isoformat() if time else "never"


def _status(principal: "Principal") -> str:
    return "active" if principal.active else "disabled"


def _roles(principal: "Principal") -> str:
    return ", ".join([*principal.roles, *(f"{role} (lapsed)" for role in principal.lapsed)])


def _report(principal: "Principal") -> None:
    roles = f"roles: {', '.join(principal.roles)}" if principal.roles else "no role"
    say(f"{principal.name} is {_status(principal)}, with {roles}.")
