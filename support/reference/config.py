"""The keys of draftgate.toml, from its JSON Schema."""

import json
from collections.abc import Iterator

from draftgate.vetting.config_schema import config_schema
from support.reference.tables import Json, members, values_of


def parts() -> Iterator[str]:
    schema = config_schema()
    yield "# Config keys"
    yield (
        "Every key of `draftgate.toml`. [Configuration](../config.md) explains how the file is "
        'found and how rules decide. A duration is text such as `"500ms"`, `"10m"` or `"1h30m"`.'
    )
    yield from _section(schema, "", schema["$defs"], seen={})


def _section(schema: Json, path: str, known: Json, seen: dict[str, str]) -> Iterator[str]:
    """Its keys, and then each of its tables that has not had a section yet."""
    inner = []
    for key, member in schema["properties"].items():
        for name, place in _tables(member, f"{path}.{key}".lstrip("."), known):
            if name not in seen:
                seen[name] = _heading(known[name], place, is_list="items" in member)
                inner.append((name, place))

    def named(name: str) -> str:
        return f"[table](#{_anchor(seen[name])})" if name in seen else "any"

    yield members(schema, named, json.dumps)  # which TOML reads the same
    for name, place in inner:
        yield f"## `{seen[name]}`"
        yield known[name].get("description", "")
        yield from _section(known[name], place, known, seen)


def _tables(member: Json, path: str, known: Json) -> Iterator[tuple[str, str]]:
    match member:
        case {"$ref": reference} if "properties" in known[name := reference.rpartition("/")[2]]:
            yield name, path
        case {"anyOf": choices} | {"oneOf": choices}:
            for choice in choices:
                yield from _tables(choice, path, known)
        case {"items": item}:
            yield from _tables(item, path, known)
        case _ if item := values_of(member):
            yield from _tables(item, f"{path}.NAME", known)


def _heading(schema: Json, path: str, is_list: bool) -> str:
    if kind := schema["properties"].get("type", {}).get("const"):
        return f'[{path}] type = "{kind}"'
    return f"[[{path}]]" if is_list else f"[{path}]"


def _anchor(heading: str) -> str:
    return "".join(one for one in heading.lower().replace(" ", "-") if one.isalnum() or one in "_-")
