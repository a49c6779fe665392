"""`draftgate serve` and `draftgate demo`."""

from typing import Annotated

import typer

from draftgate.cli.options import ConfigPath
from draftgate.cli.output import say
from draftgate.errors import ConfigError

_PORT = typer.Option(min=0, max=65535, help="The port to listen on. 0 takes a free one.")


def serve(
    port: Annotated[int | None, _PORT] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.")] = None,
    config: ConfigPath = None,
) -> None:
    """Run the API, the inbox and the workers, on loopback unless told otherwise."""
    import logging
    import signal

    from draftgate import server
    from draftgate.gateway import Gateway

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    # A second Ctrl-C ends the process, threads and all. KeyboardInterrupt would leave them writing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gateway = Gateway(config)
    settings = gateway.config.server
    if not gateway.config.tools:
        raise ConfigError(f'{gateway.config.path} names no tools. Add: tools = ["your_module"]')
    server.run(
        server.serve(
            gateway,
            host or settings.host,
            settings.port if port is None else port,
            on_ready=lambda: say(f"draftgate is ready at {gateway.url}"),
        )
    )


def demo(
    check: Annotated[
        bool, typer.Option("--check", help="Play every part, and count what the target holds.")
    ] = False,
    port: Annotated[int, _PORT] = 0,
) -> None:
    """Try it on a simulated shop, with no account, key or config."""
    from draftgate.demo import main

    raise typer.Exit(main(check=check, port=port))
