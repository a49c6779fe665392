"""`draftgate receipt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant, Token, Url, takes_config
from draftgate.cli.output import print_json, say
from draftgate.cli.proving import (
    FAILS,
    Keys,
    Output,
    checking,
    operators_config,
    public_keys,
    write,
)
from draftgate.cli.remote import connect
from draftgate.errors import NotFound

if TYPE_CHECKING:
    from draftgate.audit.checkpoints import PublicKey
    from draftgate.audit.verdicts import Verdict

app = typer.Typer(help="Make and check receipts.", callback=takes_config, no_args_is_help=True)

_LARGEST = 256 * 1024 * 1024

OneAction = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="As `draftgate list` shows it.")
]
About = Annotated[
    str | None,
    typer.Option(metavar="WORD", help="Every action that names this, such as an order number."),
]


@app.command()
def create(
    action_id: OneAction = None,
    about: About = None,
    reveal: Annotated[
        bool,
        typer.Option("--reveal", help="Include one action's sensitive values. This is recorded."),
    ] = False,
    output: Output = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Make receipts from the database, whether or not a server runs."""
    from draftgate.audit.bundling import issue_bundle
    from draftgate.audit.issuing import issue
    from draftgate.audit.verdicts import WITHHELD
    from draftgate.core.people import check_tenant
    from draftgate.gateway import intake
    from draftgate.gateway.applying import stored
    from draftgate.identity.people import checked

    wanted, loaded = _one_of(action_id, about), operators_config(config)
    tenant = checked("tenant", check_tenant, tenant)
    if about is not None:
        if reveal:
            raise typer.BadParameter("--reveal takes one action's ID")
        intake.identifier(about, "about")
        bundle = with_store(loaded, lambda store: issue_bundle(store, loaded, tenant, wanted))
        write([bundle.file()], output)
        return
    intake.action_id(wanted)
    receipt = with_store(
        loaded, lambda store: issue(store, tenant, lambda one: stored(one, wanted), reveal=reveal)
    )
    write([receipt.file()], output)
    if receipt.withheld:
        say(WITHHELD[receipt.withheld])


@app.command()
def fetch(
    action_id: OneAction = None,
    about: About = None,
    output: Output = None,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Get receipts from a running gateway. --about is for auditors and admins."""
    from draftgate.audit.formats import as_json

    wanted = _one_of(action_id, about)
    with connect(url, token, config) as client:
        found = client.receipt(wanted) if about is None else client.receipts(wanted)
    write([as_json(found, indent=2)], output)


@app.command()
def verify(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Receipts. They need --key.")
    ],
    keys: Keys = None,
    as_json: AsJson = False,
) -> None:
    """Check receipts offline, and say what they prove.

    It exits with 0 if all hold, 1 if one does not, and 2 if one could not be checked.
    """
    from draftgate.audit.verdicts import told
    from draftgate.cli.layout import print_fields

    with checking():
        trusted = public_keys(keys, "the receipt")
        verdicts = {str(file): _judged(file, trusted) for file in files}
    holds = not any(one.fault for one in verdicts.values())
    if as_json:
        each = [{"file": name, **one.members} for name, one in verdicts.items()]
        print_json({"ok": holds, "files": each})
    else:
        failed_first = sorted(verdicts, key=lambda name: not verdicts[name].fault)
        paragraphs = (fields for name in failed_first for fields in told(name, verdicts[name]))
        for place, fields in enumerate(paragraphs):
            typer.echo(nl=place > 0)
            print_fields(fields)
    if not holds:
        raise typer.Exit(FAILS)


def _one_of(action_id: str | None, about: str | None) -> str:
    if (action_id is None) is (about is None):
        raise typer.BadParameter("give either an action's ID or --about")
    if action_id is not None and not action_id.startswith("act_"):
        raise NotFound(f"That is not an action's id. For an order number: --about {action_id}")
    return action_id or about or ""


def _judged(path: Path, keys: list["PublicKey"]) -> "Verdict":
    from draftgate.audit.files import opened
    from draftgate.audit.formats import Unreadable
    from draftgate.audit.verdicts import judge

    with opened(path, "receipt", longest=_LARGEST) as lines:
        text = bytearray()
        for line in lines:  # of what may be a pipe, and have no size
            text += line + b"\n"
            if len(text) > _LARGEST:
                raise Unreadable(f"It is over {_LARGEST >> 20} MiB, which no receipt is.")
        return judge(bytes(text), keys)
