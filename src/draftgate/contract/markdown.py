"""Markdown in which text from outside stays text, whether it is rendered or printed.

Such text goes into code spans and blocks. Escaping it would not do: renderers make links of bare
addresses, and each has extensions of its own.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from draftgate.display import exact_json, visible


def code(text: str) -> str:
    """One line, for a sentence or a cell."""
    shown = visible(text) or " "
    ticks = _more_ticks_than(shown, least=1)
    # A renderer drops one space from each end.
    pad = " " if shown.strip(" ") and shown != shown.strip(" `") else ""
    return f"{ticks}{pad}{shown}{pad}{ticks}"


def codes(texts: Iterable[str], joint: str = ", ") -> str:
    return joint.join(map(code, texts))


def block(text: str) -> str:
    return _fenced(visible(text, multiline=True), "text")


def json_block(value: Any) -> str:
    return _fenced(exact_json(value, indent=2), "json")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    cells = ((cell.replace("|", r"\|") for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def page(*parts: str) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _fenced(text: str, language: str) -> str:
    fence = _more_ticks_than(text, least=3)
    return f"{fence}{language}\n{text}\n{fence}"


def _more_ticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
