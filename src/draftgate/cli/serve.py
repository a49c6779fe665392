"""`draftgate serve`, `draftgate stop` and `draftgate demo`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.options import ConfigPath
from draftgate.cli.output import say
from draftgate.cli.starting import lasting
from draftgate.errors import ConfigError

if TYPE_CHECKING:
    from draftgate.cli.presence import Running


def serve(
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            help="The port to listen on, or 0 for a free one. By default, the config's.",
        ),
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. By default, the config's.")
    ] = None,
    in_background: Annotated[
        bool, typer.Option("--background", hidden=True, help="As commands start it for themselves.")
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Run the API, the inbox, MCP and the workers, on loopback unless told otherwise."""
    from draftgate.cli import background
    from draftgate.cli.presence import Presence, Running

    tell_starter = background.detach() if in_background else lambda: None

    import signal

    # Until the server listens for it, a hangup would end the process.
    early_hangups: list[int] = []
    if os.name == "posix":
        signal.signal(signal.SIGHUP, lambda number, _: early_hangups.append(number))

    with lasting():
        from draftgate import server
        from draftgate.config import Config
        from draftgate.gateway import Gateway
        from draftgate.listening import free_port
        from draftgate.monitoring import logs

    settings = Config.load(config)
    logs.configure(settings.monitoring)  # before the tools are imported, which may log
    # A second Ctrl-C ends the process, threads and all. KeyboardInterrupt would leave them writing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gateway = Gateway(settings)
    if not settings.names_tools:
        raise ConfigError(
            f'{settings.path} names no tools. Add: tools = ["your_module"], '
            "or run `draftgate mcp add`."
        )
    address = host or settings.server.host
    port = settings.server.port if port is None else port

    presence = Presence(settings.path)
    with suppress(OSError):  # a server's folder may be read-only, and then no command looks there
        if not presence.claim():
            if in_background:
                return
            _refuse_a_taken_port(presence.last(), port)
    if in_background:  # the port that it had before keeps links and sign-ins working
        last = presence.last()
        port = free_port(settings.server, address, [port, last.port] if last else [port])

    def on_ready() -> None:
        server.tune_process()
        bound, limit = gateway.port or port, settings.limits.body_bytes
        presence.announce(Running(os.getpid(), address, bound, gateway.url, limit, in_background))
        if gateway.monitor.exporting:
            gateway.monitor.exporting.take_the_tools_spans()
        is_json = settings.monitoring.log_format == "json"
        tell = logs.always.info if is_json else say
        tell(f"draftgate is ready at {gateway.url}")
        tell_starter()
        if early_hangups:
            signal.raise_signal(early_hangups[0])

    server.run(server.serve(gateway, address, port, on_ready, presence.withdraw, reloads=True))


def _refuse_a_taken_port(other: "Running | None", port: int) -> None:
    if other and other.in_background and other.port == port:
        raise ConfigError(
            f"This config's gateway already runs in the background, at {other.inbox}. "
            "Run `draftgate stop` first."
        )


def stop(config: ConfigPath = None) -> None:
    """Stop the gateway that runs in the background, once its running writes have ended."""
    from draftgate.config import find

    match stop_background(find(config)):
        case None:
            say("No gateway is running for this config.")
        case running if running.in_background:
            say("The gateway has stopped. A client's next call starts it again.")
        case running:
            raise ConfigError(
                f"That gateway was started with `draftgate serve`, as process {running.pid}. "
                "Stop it where it was started."
            )


def stop_background(config: Path) -> "Running | None":
    from draftgate.cli import background

    return background.stop(config, lambda: say("Waiting for the gateway's running writes to end."))


def demo(
    check: Annotated[
        bool, typer.Option("--check", help="Play every part, and count what the target holds.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on, or 0 for a free one.")
    ] = 0,
) -> None:
    """Try it on a simulated shop, with no account, key or config."""
    from draftgate.demo import main

    raise typer.Exit(main(check=check, port=port))
