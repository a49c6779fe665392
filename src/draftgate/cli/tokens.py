"""`draftgate token`."""

from typing import Annotated

import typer

from draftgate.cli.local import ConfigPath, Tenant, with_store

app = typer.Typer(help="Manage tokens.", no_args_is_help=True)


@app.command()
def create(
    user: str | None = None,
    agent: str | None = None,
    acts_for: Annotated[str | None, typer.Option("--for")] = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Print a new token."""
    from draftgate.identity import Tokens

    if user:
        typer.echo(with_store(config, lambda store: Tokens(store).for_person(user, tenant=tenant)))
    elif agent:
        typer.echo(
            with_store(
                config, lambda store: Tokens(store).for_agent(agent, acts_for, tenant=tenant)
            )
        )
