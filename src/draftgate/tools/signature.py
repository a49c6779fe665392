"""A Python function's parameters as a closed schema."""

import inspect
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from draftgate.authoring import Call, Proposal
from draftgate.canonical import JsonObject, encode
from draftgate.errors import ConfigError, InvalidInput

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_MOST_FAULTS, _TOO_MANY_FAULTS = 10, 10_000
_NEVER_CALLED = ("cls", "generic_origin", "metadata")  # members of a core schema


class Signature:
    """The parameters that come from JSON, and the one of type `context` that the gateway fills."""

    def __init__(self, function: Callable[..., Any], context: type) -> None:
        self._context_names: list[str] = []
        self._names: dict[str, str] = {}  # model field: parameter
        try:
            self._model = self._build_model(function, context)
            self.schema = self._model.model_json_schema()
            self.schema_for_rules = self._model.model_json_schema(schema_generator=_ForRules)
        except (NameError, PydanticUserError) as error:
            cause = str(error).split(". ")[0]
            raise ConfigError(f"the types of {function.__name__} are not usable: {cause}") from None
        self.has_own_code = _has_own_code(self._model.__pydantic_core_schema__)
        self._validator = self._model.__pydantic_validator__

    def validate(self, values: JsonObject, field: str) -> BaseModel:
        try:
            validated: BaseModel = self._validator.validate_json(encode(values), extra="forbid")
            return validated
        except ValidationError as error:
            if error.error_count() > _TOO_MANY_FAULTS:  # listing them would hold everyone up
                why = f"{error.error_count()} values do not fit the tool's schema"
                raise InvalidInput.at(field, why) from None
            found = error.errors(include_url=False, include_context=False, include_input=False)
        raise InvalidInput.among(
            [(".".join(map(str, (field, *one["loc"]))), one["msg"]) for one in found[:_MOST_FAULTS]]
        )

    def arguments(self, validated: BaseModel, context: object) -> dict[str, Any]:
        given = {name: getattr(validated, field) for field, name in self._names.items()}
        return given | dict.fromkeys(self._context_names, context)

    @property
    def names(self) -> set[str]:
        return set(self._names.values())

    def pick(self, arguments: dict[str, Any], context: object) -> dict[str, Any]:
        """This function's share of the arguments for another."""
        given = {name: arguments[name] for name in self.names}
        return given | dict.fromkeys(self._context_names, context)

    def _build_model(self, function: Callable[..., Any], context: type) -> type[BaseModel]:
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            hint = hints.get(name, Any)
            if parameter.kind not in _BY_NAME:
                raise ConfigError(
                    f"{function.__name__} takes {parameter}, but a schema is closed and its "
                    "parameters go by name. Name each one."
                )
            if name == context.__name__.lower() and name not in hints:
                raise ConfigError(f"say what {name} is: `{name}: {context.__name__}`, or its type.")
            if hint in (context, context | None):
                self._context_names.append(name)
                continue
            if hint in (Call, Call | None, Proposal, Proposal | None):
                # As a parameter it would be the agent's to fill in.
                raise ConfigError(
                    f"{function.__name__} can take a {context.__name__}, but not {parameter}."
                )
            # Under an alias, a parameter may be called `json`, `copy` or `model_config`.
            field = f"p{len(fields)}"
            default = ... if parameter.default is parameter.empty else parameter.default
            hint = hint | None if default is None else hint
            fields[field] = (Annotated[hint, Field(alias=name)], default)
            self._names[field] = name
        config = ConfigDict(extra="forbid", validate_default=True)
        return create_model(function.__name__, __config__=config, **fields)


def _has_own_code(schema: Any) -> bool:
    """Whether pydantic would call a validator, a serializer, a factory or the like."""
    if isinstance(schema, list | tuple):
        return any(map(_has_own_code, schema))
    if not isinstance(schema, dict):
        return callable(schema) and schema not in (list, dict, set, frozenset, tuple)
    if not isinstance(schema.get("type"), str):  # its keys are the names of fields
        return _has_own_code([*schema.values()])
    on_missing = getattr(schema.get("cls"), "_missing_", Enum)
    if schema.get("post_init") or schema.get("custom_init") or on_missing.__module__ != "enum":
        return True
    return _has_own_code([part for key, part in schema.items() if key not in _NEVER_CALLED])


class _ForRules(GenerateJsonSchema):
    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": "number"}
