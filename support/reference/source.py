"""The package as it is written, with the docstrings of fields, which Python itself drops."""

from functools import cache
from pathlib import Path
from typing import Any

import griffe

import draftgate


@cache
def package() -> Any:
    return griffe.load("draftgate", search_paths=[Path(draftgate.__file__).parents[1]])


def said(named: Any) -> str:
    return str(named.docstring.value) if named.docstring else ""
