"""`draftgate serve`."""

from typing import Annotated

import typer

from draftgate.cli.local import ConfigPath


def serve(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="0 takes a free one.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.")] = None,
    config: ConfigPath = None,
) -> None:
    """Run the API, the inbox and the workers, on loopback unless told otherwise."""
    import logging

    from draftgate import server
    from draftgate.gateway import Gateway

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    gateway = Gateway(config)
    settings = gateway.config.server
    server.run(
        server.serve(
            gateway,
            host or settings.host,
            settings.port if port is None else port,
            on_ready=lambda: typer.echo(f"draftgate is ready at {gateway.url}", err=True),
        )
    )
