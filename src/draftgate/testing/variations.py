"""Guessing inputs that differ from a sample in one value. Only the tool knows which it takes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain, zip_longest
from typing import Any

from draftgate.canonical import JsonObject


def variations(input: JsonObject, schema: JsonObject) -> Iterator[JsonObject]:
    """Each field's best guess first, so that one large field does not use up every try."""
    fields = {name: _resolved(one, schema) for name, one in schema.get("properties", {}).items()}

    def of(name: str) -> Iterator[JsonObject]:
        field = fields.get(name, {})
        value = input.get(name, field.get("default"))
        choices = (choice for choice in field.get("enum", ()) if choice != value)
        return ({**input, name: other} for other in chain(choices, _near(value)))

    return filter(None, chain.from_iterable(zip_longest(*map(of, input | fields))))


def _resolved(field: Any, schema: JsonObject) -> JsonObject:
    match field:
        case {"$ref": str(reference)}:
            return {**schema.get("$defs", {}).get(reference.rpartition("/")[2], {}), **field}
        case dict():
            return field
    return {}  # a schema may be plain `true`


def _near(value: Any) -> Iterator[Any]:
    match value:
        case bool():
            yield not value
        case int() | float():
            yield from (value - 1, value + 1)
        case str():
            yield from _near_text(value)
        case list():
            for index, member in enumerate(value):
                yield from ([*value[:index], new, *value[index + 1 :]] for new in _near(member))
        case dict():
            for key, member in value.items():
                yield from ({**value, key: new} for new in _near(member))


def _near_text(text: str) -> Iterator[str]:
    with suppress(ValueError, OverflowError):
        yield f"{date.fromisoformat(text[:10]) + timedelta(days=1)}{text[10:]}"
    if last := re.search(r"[0-9](?=[^0-9]*$)", text):  # of an id, or a decimal
        yield f"{text[: last.start()]}{(int(last[0]) + 1) % 10}{text[last.end() :]}"
    yield from (f"{text}x", f"x{text}")
