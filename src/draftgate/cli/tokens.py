"""`draftgate token`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant, takes_config
from draftgate.cli.output import print_items, print_table, say
from draftgate.display import moment

if TYPE_CHECKING:
    from draftgate.core.people import Token
    from draftgate.store import Store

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
    delegate: Annotated[
        bool, typer.Option("--delegate", help="Let the host name the person, with each request.")
    ] = False,
    tools: Annotated[
        list[str] | None,
        typer.Option("--tool", help="Limit it to this tool. * is a wildcard. Repeat for more."),
    ] = None,
    expires_in: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long it works, such as 12h or 30d.")
    ] = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from draftgate.identity import Tokens

    if user is not None and (delegate or tools or expires_in is not None):
        raise typer.BadParameter("--delegate, --tool and --expires-in go with --agent.")
    if delegate and acts_for is not None:
        raise typer.BadParameter("give either --for USER or --delegate.")
    if user is not None and agent is None and acts_for is None:
        secret = with_store(config, lambda store: Tokens(store).for_person(user, tenant=tenant))
    elif agent is not None and user is None:
        secret = with_store(
            config,
            lambda store: Tokens(store).for_agent(
                agent,
                acts_for,
                tenant=tenant,
                tools=tools or None,
                expires_in=expires_in,
                delegate=delegate,
            ),
            adds=True,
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

    async def read(store: "Store") -> tuple[list["Token"], datetime]:
        return await Tokens(store).all(tenant=tenant), store.clock()

    tokens, now = with_store(config, read)
    if as_json:
        print_items(tokens)
        return
    rows = (
        (
            token.id,
            token.kind,
            _holder(token),
            ", ".join(token.tools or ["all"]),
            moment(token.created_at),
            moment(token.expires_at) if token.expires_at else "never",
            _status(token, now),
        )
        for token in tokens
    )
    headings = ("ID", "Kind", "Holder", "Tools", "Created", "Expires", "Status")
    print_table(headings, rows, empty="There are no tokens.")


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


def _holder(token: "Token") -> str:
    if token.delegate:
        return f"{token.name} (delegate)"
    return f"{token.name} for {token.acts_for}" if token.acts_for else token.name


def _status(token: "Token", now: datetime) -> str:
    if token.revoked:
        return "revoked"
    return "expired" if token.expires_at and token.expires_at <= now else "active"
