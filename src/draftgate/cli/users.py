"""`draftgate user`."""

from typing import Annotated

import typer

from draftgate.cli.local import ConfigPath, Tenant, with_store

app = typer.Typer(help="Manage people.", no_args_is_help=True)


@app.command()
def add(
    name: str,
    role: Annotated[list[str] | None, typer.Option()] = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Add a person."""
    from draftgate.identity import People

    with_store(config, lambda store: People(store).add(name, role or (), tenant=tenant))
