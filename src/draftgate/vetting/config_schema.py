"""The JSON Schema of `draftgate.toml`, for editors."""

from datetime import timedelta
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from draftgate.config import Config
from draftgate.config.sections import Section
from draftgate.contract.spelling import spell_duration
from draftgate.core.durations import SPELLING


def config_schema() -> JsonSchemaValue:
    schema = Config.model_json_schema(schema_generator=_AsInToml)
    return {"$schema": _AsInToml.schema_dialect, **schema, "title": "draftgate.toml"}


class _AsInToml(GenerateJsonSchema):
    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> JsonSchemaValue:
        return {"type": "string", "pattern": f"^{SPELLING}$"}

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # TOML has no null

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if isinstance(schema.get("default"), Section | None):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def encode_default(self, default: Any) -> Any:
        is_duration = isinstance(default, timedelta)
        return spell_duration(default) if is_duration else super().encode_default(default)
