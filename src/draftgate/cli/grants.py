"""`draftgate grant`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.consent import confirmed, require_open, require_reader
from draftgate.cli.options import (
    ActionId,
    AsJson,
    ConfigPath,
    Digest,
    Note,
    Token,
    Url,
    Wait,
    takes_config,
)
from draftgate.cli.outcomes import raise_if_it_went_wrong
from draftgate.cli.output import print_items, print_json, print_table
from draftgate.cli.remote import connect
from draftgate.display import moment
from draftgate.errors import NotFound
from draftgate.views import GrantView

if TYPE_CHECKING:
    from draftgate.sheet.lines import Fields

app = typer.Typer(
    help="Allow actions like one that you approve.", callback=takes_config, no_args_is_help=True
)

GrantId = Annotated[str, typer.Argument(metavar="ID", help="As `grant list` shows it.")]


@app.command()
def create(
    action_id: ActionId,
    uses: Annotated[int, typer.Option(help="How many more actions it may authorize.")],
    lasts: Annotated[str, typer.Option(metavar="DURATION", help="For how long, such as 1h.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A parameter that may have any value. Repeat for more."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="State the scope, and change nothing.")
    ] = False,
    digest: Digest = None,
    note: Note = None,
    wait: Wait = 0,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Read the whole action and the grant's scope. Approve it, and allow ones like it."""
    from draftgate.cli.layout import print_fields
    from draftgate.cli.review import standing

    if not dry_run:
        require_reader(digest)
    with connect(url, token, config) as client:
        action = client.get(action_id)
        if digest is None:
            require_open(action, "grant")
        ask = partial(client.grant, action, uses=uses, lasts=lasts, vary=vary or (), note=note)
        offer = ask(digest=digest, dry_run=True)
        scope = _scope(offer, f"{uses} more, within {lasts}, with nobody asked")
        if dry_run:
            print_json(offer) if as_json else print_fields(scope)
            return
        if digest is None:
            digest = confirmed(action, "Approve this, and allow exactly these?", scope)
        elif not as_json:
            print_fields(scope, stderr=True)
        grant = ask(digest=digest)
        # At once, so that a grant that stands is known whatever becomes of the action.
        print_json(grant) if as_json else typer.echo(f"{grant.id} is {_status(grant)}.")
        action = client.wait(action, timeout=wait, follow=False)
    if not as_json:
        typer.echo(f"{action.id} is {standing(action)}.")
    raise_if_it_went_wrong(action)


@app.command("list")
def list_grants(
    as_json: AsJson = False, url: Url = None, token: Token = None, config: ConfigPath = None
) -> None:
    """List the grants that have not expired, and that you may see, newest first."""
    with connect(url, token, config) as client:
        grants = client.grants()
    if as_json:
        print_items(grants)
        return
    rows = (
        (
            grant.id,
            _status(grant),
            grant.by,
            _proposer(grant),
            grant.tool,
            ", ".join(grant.vary) or "nothing",
            f"{grant.used} of {grant.uses}",
            moment(grant.expires_at),
        )
        for grant in grants
    )
    headings = ("ID", "Status", "By", "Proposer", "Tool", "May vary", "Used", "Expires")
    print_table(headings, rows, empty="There are no grants.")


@app.command()
def show(
    grant_id: GrantId,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Show a grant's exact scope."""
    from draftgate.cli.layout import print_fields

    with connect(url, token, config) as client:
        grant = next((one for one in client.grants() if one.id == grant_id), None)
    if grant is None:
        raise NotFound("There is no such grant, or it has ended, or you may not see it.")
    if as_json:
        print_json(grant)
        return
    allows = f"{grant.uses}, of which {grant.used} used, until {moment(grant.expires_at)}"
    origin = f"by {grant.by}, {moment(grant.created_at)}, from {grant.action_id}"
    about = {"Grant": [grant.id], "Status": [_status(grant)], "Made": [origin]}
    print_fields({**about, **_scope(grant, allows)})


@app.command()
def revoke(
    grant_id: GrantId,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """End a grant. What it authorized, and has not started, will not run."""
    with connect(url, token, config) as client:
        grant = client.revoke_grant(grant_id)
    print_json(grant) if as_json else typer.echo(f"{grant.id} is {_status(grant)}.")


def _scope(grant: GrantView, allows: str) -> "Fields":
    """What widens it comes last, where no length of pinned text can push it out of sight."""
    from draftgate.sheet.lines import member_lines, spelled_name

    return {
        "Only with": [*member_lines(grant.pinned)] or ["no pinned value"],
        "Only tool": [f"{grant.tool}, version {grant.tool_version}"],
        "Upstream": [grant.upstream],
        "Only from": [_proposer(grant)],
        "Only under": grant.rules,
        "May vary": [f"{spelled_name(name)}: any value" for name in grant.vary] or ["nothing"],
        "Allows": [allows],
    }


def _proposer(grant: GrantView) -> str:
    if grant.agent is None:
        return f"{grant.requester} in person"
    return grant.agent if grant.agent == grant.requester else f"{grant.agent} for {grant.requester}"


def _status(grant: GrantView) -> str:
    return {"used_up": "used up", "authority_lost": "void"}.get(grant.status, grant.status)
