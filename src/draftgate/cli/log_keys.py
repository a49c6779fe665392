"""`draftgate audit key`, `rotate`, `checkpoint` and `repair`."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import ConfigPath, Tenant
from draftgate.cli.output import say
from draftgate.cli.proving import operators_config, reading, sealed

if TYPE_CHECKING:
    from draftgate.store.seals import Head


def key(tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Print the log's public keys, the current one last. Keep them somewhere else."""
    typer.echo("\n".join(_head(config, tenant).keys))


def checkpoint(tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Print the log's signed checkpoint. Kept elsewhere, it reveals truncation and rewriting."""
    from draftgate.audit.kept import message

    head = _head(config, tenant)
    typer.echo(message(head.checkpoint, head.sealed_at), nl=False)


def rotate(tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Sign the log with a new key from now on, and print it. What was signed still verifies."""
    from draftgate.audit.sealing import Sealer

    _head(config, tenant)  # a misspelt tenant must not get a log
    typer.echo(with_store(config, lambda store: Sealer(store).rotate(tenant)).keys[-1])
    say("Give this key to whoever verifies the log. Earlier receipts and exports need the old one.")


def repair(tenant: Tenant = "default", config: ConfigPath = None) -> None:
    """Make the stored hashes that give proofs anew, from events that are as they were sealed."""
    from draftgate.audit.sealing import Sealer, sealed_head
    from draftgate.core.people import check_tenant
    from draftgate.identity.people import checked

    checked("tenant", check_tenant, tenant)
    with reading(operators_config(config)) as history, history.batch(tenant) as batch:
        sealed_head(batch)  # before any sealing, which would give a headless log a new head
    damaged = with_store(config, lambda store: Sealer(store).repair(tenant))
    say("The stored hashes are repaired." if damaged else "The stored hashes were not damaged.")


def _head(config: Path | None, tenant: str) -> "Head":
    from draftgate.audit.sealing import sealed_head

    with sealed(config, tenant) as history, history.batch(tenant) as batch:
        return sealed_head(batch)
