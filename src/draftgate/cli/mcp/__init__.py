"""`draftgate mcp`: the stdio entry, and the commands that put servers behind the gateway."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from draftgate.cli.options import ConfigPath, Url
from draftgate.extras import missing

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="What to call the server.")]


@app.callback(invoke_without_command=True)
def bridge(
    context: typer.Context,
    url: Url = None,
    run_id: Annotated[
        str | None, typer.Option(envvar="DRAFTGATE_RUN_ID", help="The run that calls belong to.")
    ] = None,
    on_behalf_of: Annotated[
        str | None,
        typer.Option(
            envvar="DRAFTGATE_ON_BEHALF_OF",
            metavar="USER",
            help="The person whom the agent acts for. It needs a token made with --delegate.",
        ),
    ] = None,
    body_bytes: Annotated[
        int, typer.Option(min=1, help="The `limits.body_bytes` of the gateway at --url.")
    ] = 4 * 1024 * 1024,
    config: ConfigPath = None,
) -> None:
    """Gate MCP servers. By itself, it is the stdio server that a client runs."""
    for module in ("mcp", "websockets"):  # only looked for, since the SDK is slow to import
        if find_spec(module) is None:
            raise missing("mcp", f"No module named {module!r}")
    if context.invoked_subcommand:
        return

    from draftgate.cli.mcp.bridge import Bridge
    from draftgate.cli.mcp.dialling import Dialler

    token = os.environ.get("DRAFTGATE_TOKEN")
    Bridge(Dialler(url or _existing(config), token, run_id, body_bytes, on_behalf_of)).run()


def _existing(config: Path | None) -> Path:
    if config and config.is_file():  # as clients run it, which spares them a slow import
        return config.absolute()

    from draftgate.config import Config

    return Config.load(config).path


class _TakesACommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_dashes = "--" in args
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            if has_dashes or not (option := getattr(error, "option_name", None)):
                raise
            advice = f"If {option} is the server's, put -- before its command."
            raise typer.BadParameter(f"{error.format_message()}\n{advice}", ctx) from None


@app.command(cls=_TakesACommand)
def add(
    name: Name,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND...", help="What starts the server.")
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option("--env", "-e", metavar="NAME=VALUE", help="A variable. Repeat for more."),
    ] = None,
    url: Annotated[str | None, typer.Option(help="Where it is, in place of a command.")] = None,
    header: Annotated[
        list[str] | None,
        typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A header. Repeat for more."),
    ] = None,
    prefix: Annotated[str, typer.Option(help="Put this before its tools' names.")] = "",
    pack: Annotated[
        str | None, typer.Option(help="filesystem, git, a module of yours, or none.")
    ] = None,
    trust_annotations: Annotated[
        bool, typer.Option("--trust-annotations", help="Believe it about which tools only read.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the server of this name, and keep the rules.")
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Put a server behind the gateway, and print what its clients need."""
    from draftgate.cli.mcp import setup
    from draftgate.cli.mcp.entries import Entry

    if bool(command) == bool(url):
        raise typer.BadParameter("give either -- COMMAND..., or --url URL.")
    if (env and url) or (header and command):
        raise typer.BadParameter("--env goes with a command, and --header with --url.")
    entry = Entry(
        name,
        command=command or [],
        env=_pairs(env, "=", "--env NAME=VALUE"),
        url=url or "",
        headers=_pairs(header, ":", "--header 'NAME: VALUE'"),
        prefix=prefix,
        pack=pack,
        trust_annotations=trust_annotations,
    )
    setup.add([entry], config, replace=replace)


def _pairs(words: list[str] | None, separator: str, form: str) -> dict[str, str]:
    parts = [word.partition(separator) for word in words or ()]
    if not all(key.strip() and found for key, found, _ in parts):
        raise typer.BadParameter(f"write {form}.")  # the word itself may be a secret
    return {key.strip(): value.strip() if separator == ":" else value for key, _, value in parts}


@app.command("import")
def import_servers(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A client's JSON config.")],
    skip: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave one out. Repeat for more.")
    ] = None,
    prefix: Annotated[
        bool, typer.Option("--prefix", help="Put each server's name before its tools' names.")
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Add every server in a client's `mcpServers` JSON, or none if one cannot be added."""
    from draftgate.cli.mcp import importing, setup
    from draftgate.cli.output import say

    entries = importing.read(file.absolute(), skip or [], prefixed=prefix)
    setup.add([*entries.values()], config)
    names = ", ".join(entries)
    say(f"Now remove {names} from {file}. Until then, the agent can call them with no approval.")


@app.command()
def remove(
    name: Name,
    with_rules: Annotated[
        bool,
        typer.Option("--with-rules", help="Also remove the rules that are only about its tools."),
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Take a server out of the config, with the secrets that `add` kept for it."""
    from draftgate.cli.mcp import removing

    removing.remove(name, config, with_rules=with_rules)
