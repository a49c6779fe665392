"""`draftgate contract`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from draftgate.cli.options import AsJson, ConfigPath
from draftgate.cli.output import print_json


def contract(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="A Python tool, or an upstream's.")],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Print, as Markdown, what a tool can do and who can make it do so.

    It reads the config and the tools, and starts the upstreams. It calls no tool and opens no
    database.
    """
    import asyncio

    from draftgate.contract.document import contract_of
    from draftgate.contract.pages import as_markdown
    from draftgate.gateway import Gateway

    with redirect_stdout(sys.stderr):  # a module of tools may print as it is imported
        found = asyncio.run(contract_of(Gateway(config), tool))
    if as_json:
        print_json(found)
    else:
        typer.echo(as_markdown(found), nl=False)
