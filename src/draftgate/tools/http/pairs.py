"""Values as the pairs of a query or form, and as headers. What they cannot carry is refused."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from draftgate.errors import ConfigError
from draftgate.tools.http.names import Path
from draftgate.tools.http.templates import ABSENT, Field, Fill, Template, Unfit, as_text

LONGEST = 8000  # characters in a URL or a header: about what common servers take

_MOST_PAIRS = 1000  # some servers drop the rest without a word
_LONGEST_KEY = 200  # it is repeated for each value under it
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These say where a request goes, or where it ends.
_NOT_TO_BE_SET = {"connection", "content-length", "host", "transfer-encoding", "upgrade"}


def pairs(tree: Any, values: Mapping[str, Any], fill: Fill) -> list[tuple[str, str]]:
    """`tree` is a compiled table, or one field that is an object."""
    found = [*islice(_pairs("", tree, values, fill, ()), _MOST_PAIRS + 1)]
    if len(found) > _MOST_PAIRS:
        raise Unfit(("params",), f"a query or form carries at most {_MOST_PAIRS} values")
    return found


def _pairs(
    name: str, value: Any, values: Mapping[str, Any], fill: Fill, source: Path
) -> Iterator[tuple[str, str]]:
    """`source` is the field that the value came from, if the config did not write it."""
    if isinstance(value, Template):
        source = value.whole.path if value.whole else source
        if (value := value.value(values, fill)) is ABSENT:
            return
        if not name and not isinstance(value, dict):
            raise Unfit(source, "it is a whole form, so it must be an object")
    if source and len(name) > _LONGEST_KEY:
        raise Unfit(source, f"in a query or form, a key has at most {_LONGEST_KEY} characters")
    # Sent as nothing at all, `ids = []` would be approved as "none" and might be read as "all".
    if value is None or (name and source and value in ([], {})):
        raise Unfit(source, "a query or form cannot carry null, or an empty list or object")
    if isinstance(value, dict):
        for key, member in value.items():
            if source and (not key or "[" in key or "]" in key):
                raise Unfit(source, "in a query or form, a key cannot be empty or hold [ or ]")
            yield from _pairs(f"{name}[{key}]" if name else key, member, values, fill, source)
    elif isinstance(value, list):
        is_flat = not any(isinstance(item, dict | list) for item in value)
        is_repeated = is_flat and "[" not in name.removesuffix("[]")
        for index, item in enumerate(value):
            yield from _pairs(
                name if is_repeated else f"{name}[{index}]", item, values, fill, source
            )
    else:
        yield name, as_text(value)


def check_header_name(name: str) -> None:
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigError("this is not a header's name.")
    if name.lower() in _NOT_TO_BE_SET:
        raise ConfigError("only the gateway sets this header.")


def is_header(text: str) -> bool:
    return text.isascii() and text.isprintable() and text == text.strip() and len(text) <= LONGEST


def header(template: Template, values: Mapping[str, Any], fill: Fill) -> str | None:
    def write(field: Field) -> str:
        value = field.required(values)
        if value is None or isinstance(value, dict | list):
            raise Unfit(field.path, "it goes in a header, so it must be text or a number")
        if not (text := as_text(value)) or not is_header(text):
            raise Unfit(
                field.path,
                f"it goes in a header, so it must be one line of 1 to {LONGEST} ASCII characters, "
                "with no space around it",
            )
        return text

    if template.whole and template.whole.value(values) is ABSENT:
        return None
    return template.text(write, fill)
