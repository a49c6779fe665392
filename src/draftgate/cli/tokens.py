"""`draftgate token`."""

from typing import Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant, takes_config
from draftgate.cli.output import moment, print_json, print_table, say

app = typer.Typer(
    help="Manage the tokens of people and agents.", callback=takes_config, no_args_is_help=True
)


@app.command()
def create(
    user: Annotated[str | None, typer.Option(help="The person whose token it is.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent, which is added if new.")] = None,
    acts_for: Annotated[
        str | None, typer.Option("--for", help="The person whom the agent acts for.")
    ] = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from draftgate.identity import Tokens

    if user is not None and agent is None and acts_for is None:
        secret = with_store(config, lambda store: Tokens(store).for_person(user, tenant=tenant))
    elif agent is not None and user is None:
        secret = with_store(
            config, lambda store: Tokens(store).for_agent(agent, acts_for, tenant=tenant)
        )
    else:
        raise typer.BadParameter("give either --user NAME, or --agent NAME and perhaps --for USER.")
    typer.echo(secret)


@app.command("list")
def list_tokens(
    as_json: AsJson = False, tenant: Tenant = "default", config: ConfigPath = None
) -> None:
    """List tokens, and the sign-in links and browser sessions that still work."""
    from draftgate.identity import Tokens

    tokens = with_store(config, lambda store: Tokens(store).all(tenant=tenant))
    if as_json:
        print_json({"items": tokens, "next": None})
        return
    rows = (
        (
            token.id,
            token.kind,
            f"{token.name} for {token.acts_for}" if token.acts_for else token.name,
            moment(token.created_at),
            "revoked" if token.revoked else "active",
        )
        for token in tokens
    )
    print_table(("ID", "Kind", "Holder", "Created", "Status"), rows, empty="There are no tokens.")


@app.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")],
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """End a token, a link or a session at once."""
    from draftgate.identity import Tokens

    token = with_store(config, lambda store: Tokens(store).revoke(token_id, tenant=tenant))
    say(f"{token.id}, held by {token.name}, is revoked.")
