"""`draftgate node`."""

from typing import Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, takes_config
from draftgate.cli.output import print_items, print_table, say
from draftgate.display import moment

app = typer.Typer(
    help="See and manage the servers that share the database.",
    callback=takes_config,
    no_args_is_help=True,
)


@app.command("list")
def list_nodes(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """List the nodes, when each was last heard from, and whether it has the active rules."""
    from draftgate.gateway.nodes import Nodes

    nodes = with_store(config, lambda store: Nodes(store).all())
    if as_json:
        print_items(nodes)
        return
    rows = (
        (
            node.id,
            node.status,
            "active" if node.has_active_rules else "superseded",
            node.host,
            node.address or "",
            str(node.pid),
            moment(node.started_at),
            moment(node.seen_at),
        )
        for node in nodes
    )
    headings = ("ID", "Status", "Rules", "Host", "Listens on", "PID", "Started", "Last seen")
    print_table(headings, rows, empty="There are no nodes.")


@app.command()
def stopped(
    node_id: Annotated[str, typer.Argument(metavar="ID", help="As `node list` shows it.")],
    config: ConfigPath = None,
) -> None:
    """Vouch that a silent node's process has ended, and can never send anything again.

    Use it for a host that is gone for good. The gateway may then call that node's writes failed
    when the target does not show them. If the node is only paused or cut off, such a write can
    still land, and retrying it would do it twice.
    """
    from draftgate.gateway.nodes import Nodes

    with_store(config, lambda store: Nodes(store).declare_stopped(node_id))
    say(
        f"On your word, {node_id} has stopped and will send nothing more. "
        "Its writes that the target does not show may now be called failed."
    )


@app.command("activate-rules")
def activate_rules(config: ConfigPath = None) -> None:
    """Make this config's rules the active ones, as when going back to earlier rules.

    Nodes with other rules then take no proposals and start no writes.
    """
    from draftgate.config import Config
    from draftgate.gateway.nodes import Nodes
    from draftgate.store import Store

    loaded = Config.load(config)

    async def activate(store: Store) -> int:
        await Nodes(store).activate_rules(loaded)
        return sum(
            one.status == "live" and one.has_active_rules for one in await Nodes(store).all()
        )

    count = with_store(loaded, activate)
    say(f"This config's rules are active. Live nodes that have them: {count}.")
    if not count:
        say("Nothing can be proposed until you start a node with this config.")
