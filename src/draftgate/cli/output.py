"""Tables for people and JSON for scripts. Text from outside is never markup or an escape code."""

import json
from collections.abc import Iterable, Sequence

import typer

from draftgate.display import visible


def say(text: str) -> None:
    """Tell the person something, and keep it out of what a script reads."""
    typer.echo(visible(text), err=True)


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    # In ASCII, so that every control and direction-changing character is an escape.
    typer.echo(json.dumps(to_jsonable_python(value), indent=2, ensure_ascii=True))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, empty: str) -> None:
    """The first column is what other commands take, so it stays on one line."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    first, *rest = headings
    columns = [Column(first, no_wrap=True), *(Column(name, overflow="fold") for name in rest)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    if not table.rows:
        say(empty)
        return
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # one line to a row, for grep
    console.print(table)
