"""Text with `{fields}` and `${VARIABLES}`. It is read once, so no value is ever read as either."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from draftgate.canonical import encode, plain
from draftgate.config.variables import VARIABLE
from draftgate.errors import ConfigError, InvalidInput
from draftgate.tools.http.names import ROOTS, Names, Path, at, spell
from draftgate.tools.secrets import HIDDEN

ABSENT: Any = object()
"""The value of a field that may be left out, and was."""
LATER: Any = object()
"""Stands for what is not known until the action runs, when a request is tried out before that."""

_TOKEN = re.compile(
    rf"""
      (?P<doubled>\{{\{{|\}}\}}|\$\$(?=\{{))
    | (?P<variable>{VARIABLE})
    | (?:(?<!\$)|(?<=\$\$))\{{(?P<field>[\w-]+(?:\.[\w-]+|\[\d+\])*)(?P<optional>\?)?\}}
    | (?P<stray>[{{}}])
    """,
    re.VERBOSE,
)


class Unfit(Exception):
    """A value cannot go where a template puts it. The message does not quote it."""

    def __init__(self, path: Path, why: str) -> None:
        super().__init__(f"{spell(path)}: {why}.")
        self.path, self.why = path, why


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    written: str


@dataclass(frozen=True, slots=True)
class Field:
    path: Path
    is_optional: bool = False

    def value(self, values: Mapping[str, Any]) -> Any:
        found: Any = values
        for step in self.path:
            if found is LATER:
                break
            if isinstance(step, int):
                found = found[step] if isinstance(found, list) and step < len(found) else ABSENT
            else:
                found = found.get(step, ABSENT) if isinstance(found, dict) else ABSENT
        if found is LATER:
            return "later"
        if found is ABSENT:
            return ABSENT if self.is_optional or self.path[0] == "params" else self.missing()
        if self.path[0] == "call" and HIDDEN.encode() in encode(found):
            raise Unfit(self.path, "a credential was hidden in it, so it is not what the API said")
        return found

    def required(self, values: Mapping[str, Any]) -> Any:
        return self.missing() if (found := self.value(values)) is ABSENT else found

    def missing(self) -> Any:
        raise Unfit(self.path, "it is needed, and is not there")


Part = str | Variable | Field
Fill = Callable[[Variable], str]


class Template:
    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.fields = [part for part in parts if isinstance(part, Field)]
        self.variables = [part for part in parts if isinstance(part, Variable)]
        self.whole = self.fields[0] if self.fields and len(parts) == 1 else None
        """The field that is all there is to it, and so keeps its type."""

    @classmethod
    def read(cls, source: str, names: Names, is_sent: bool = False) -> Self:
        """Only what `is_sent` may hold a variable, for all else is shown."""
        template = cls([part for part in _parts(source) if part != ""])
        for field in template.fields:
            names.check(field.path)
        if template.variables and not is_sent:
            written = template.variables[0].written
            raise ConfigError(
                f"{written} would be shown, so it is only for requests. For a dollar sign and "
                f"then a value, write ${written}."
            )
        if is_sent and not template.whole:
            template.require_all(names)
        return template

    @classmethod
    def of(cls, *path: str) -> Self:
        return cls([Field(path)])

    def require_all(self, names: Names) -> None:
        for field in self.fields:
            root, *rest = field.path
            if field.is_optional or (root == "params" and rest and names.is_optional(str(rest[0]))):
                raise ConfigError(
                    f"{spell(field.path)} may be left out, but is needed here. Make it required, "
                    "or give it a default."
                )

    def value(self, values: Mapping[str, Any], fill: Fill | None = None) -> Any:
        if self.whole:
            return self.whole.value(values)
        return self.text(lambda field: as_text(field.required(values)), fill)

    def text(self, write: Callable[[Field], str], fill: Fill | None = None) -> str:
        pieces = []
        for part in self.parts:
            if isinstance(part, Variable):
                pieces.append(fill(part) if fill else part.written)
            else:
                pieces.append(write(part) if isinstance(part, Field) else part)
        return "".join(pieces)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def compiled(source: Any, names: Names, is_sent: bool = False) -> Any:
    """A table, list or single value of the config, with a `Template` for each text in it."""
    if isinstance(source, str):
        return Template.read(source, names, is_sent)
    if isinstance(source, list):
        items = [compiled(item, names, is_sent) for item in source]
        for item in items:
            if is_sent and isinstance(item, Template):  # or the next would move into its place
                item.require_all(names)
        return items
    if isinstance(source, dict):
        table = {}
        for key, member in source.items():
            with at(key):
                if "{" in key:
                    raise ConfigError("a key is sent as it is written, and cannot hold a field.")
                table[key] = compiled(member, names, is_sent)
        return table
    try:
        return plain(source, "it")
    except InvalidInput:
        raise ConfigError("a number must be finite.") from None


def filled(tree: Any, values: Mapping[str, Any], fill: Fill | None = None) -> Any:
    """What was `compiled`, as plain JSON. A member whose field is absent is left out."""
    if isinstance(tree, Template):
        return tree.value(values, fill)
    if isinstance(tree, list):
        return [item for one in tree if (item := filled(one, values, fill)) is not ABSENT]
    if isinstance(tree, dict):
        members = {key: filled(one, values, fill) for key, one in tree.items()}
        return {key: member for key, member in members.items() if member is not ABSENT}
    return tree


def templates_in(tree: Any) -> Iterator[Template]:
    if isinstance(tree, Template):
        yield tree
    elif isinstance(tree, list | dict):
        for member in tree.values() if isinstance(tree, dict) else tree:
            yield from templates_in(member)


def defined(tree: Any) -> Any:
    """What was `compiled`, for a tool's version. A variable's value is no part of it."""
    if isinstance(tree, Template):
        return [[_defined(part) for part in tree.parts]]
    if isinstance(tree, dict):
        return {key: defined(member) for key, member in tree.items()}
    return [defined(item) for item in tree] if isinstance(tree, list) else tree


def _defined(part: Part) -> Any:
    if isinstance(part, Field):
        return {"field": part.path, "is_optional": part.is_optional}
    return {"variable": part.name} if isinstance(part, Variable) else part


def path_of(written: str) -> Path:
    """A name alone is a parameter's."""
    steps = re.findall(r"\[(\d+)\]|([\w-]+)", written)
    path = tuple(name or int(index) for index, name in steps)
    return path if path[0] in ROOTS else ("params", *path)


def _parts(source: str) -> Iterator[Part]:
    text, end = "", 0
    for token in _TOKEN.finditer(source):
        text, end = text + source[end : token.start()], token.end()
        if token["stray"]:
            raise ConfigError(
                f"the {token[0]} at character {token.start() + 1} belongs to no field. Write one "
                "as {order_id}, a variable as ${NAME}, and a brace itself twice."
            )
        if token["doubled"]:
            text += token[0][0]
            continue
        yield text
        text = ""
        if token["variable"]:
            yield Variable(token["name"], token[0])
        else:
            yield Field(path_of(token["field"]), bool(token["optional"]))
    yield text + source[end:]
