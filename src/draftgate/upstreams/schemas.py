"""An upstream tool's input schema: what fits it, and what the input means under it."""

from itertools import islice
from typing import Any

import jsonschema_rs

from draftgate.canonical import JsonObject, plain
from draftgate.core.drafts import is_closed
from draftgate.core.lint import suggest
from draftgate.errors import InvalidInput

_MOST_FAULTS = 10
_EXACT_IN_A_DOUBLE = 2**53


class InputSchema:
    def __init__(self, schema: JsonObject) -> None:
        """Raises `ValueError` for one that cannot be checked against."""
        self._schema = schema
        self._fields: JsonObject = schema.get("properties", {})
        # Offline, or a `$ref` could make the gateway read any file or URL.
        self._validator = jsonschema_rs.validator_for(schema, offline=True, mask="the value")
        self._defaults = {
            name: plain(field["default"], name)
            for name, field in self._fields.items()
            if isinstance(field, dict) and field.get("default") is not None
        }

    def complete(self, values: JsonObject, field: str) -> JsonObject:
        """The values with their defaults, so that rules and approvers see what the server will."""
        # A field that the server ignores, such as a made-up "dry_run", would mislead an approver.
        if (
            is_closed(self._schema)
            and (unknown := min(values.keys() - self._fields.keys(), default=None)) is not None
        ):
            why = f"the tool has no such parameter. {suggest(unknown[:100], self._fields)}"
            raise InvalidInput.at(f"{field}.{unknown[:100]}", why)
        if not self._validator.is_valid(values):
            found = islice(self._validator.iter_errors(values), _MOST_FAULTS)
            raise InvalidInput.among(
                [(".".join(map(str, (field, *one.instance_path))), one.message) for one in found]
            )
        for name, default in self._defaults.items():
            if name not in values and self._validator.is_valid(fuller := {**values, name: default}):
                values = fuller
        return values

    def typed(self, values: JsonObject) -> Any:
        """The values with each `number` as a double, which is how rules are checked at load."""
        return _typed(values, self._schema)


def _typed(value: Any, schema: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        return {name: _typed(member, fields.get(name)) for name, member in value.items()}
    if isinstance(value, list):
        return [_typed(member, schema.get("items")) for member in value]
    is_number = schema.get("type") in ("number", ["number", "null"])
    is_exact = type(value) is int and abs(value) <= _EXACT_IN_A_DOUBLE
    return float(value) if is_number and is_exact else value
