"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer


def _nearest_config(context: typer.Context, path: Path | None) -> Path | None:
    """Let `--config` stand before or after a subcommand. The last one counts."""
    if path is not None:
        context.meta["draftgate.config"] = path
    nearest: Path | None = context.meta.get("draftgate.config")
    return nearest


ConfigPath = Annotated[
    Path | None,
    typer.Option(
        "--config",
        callback=_nearest_config,
        help="The config. By default DRAFTGATE_CONFIG, else the working folder's, else your own.",
    ),
]
Tenant = Annotated[str, typer.Option(help="The tenant to work in.")]
OnlyTenant = Annotated[str | None, typer.Option(help="Only this tenant. By default, all.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Url = Annotated[
    str | None,
    typer.Option(envvar="DRAFTGATE_URL", help="The gateway. By default, the config's."),
]
Token = Annotated[
    str | None,
    typer.Option(envvar="DRAFTGATE_TOKEN", help="Your token, from `draftgate token create`."),
]
ActionId = Annotated[str, typer.Argument(metavar="ID", help="As `draftgate list` shows it.")]
Note = Annotated[str | None, typer.Option(help="Why. The agent can read it.")]
Digest = Annotated[
    str | None, typer.Option(help="The digest that `show` printed. Nothing is then asked.")
]
Wait = Annotated[
    float,
    typer.Option(min=0, metavar="SECONDS", help="Wait this long for the action to finish."),
]


def takes_config(config: ConfigPath = None) -> None:
    pass
