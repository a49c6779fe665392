"""The JSON Schema of `draftgate.toml`, for editors and the reference."""

import ast
import inspect
from datetime import timedelta
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from draftgate.config import Config
from draftgate.config.sections import Section
from draftgate.contract.spelling import spell_duration
from draftgate.core.durations import SPELLING
from draftgate.core.rules import Budget

_BUDGET_NAME = "What its count goes by, which by default is made from what it counts."


def config_schema() -> JsonSchemaValue:
    schema = Config.model_json_schema(schema_generator=_AsInToml)
    return {"$schema": _AsInToml.schema_dialect, **schema, "title": "draftgate.toml"}


class _AsInToml(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        table, model = super().model_schema(schema), schema["cls"]
        keys, described = table["properties"], _descriptions(model)
        for key in keys.keys() & described.keys():
            keys[key]["description"] = described[key]
        if model is Budget:  # its validators make up a name, and take any number
            table["required"].remove("name")
            keys["name"]["description"] = _BUDGET_NAME
            keys["max"] |= {"type": "number", "minimum": 0}
        return table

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


def _descriptions(model: type) -> dict[str, str]:
    """The docstring under each key. Pydantic could read them, but then on every start."""
    if model is BaseModel:
        return {}
    found = {key: text for base in model.__bases__ for key, text in _descriptions(base).items()}
    [definition] = ast.parse(inspect.getsource(model)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                found[key] = " ".join(text.split())
    return found
