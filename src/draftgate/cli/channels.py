"""`draftgate channel`, which works on the config and the database directly."""

from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, Tenant, takes_config
from draftgate.cli.output import print_items, print_table, say
from draftgate.display import moment

if TYPE_CHECKING:
    from draftgate.store import Store

app = typer.Typer(
    help="Test the channels that notices go through, and see what they failed to deliver.",
    callback=takes_config,
    no_args_is_help=True,
)


@app.command()
def test(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in the config's channels.NAME.")],
    to: Annotated[
        str | None, typer.Option(metavar="USER", help="Whom to write to, for a mail channel.")
    ] = None,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """Send a test notice through a channel now."""
    from draftgate.config import Config
    from draftgate.identity.people import known
    from draftgate.notify.trial import send_trial
    from draftgate.store import URL_SETTING

    loaded = Config.load(config)

    async def send(store: "Store") -> None:
        person = await store.read(tenant, lambda batch: known(batch, to) if to else None)
        served_at = None if loaded.server.public_url else await store.setting(URL_SETTING)
        await send_trial(loaded, name, tenant, person, served_at or loaded.server.url)

    with_store(loaded, send)
    say(f"Channel {name} took the test notice.")


@app.command()
def failures(
    limit: Annotated[int, typer.Option(min=1, help="Show at most this many.")] = 100,
    as_json: AsJson = False,
    tenant: Tenant = "default",
    config: ConfigPath = None,
) -> None:
    """List the notices that are being tried again or were given up, the latest first."""
    from draftgate.gateway import notices

    found = with_store(
        config, lambda store: store.search(tenant, lambda batch: notices.failures(batch, limit))
    )
    if as_json:
        print_items(found)
        return
    rows = (
        (
            one.action_id,
            one.channel,
            one.kind,
            str(one.tries),
            moment(one.failed_at),
            moment(one.next_try_at) if one.next_try_at else "given up",
            one.error,
        )
        for one in found
    )
    headings = ("Action", "Channel", "Notice", "Tries", "Failed", "Next try", "Error")
    print_table(headings, rows, empty=f"No notice has failed in tenant {tenant}.")
