"""An HTTP tool's input schema. It names every parameter, so that each can be given a place."""

from pathlib import Path

from draftgate.canonical import JsonObject, parse, plain, text_of
from draftgate.config.http import HttpToolSettings
from draftgate.config.sections import check_schema
from draftgate.core.lint import suggest
from draftgate.errors import ConfigError, InvalidInput
from draftgate.tools.http.names import at
from draftgate.tools.schemas import InputSchema

_OPENING = ("additionalProperties", "patternProperties", "unevaluatedProperties", "$ref", "allOf")


def schema_of(stated: HttpToolSettings, folder: Path) -> tuple[JsonObject, InputSchema]:
    file = stated.input_schema_file
    with at("input_schema" if file is None else "input_schema_file"):
        try:
            given = stated.input_schema if file is None else _read(folder / file)
            schema = _closed(check_schema(plain(given, "schema")))
            checker = InputSchema(schema)
        except InvalidInput as error:
            raise ConfigError(error.detail.removeprefix("body: ")) from None
        except ValueError as error:
            raise ConfigError(str(error).splitlines()[0]) from None
        _require_among(schema.get("required", ()), schema)
    for key in ("slashes_in", "colons_in"):
        with at(key):
            _require_among(getattr(stated, key), schema)
    return schema, checker


def _read(file: Path) -> JsonObject:
    try:
        schema = parse(text_of(file.read_bytes(), file).encode())
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}.") from None
    if not isinstance(schema, dict):
        raise ConfigError(f"{file} must hold one JSON object.")
    return schema


def _closed(schema: JsonObject) -> JsonObject:
    """A name that an agent made up could be `_method`, or stand in for one that the config sets."""
    for key in _OPENING:
        if schema.get(key, False) is not False:
            raise ConfigError(
                f"name every parameter under `properties`, with no {key} beside it. A parameter "
                "may itself be any object."
            )
    return {"properties": {}, **schema, "additionalProperties": False}


def _require_among(names: list[str], schema: JsonObject) -> None:
    for name in names:
        if name not in schema["properties"]:
            hint = suggest(name, schema["properties"])
            raise ConfigError(f"{name!r} is not one of the schema's properties. {hint}")
