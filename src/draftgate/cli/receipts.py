"""`draftgate receipt`."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import ActionId, AsJson, ConfigPath, Tenant, Token, Url, takes_config
from draftgate.cli.output import print_json, say
from draftgate.cli.proving import FAILS, Keys, Output, checking, public_keys, write
from draftgate.cli.remote import connect
from draftgate.display import visible
from draftgate.errors import InvalidInput, Unproven

if TYPE_CHECKING:
    from draftgate.canonical import JsonObject
    from draftgate.sheet.lines import Fields

app = typer.Typer(
    help="Make and check one action's receipt.", callback=takes_config, no_args_is_help=True
)

_LARGEST = 256 * 1024 * 1024
_WITHHELD = {
    "erased": "Its content has been erased.",
    "sensitive": "Its content is withheld, for it has sensitive values.",
}
_NOT_SHOWN = (
    "What happened after it was made.",
    "That the target still holds what the gateway saw there.",
    "That the log was not rewritten with the gateway's key: see `audit verify --checkpoint`.",
)


@app.command()
def create(
    action_id: ActionId,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="Include sensitive values. This is recorded.")
    ] = False,
    output: Output = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Make an action's receipt from the database, whether or not a server runs."""
    from draftgate.audit.issuing import issue
    from draftgate.core.people import check_tenant
    from draftgate.gateway import intake
    from draftgate.gateway.applying import stored
    from draftgate.identity.people import checked

    wanted, tenant = intake.action_id(action_id), checked("tenant", check_tenant, tenant)
    receipt = with_store(
        config, lambda store: issue(store, tenant, lambda one: stored(one, wanted), reveal=reveal)
    )
    write([receipt.file()], output)
    if receipt.withheld:
        say(_WITHHELD[receipt.withheld])


@app.command()
def fetch(
    action_id: ActionId,
    output: Output = None,
    url: Url = None,
    token: Token = None,
    config: ConfigPath = None,
) -> None:
    """Get the receipt of an action that you may see from a running gateway."""
    with connect(url, token, config) as client:
        write([json.dumps(client.receipt(action_id), indent=2).encode(), b"\n"], output)


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The receipt. It needs --key.")],
    keys: Keys = None,
    as_json: AsJson = False,
) -> None:
    """Check a receipt offline, and say what it proves.

    It exits with 0 if it holds, 1 if it does not, and 2 if it could not be checked.
    """
    from draftgate.audit.answers import answer
    from draftgate.audit.formats import LaterFormat
    from draftgate.audit.lines import lines_of
    from draftgate.audit.receipts import Checklist, Step, read_receipt
    from draftgate.cli.layout import print_fields

    with checking():
        trusted = public_keys(keys, "the receipt")
        with file.open("rb") as stream:  # which may be a pipe, and have no size
            if len(content := stream.read(_LARGEST + 1)) > _LARGEST:
                raise InvalidInput(f"{file} is over {_LARGEST >> 20} MiB, which no receipt is.")
        text = b"\n".join(lines_of(io.BytesIO(content), _LARGEST))
    try:
        checklist = Checklist(read_receipt(text), trusted)
        steps = [*checklist.steps()]
    except LaterFormat:
        with checking():
            raise
    except Unproven as fault:
        steps = [Step(1, False, str(fault))]
    proven = answer(checklist) if steps[-1].holds else None
    if as_json:
        print_json(
            {"ok": bool(proven), "steps": [one._asdict() for one in steps], "proves": proven}
        )
    else:
        for number, holds, says in steps:
            typer.echo(visible(f"{number}. {'ok' if holds else 'FAILED':6} {says}"))
        if proven:
            typer.echo()
            print_fields(_fields(proven), digest=proven["digest"])
    if not proven:
        raise typer.Exit(FAILS)


def _fields(proven: "JsonObject") -> "Fields":
    from draftgate.sheet.lines import as_json, member_lines

    def said(name: str, form: str = "{}") -> str | None:
        return None if proven[name] is None else form.format(proven[name])

    def value(name: str) -> list[str]:
        return [] if proven[name] is None else [as_json(proven[name])]

    is_through = proven["proposed_by"] != proven["requester"]
    ending = [said("state"), said("code", "({})"), said("state_since", "since {}")]
    return {
        "Action": [proven["action_id"], _WITHHELD.get(proven["withheld"])],
        "Tenant": [proven["tenant"]],
        "Run": [proven["run_id"]],
        "Requester": [proven["requester"]],
        "Proposed": [proven["proposed_at"], said("proposed_by", "by {}") if is_through else None],
        "Replaces": [proven["replaces"]],
        "Tool": [f"{proven['tool']}, version {proven['tool_version']}"],
        "Policy": [proven["policy_version"], *proven["policy"].split("\n")],
        "Decision": [proven["decision"], *(f"by rule {as_json(one)}" for one in proven["rules"])],
        "Summary": [proven["summary"]],
        "Parameters": member_lines(proven["params"] or {}),
        "Scope": proven["scope"] or [],
        "Uses": [said("maximum_uses", "at most {}")],
        "Expires": [proven["expires_at"]],
        "Approved by": _people(*proven["approvals"]),
        "Withdrawn by": proven["withdrawn_by"],
        "Grant of": [proven["granted_by"]],
        "Glass broken": _people(proven["break_glass"]),
        "Rejected by": _people(proven["rejection"]),
        "Writes sent": [said("writes_requested"), said("idempotency_key", "idempotency key {}")],
        "Outcome": [" ".join(filter(None, ending)), said("state_set_by", "set by {}")],
        "Replaced by": [proven["replaced_by"]],
        "Result": value("result"),
        "Evidence": value("evidence"),
        "Undo asked": [proven["undo_id"]],
        "As of": [proven["as_of"]],
        "Not shown": _NOT_SHOWN,
    }


def _people(*decisions: "JsonObject | None") -> Iterator[str]:
    for one in filter(None, decisions):
        roles = f" ({', '.join(one['roles'])})" if one["roles"] else ""
        signed = f", with passkey {one['passkey']} on {one['site']}" if one["site"] else ""
        yield f"{one['by']}{roles} at {one['at']}{signed}"
