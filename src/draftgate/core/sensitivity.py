"""Which of a tool's fields are sensitive, going by its schemas."""

from collections.abc import Collection, Iterator
from typing import Any

from draftgate.canonical import JsonObject
from draftgate.core.lint import suggest
from draftgate.core.schemas import referred_to
from draftgate.errors import ConfigError


def sensitive_names(stated: Collection[str], *schemas: JsonObject) -> tuple[str, ...]:
    """Those that are stated, and the properties that are, or are made of, `Sensitive` values."""
    fields = [(*field, root) for root in schemas for field in _properties(root, root)]
    names = {name for name, _, _ in fields}
    if stray := min({*stated} - names, default=None):
        raise ConfigError(f"sensitive: it has no field {stray!r}. {suggest(stray, names)}")
    marked = {
        name
        for name, schema, root in fields
        if any(part.get("x-sensitive") for part in _parts(schema, root, set(), into_objects=False))
    }
    return tuple(sorted({*stated, *marked}))


def holders(names: Collection[str], schema: JsonObject) -> set[str]:
    """The parameters that the schema says are, or contain, a field with one of these names."""
    return {
        name
        for name, part in schema.get("properties", {}).items()
        if name in names or any(inner in names for inner, _ in _properties(part, schema))
    }


def _properties(schema: Any, root: JsonObject) -> Iterator[tuple[str, Any]]:
    for part in _parts(schema, root, set()):
        if isinstance(own := part.get("properties"), dict):
            yield from own.items()


def _parts(
    schema: Any, root: JsonObject, followed: set[str], into_objects: bool = True
) -> Iterator[JsonObject]:
    """The schema and all that it is made of, through each reference once."""
    inner = schema if isinstance(schema, list) else []
    if isinstance(schema, dict):
        yield schema
        inner = [*schema.values()] if into_objects or "properties" not in schema else []
        if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
            followed.add(reference)
            inner.append(referred_to(reference, root))
    for part in inner:
        yield from _parts(part, root, followed, into_objects)
