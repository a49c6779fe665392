"""`draftgate serve`, `draftgate reload`, `draftgate stop` and `draftgate demo`."""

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
    from draftgate.config import Config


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
    from draftgate.cli.reloading import Reloads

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
    had_key = os.path.lexists(settings.key_file)
    address = host or settings.server.host
    port = settings.server.port if port is None else port

    presence = Presence(settings.path)
    is_second = False
    with suppress(ConfigError, OSError):  # a server's folder may be read-only, and hold no lock
        is_second = not presence.claim()
    if is_second:
        if in_background:
            return
        _refuse_a_taken_port(presence.last(), port)
    if in_background and not settings.server.public_url:  # which leads to the config's port
        last = presence.last()  # the port that it had before keeps links and sign-ins working
        port = free_port(settings.server, address, [port, last.port] if last else [port])

    def on_ready() -> None:
        server.tune_process()
        bound, limit = gateway.port or port, settings.limits.body_bytes
        presence.announce(Running(os.getpid(), address, bound, gateway.url, limit, in_background))
        if gateway.monitor.exporting:
            gateway.monitor.exporting.take_the_tools_spans()
        is_json = settings.monitoring.log_format == "json"
        tell = logs.always.info if is_json else say
        which = "a NEW database," if gateway.store.is_new else "the database"
        tell(f"{gateway.node_id} listens on {gateway.address}, with {which} {gateway.store.name}")
        if not had_key:
            tell(f"It made a new key, {settings.key_file}. Keep a copy on another host.")
        if not settings.names_tools:
            tell(f"{settings.path} names no tools, so it serves only what has happened so far.")
        tell(f"draftgate is ready at {gateway.url}")
        tell_starter()
        if early_hangups:
            signal.raise_signal(early_hangups[0])

    reloads = Reloads(presence)
    server.run(server.serve(gateway, address, port, on_ready, presence.withdraw, reloads.answer))


def _refuse_a_taken_port(other: "Running | None", port: int) -> None:
    if other and other.in_background and other.port == port:
        raise ConfigError(
            f"This config's gateway already runs in the background, at {other.inbox}. "
            "Run `draftgate stop` first."
        )


def reload(config: ConfigPath = None) -> None:
    """Check the config's rules, and have the gateway that runs on this host take them on.

    Exits with 1 if the check finds an error, or if the gateway does not then decide by them.
    """
    from draftgate.cli.local import with_tools
    from draftgate.cli.presence import Presence
    from draftgate.cli.reloading import Reloads
    from draftgate.config import Config
    from draftgate.vetting.check import check
    from draftgate.vetting.pages import findings_page

    loaded = Config.load(config)
    findings = with_tools(check(loaded, with_people=False))
    for line in findings_page(findings) if findings else ():
        say(line)
    if any(one.level == "error" for one in findings):
        raise ConfigError("Nothing was reloaded. A running gateway keeps its rules.")
    if (reloaded := Reloads(Presence(loaded.path)).ask()) is None:
        if _may_run_elsewhere(loaded):
            raise ConfigError(
                "The rules are sound, but no node for this config was found here. Reload each one "
                "that `draftgate node list` shows: on its own host, or by `gateway.reload()` in a "
                "program that embeds it."
            )
        say("No gateway is running here for this config. The next to start takes these rules.")
        return
    if reloaded.is_active:
        say(f"The gateway has taken on the rules of {loaded.path}.")
    for line in "\n".join(reloaded.remarks).splitlines():
        say(line)
    raise typer.Exit(0 if reloaded.is_active else 1)


def _may_run_elsewhere(config: "Config") -> bool:
    """With other rules, on another host or inside a program."""
    from draftgate.store.history import open_history
    from draftgate.vetting.activity import discord

    if not config.is_on_sqlite:
        return True
    with open_history(config) as history:
        return bool(history and discord(config, history))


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
