"""Markdown tables, and the members of a JSON Schema as one."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from draftgate.core.durations import SPELLING

Json = dict[str, Any]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there is no row."""
    lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in (headings, *rows)]
    return "\n".join((lines[0], "|---" * len(headings) + "|", *lines[1:])) if lines[1:] else ""


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def members(schema: Json, named: Callable[[str], str], spell: Callable[[Any], str] | None) -> str:
    """`named` describes the schema that a reference names. `spell` writes a default, and an answer,
    which has no defaults, needs none."""

    def row(name: str, member: Json) -> list[str]:
        default = ["Required" if name in schema.get("required", ()) else ""] if spell else []
        if spell and member.get("default") not in (None, {}):
            default = [f"`{spell(member['default'])}`"]
        return [f"`{name}`", kind(member, named), *default, member.get("description", "")]

    rows = [row(*member) for member in schema.get("properties", {}).items()]
    return table(("Name", "Type", *(["Default"] if spell else []), "Meaning"), rows)


def kind(schema: Json, named: Callable[[str], str]) -> str:
    match schema:
        case {"$ref": reference}:
            return named(reference.rpartition("/")[2])
        case {"const": value}:
            return f"`{json.dumps(value)}`"
        case {"enum": values}:
            return ", ".join(f"`{json.dumps(value)}`" for value in values)
        case {"anyOf": choices} | {"oneOf": choices}:
            return " or ".join(kind(choice, named) for choice in choices)
        case {"items": dict(item)} if item:
            return f"list of {kind(item, named)}"
        case _ if value := values_of(schema):
            return f"map of {kind(value, named)}"
        case {"pattern": pattern} if SPELLING in pattern:
            return "duration"
        case {"format": form}:
            return str(form)
        case {"type": name}:
            return f"{name}{_bounds(schema)}"
    return "any"


def values_of(schema: Json) -> Json | None:
    """What each member is, in an object whose names are the user's."""
    found = next(iter(schema.get("patternProperties", {}).values()), None)
    found = found or schema.get("additionalProperties")
    return found if isinstance(found, dict) else None


def _bounds(schema: Json) -> str:
    words = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "up to"}
    return "".join(f" {word} {schema[key]:g}" for key, word in words.items() if key in schema)
