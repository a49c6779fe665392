"""Tables for people and JSON for scripts. Text from outside is never markup or an escape code."""

import json
import sys
from collections.abc import Iterable, Sequence

import typer

from draftgate.display import visible


def say(text: str) -> None:
    """Tell the person something, and keep it out of what a script reads."""
    typer.echo(visible(text), err=True)


def print_json(value: object) -> None:
    typer.echo(_json(value, indent=2))


def print_items(items: object) -> None:
    """A whole list, in the shape of one of the API's pages."""
    print_json({"items": items, "next": None})


class JsonStream:
    """One document that begins with a list, with a line for each item so that none need be kept."""

    def __init__(self, name: str) -> None:
        self._out = sys.stdout  # as it is now, before it is turned aside for a module of tools
        self._opening, self._has_begun = f'{{"{name}": [', False

    def add(self, item: object) -> None:
        self._out.write(f"{',' if self._has_begun else self._opening}\n{_json(item)}")
        self._has_begun = True

    def close(self, **members: object) -> None:
        self._out.write(f"{'' if self._has_begun else self._opening}\n], {_json(members)[1:]}\n")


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


def _json(value: object, indent: int | None = None) -> str:
    from pydantic_core import to_jsonable_python

    # In ASCII, so that every control and direction-changing character is an escape.
    return json.dumps(to_jsonable_python(value), indent=indent, ensure_ascii=True)
