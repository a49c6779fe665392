"""Saying what is wrong with a config file."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from draftgate.config.notifying import TYPES
from draftgate.config.sections import ToolSettings
from draftgate.core.lint import suggest
from draftgate.core.rules import Budget, Rule


def explain(fault: ErrorDetails, document: dict[str, Any], root: type[BaseModel]) -> str:
    """One of pydantic's errors as the place, the cause and the likely fix."""
    path = list(fault["loc"])
    section = _section_at(path[:-1], root)
    place = ""
    if path[:1] == ["channels"] and path[2:] and path[2] in TYPES:  # pydantic adds the type
        section = TYPES[str(path.pop(2))]
    if section in (Rule, Budget) and isinstance(index := path[1], int):
        clause, kind = document[str(path[0])][index], section.__name__.lower()
        name = clause.get("name") if isinstance(clause, dict) else None
        place, path = f'{kind} "{name}": ' if name else f"{kind} {index + 1}: ", path[2:]
    key = ".".join(part for part in path if isinstance(part, str))

    match fault["type"]:
        case "extra_forbidden" if section is ToolSettings and isinstance(fault["input"], dict):
            return f'a name with a dot needs quotes: write [tool."{key.removeprefix("tool.")}"].'
        case "extra_forbidden" if section is not root and path[-1] == "tools":
            return "move `tools = [...]` to the top, above the first [table]."
        case "extra_forbidden":
            return f"{place}unknown key {key!r}. {suggest(str(path[-1]), section.model_fields)}"
        case "union_tag_not_found":
            return f"{key}.type is missing. {suggest('', TYPES)}"
        case "union_tag_invalid":
            word = fault["ctx"]["tag"]
            return f"{key}: unknown type {word!r}. {suggest(word, TYPES)}"
        case "dict_type" if key == "channels":
            return "write each channel under [channels.NAME], with one bracket and a name."
        case "missing":
            return f"{place}{key} is missing. Add it."
        case "literal_error":
            word, choices = str(fault["input"]), re.findall(r"'([\w-]+)'", fault["msg"])
            table, _, name = key.rpartition(".")
            return f"{place or f'{table}: '}unknown {name} {word!r}. {suggest(word, choices)}"
        case "string_pattern_mismatch" if path[-1] in ("[key]", "prefix"):
            return f"{key.removesuffix('.[key]')}: use a few letters, digits, _ and -."
        case "list_type" if path[-1] == "command":
            return f'{key} must be a list, with each word apart: ["npx", "-y", "a-server"].'
        case "list_type" if key in ("rules", "budgets"):
            return f"write each {key[:-1]} under [[{key}]], with two brackets."
        case "list_type":
            return f"{place}{key} must be a list, as in [{fault['input']!r}]."
    cause = fault["msg"].removeprefix("Value error, ")
    cause += "" if cause.endswith((".", "?")) else "."
    return f"{place}{key}: {cause}" if key else f"{place}{cause}"


def _section_at(path: list[int | str], section: type[BaseModel]) -> type[BaseModel]:
    for step in path:
        if field := section.model_fields.get(str(step)):
            section = next(_models_in(field.annotation), section)
    return section


def _models_in(hint: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(hint):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(hint, type) and issubclass(hint, BaseModel):
        yield hint
