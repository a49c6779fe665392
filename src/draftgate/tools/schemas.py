"""A tool's JSON Schema: what fits it, and what the input means under it."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import jsonschema_rs

from draftgate.canonical import JsonObject, Spellings, plain, same
from draftgate.core.lint import suggest
from draftgate.core.schemas import is_closed, resolve
from draftgate.errors import InvalidInput

_MOST_FAULTS = 10
_EXACT_IN_A_DOUBLE = 2**53
# Offline, or a `$ref` could make the gateway read any file or URL.
_OPTIONS: dict[str, Any] = {"offline": True, "mask": "the value"}


class InputSchema:
    def __init__(
        self,
        schema: JsonObject,
        hide: Callable[[Any], Any] = lambda value: value,
        checks_formats: bool = True,
    ) -> None:
        """Raises `ValueError` for one that cannot be checked against. It may hold a secret."""
        options: dict[str, Any] = _OPTIONS | {"validate_formats": checks_formats}
        self._root, self._hide = schema, hide
        self._top = resolve(schema, schema)
        self._validator: jsonschema_rs.Validator
        try:
            self._validator = jsonschema_rs.validator_for(schema, **options)
        except ValueError:  # older servers write draft 7, and do not say so
            self._validator = jsonschema_rs.Draft7Validator(schema, **options)

    @property
    def fields(self) -> JsonObject:
        fields: JsonObject = self._top.get("properties", {})
        return fields

    def complete(self, values: JsonObject, field: str) -> JsonObject:
        """The values with their defaults, so that rules and approvers see what the server will."""
        self._check(values, field)
        for name, member in self._with_defaults(values, self._top).items():
            is_new = name not in values or member != values[name]
            # One at a time, because a default need not fit, or go with what was given.
            if is_new and self._validator.is_valid(fuller := {**values, name: member}):
                values = fuller
        return values

    def typed(self, values: JsonObject) -> Spellings:
        """The values with each `number` as a double, which is how rules are checked at load."""
        return Spellings(self._typed(values, self._top), "params")

    def _typed(self, value: Any, schema: Any) -> Any:
        if isinstance(value, str) or not schema:
            return value
        schema = resolve(schema, self._root)
        if isinstance(value, dict) and "properties" in schema:
            fields = schema["properties"]
            return {name: self._typed(one, fields.get(name, {})) for name, one in value.items()}
        if isinstance(value, list) and "items" in schema:
            return [self._typed(one, schema["items"]) for one in value]
        is_exact = type(value) is int and abs(value) <= _EXACT_IN_A_DOUBLE
        return float(value) if is_exact and schema.get("type") == "number" else value

    def _check(self, values: JsonObject, field: str) -> None:
        # A field that the server ignores, such as a made-up "dry_run", would mislead an approver.
        if is_closed(self._top) and (unknown := values.keys() - self.fields.keys()):
            name = min(unknown)[:100]
            why = f"the tool has no such parameter. {suggest(name, self.fields)}"
            raise InvalidInput.at(f"{field}.{name}", why)
        if not self._validator.is_valid(values):
            raise InvalidInput.among(
                [
                    (".".join(map(str, (field, *fault.instance_path))), self._hide(fault.message))
                    for fault in islice(self._validator.iter_errors(values), _MOST_FAULTS)
                ]
            )

    def _with_defaults(self, value: Any, schema: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        schema = resolve(schema, self._root)
        if isinstance(value, list):
            return [self._with_defaults(one, schema.get("items")) for one in value]
        fuller = dict(value)
        for name, field in schema.get("properties", {}).items():
            if name in value:
                fuller[name] = self._with_defaults(value[name], field)
            elif (default := self._default_of(field)) is not None:
                fuller[name] = default
        return fuller

    def _default_of(self, field: Any) -> Any:
        own = (
            field if isinstance(field, dict) and "default" in field else resolve(field, self._root)
        )
        default = own.get("default")
        return plain(default, "default") if same(self._hide(default), default) else None
