"""Reading a JSON Schema, which an upstream may have written in any style."""

from typing import Any

from draftgate.canonical import JsonObject

MIXED_NUMBER = {"type": "integer or number"}

_MOST_HOPS = 8  # a schema may refer to itself
_MORE_FIELDS = (
    *("additionalProperties", "patternProperties", "unevaluatedProperties", "dependentSchemas"),
    *("$ref", "allOf", "anyOf", "oneOf", "if", "dependencies"),
)


def is_closed(schema: JsonObject) -> bool:
    """Whether an object's schema names its fields, and does not provide for others."""
    return "properties" in schema and all(schema.get(key, False) is False for key in _MORE_FIELDS)


def resolve(schema: Any, root: JsonObject, hops: int = _MOST_HOPS) -> JsonObject:
    """See through references and "or null". Any other union has no one type."""
    if not isinstance(schema, dict) or hops == 0:
        return {}
    if "properties" not in schema:
        if "$ref" in schema:
            return resolve(referred_to(schema["$ref"], root), root, hops - 1)
        if len(schema.get("allOf", ())) == 1:
            return resolve(schema["allOf"][0], root, hops - 1)
        if "anyOf" in schema:
            options = [resolve(option, root, hops - 1) for option in schema["anyOf"]]
            options = [option for option in options if option.get("type") != "null"]
            if {str(option.get("type")) for option in options} == {"integer", "number"}:
                return MIXED_NUMBER
            return options[0] if len(options) == 1 else {}
    if isinstance(kinds := schema.get("type"), list):
        kinds = [kind for kind in kinds if kind != "null"]
        return schema | {"type": kinds[0]} if len(kinds) == 1 else {}
    return schema


def referred_to(reference: str, root: JsonObject) -> Any:
    found: Any = root if reference.startswith("#") else None
    for step in reference.split("/")[1:]:
        found = found.get(step) if isinstance(found, dict) else None
    return found
