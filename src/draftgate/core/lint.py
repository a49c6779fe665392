"""Checks an expression against the tools that it is for, before it can decide anything.

CEL does not look inside `params`. So each path such as `params.items[0].price` is looked up in
the tool's schema and replaced by a variable of the right type, and CEL checks what is left.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Literal

from cel_expr_python import cel

from draftgate.canonical import JsonObject, fold
from draftgate.core.conditions import VARIABLES, ConditionError, compile_errors, environment
from draftgate.core.drafts import ToolSpec
from draftgate.core.schemas import MIXED_NUMBER, is_closed, resolve

Gives = Literal["a boolean", "a number"] | None

_RESULTS = {
    "a boolean": ([cel.Type.BOOL], "it must give true or false. Compare the value to something."),
    "a number": ([cel.Type.INT, cel.Type.UINT, cel.Type.DOUBLE], "it must give a number."),
}
_STEP = r"""\s*\.\s*([A-Za-z_]\w*)\b(?!\s*\()|\[\s*(?:"([^"\\]*)"|'([^'\\]*)'|\d+)\s*\]"""
_TOKEN = re.compile(
    rf"""
      //[^\n]* | [rR](?:"[^"]*"|'[^']*') | \"\"\".*?\"\"\" | '''.*?'''
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | (?P<has>\bhas\s*\(\s*)? (?<![\w.]) (?P<root>[A-Za-z_]\w*) (?P<steps>(?:{_STEP})*)
      (?(has)\s*\)|(?P<loop>\s*\.\s*(?:all|exists|exists_one|map|filter)\s*\(\s*(?P<item>\w+)\s*,)?)
    | \.\s*(?:all|exists|exists_one|map|filter)\s*\(\s*(?P<untyped_item>\w+)\s*,
    """,
    re.VERBOSE | re.DOTALL,
)
# In a rewritten expression: a variable beside the text that it is compared with or searched for.
_LITERAL = r"""(?:"[^"\\]*"|'[^'\\]*')"""
_ALONE = r"(?=\s*(?:$|[)&|?:,]))"
_BESIDE_TEXT = [
    re.compile(rf"(?:^|[(&|!,?:])\s*{pair}{_ALONE}")
    for pair in (
        rf"(?P<name>_\d+)\s*[=!]=\s*(?P<text>{_LITERAL})",
        rf"(?P<name>_\d+)\s+in\s*\[(?P<text>(?:\s*{_LITERAL}\s*,?)+)\s*\]",
        rf"(?P<text>{_LITERAL})\s*(?:[=!]=|(?P<within>in\b))\s*(?P<name>_\d+)",
    )
]
_OVERLOAD = re.compile(r"found no matching overload for '(.*)' applied to '(.*)'")
_COMPARISONS = {"_<_", "_<=_", "_>_", "_>=_", "_==_", "_!=_", "@in"}
_SCALARS = {
    "string": cel.Type.STRING,
    "integer": cel.Type.INT,
    "number": cel.Type.DOUBLE,
    "boolean": cel.Type.BOOL,
}
_TEXT = {"type": "string"}
_ROLE = {"type": "string", "format": "role"}
_NOTHING: JsonObject = {"type": "object", "properties": {}}
_REQUESTER = {
    "type": "object",
    "properties": {"name": _TEXT, "roles": {"type": "array", "items": _ROLE}},
}


def suggest(word: str, choices: Iterable[str]) -> str:
    """The likely fix for a word that is not one of the choices."""
    known = sorted(choices)
    if word not in known and unicodedata.normalize("NFC", word) in known:
        return "Its accents are saved apart from their letters. Type it again."
    lowered = {choice.lower(): choice for choice in known}
    if close := get_close_matches(word.lower(), lowered, n=1):
        return f"Did you mean {lowered[close[0]]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."


def lint(source: str, tools: Sequence[ToolSpec], are_all: bool, gives: Gives) -> None:
    """Raise `ConditionError` for an unknown name or a type error.

    Unless the tools `are_all` that it names, what none of them has may be another's.
    """
    names, typed = [tool.name for tool in tools], set[tuple[str, ...]]()
    readings = [_Reading(source, tool, names) for tool in tools]
    for reading in readings:
        for path, fix in reading.missing.items():
            if are_all and all(path in other.missing for other in readings):
                raise ConditionError(f"{reading.tool.name} has no {path}. {fix}")
            if path not in reading.guarded:
                raise ConditionError(
                    f"{reading.tool.name} has no {path}. Name fewer tools, "
                    f"or start with `has({path}) &&`."
                )
        for value, fix in reading.impossible.items():
            if are_all and not any(value in other.possible for other in readings):
                raise ConditionError(f"{value[0]} can never be {value[1]!r}. {fix}")
        if reading.form not in typed:  # tools that give its values the same types need one check
            reading.check_types(gives)
            typed.add(reading.form)


class _Reading:
    """One expression, read against one tool."""

    def __init__(self, source: str, tool: ToolSpec, tools: list[str]) -> None:
        self.tool = tool
        self.missing: dict[str, str] = {}  # path: likely fix
        self.guarded: set[str] = set()
        self.impossible: dict[tuple[str, str], str] = {}  # path and value: likely fix
        self.possible: set[tuple[str, str]] = set()
        self._variables = dict(VARIABLES)
        self._roots: dict[str, JsonObject] = {
            "params": tool.params_schema,
            "facts": {"type": "object"} if tool.has_draft_step else _NOTHING,
            "requester": _REQUESTER,
            "tool": {"type": "string", "enum": tools},
        }
        self._paths: dict[str, tuple[str, JsonObject]] = {}  # what each new variable stands for
        self._rewritten = _TOKEN.sub(self._rewrite, source)
        for pattern in _BESIDE_TEXT:
            for pair in pattern.finditer(self._rewritten):
                for text in re.findall(_LITERAL, pair["text"]):
                    self._check_text(pair["name"], text[1:-1], bool(pair.groupdict().get("within")))

    def _check_text(self, variable: str, text: str, is_within: bool) -> None:
        """A comparison that can never hold would switch a deny rule off without a word."""
        path, schema = self._paths.get(variable, ("", {}))
        if is_within and "items" in schema:
            schema = self._resolve(schema["items"])
        elif is_within and "propertyNames" in schema:
            schema = self._resolve(schema["propertyNames"])
        elif is_within:
            self.guarded.add(f"{path}.{text}")
            if is_closed(schema) and text not in schema["properties"]:
                self.missing[f"{path}.{text}"] = suggest(text, schema["properties"])
            return
        choices = schema.get("enum", [schema["const"]] if "const" in schema else [text])
        if schema.get("format") == "role":
            choices = [fold(text)]
        if schema == MIXED_NUMBER:
            self.impossible[path, text] = "Write numbers without quotes."
        elif text not in choices:
            self.impossible[path, text] = suggest(text, map(str, choices))
        elif path not in self.missing:
            self.possible.add((path, text))

    @property
    def form(self) -> tuple[str, ...]:
        return (self._rewritten, *(kind.name() for kind in self._variables.values()))

    def check_types(self, gives: Gives) -> None:
        try:
            result = environment(self._variables).compile(self._rewritten).return_type()
        except RuntimeError as error:
            for message in compile_errors(error):
                if fault := self._explain(message):
                    raise ConditionError(fault) from None
        else:
            if gives and result not in (*_RESULTS[gives][0], cel.Type.DYN):
                raise ConditionError(_RESULTS[gives][1])

    def _rewrite(self, token: re.Match[str]) -> str:
        if token[0].startswith("//"):
            return ""
        if token["root"] not in self._roots:
            self._roots.pop(token["item"] or token["untyped_item"], None)
            return token[0]
        path, schema = self._follow(token["root"], token["steps"])
        if token["has"]:
            self.guarded.add(path)
            return "true"
        if token["item"]:
            self._roots[token["item"]] = schema.get("items", {})
        name = f"_{len(self._variables)}"
        self._variables[name] = self._cel_type(schema)
        self._paths[name] = (path, schema)
        return name + (token["loop"] or "")

    def _follow(self, root: str, steps: str) -> tuple[str, JsonObject]:
        path, schema = root, self._resolve(self._roots[root])
        for step in re.finditer(_STEP, steps):
            name = step[1] or step[2] or step[3]
            path += f".{name}" if name else step[0]
            fields = schema.get("properties")
            if name is None:
                schema = schema.get("items", {})
            elif fields is not None and name in fields:
                schema = fields[name]
            elif is_closed(schema) or schema.get("type", "object") != "object":
                self.missing[path] = suggest(name, fields or ())
                return path, {}
            else:
                schema = schema.get("additionalProperties", {})
            schema = self._resolve(schema)
        return path, schema

    def _resolve(self, schema: JsonObject | bool) -> JsonObject:
        return resolve(schema, self.tool.params_schema)

    def _cel_type(self, schema: JsonObject) -> cel.Type:
        kind = str(schema.get("type"))
        if kind == "array":
            item = self._resolve(schema.get("items", {}))
            is_flat = item.get("type") != "array"  # a list may contain itself
            return cel.Type.List(self._cel_type(item) if is_flat else cel.Type.DYN)
        if kind == "object":
            return VARIABLES["params"]
        return _SCALARS.get(kind, cel.Type.DYN)

    def _explain(self, message: str) -> str | None:
        """What is wrong, or None where CEL's checker is stricter than its evaluator."""
        if undeclared := re.match(r"undeclared reference to '(\w+)", message):
            name = undeclared[1]
            if name in self.tool.params_schema.get("properties", {}):
                return f"{name!r} is not defined. Did you mean 'params.{name}'?"
            return f"{name!r} is not a variable or function. {suggest(name, VARIABLES)}"
        if not (overload := _OVERLOAD.match(message)):
            return message
        operator, operands = overload.groups()
        kinds = set(
            re.findall(r"\w+", operands.replace("list(", "") if operator == "@in" else operands)
        )
        if operator == "_?_:_":  # its branches need agree no more than two sides of a comparison
            operator, kinds = "_==_", kinds - {"bool", "error"}
        numeric = kinds <= {"int", "uint", "double"}
        if operator in _COMPARISONS and (numeric or ("null_type" in kinds and "=" in operator)):
            return None
        if numeric:
            fix = "Give both sides one type, as in 2.0 or double(x)."
        elif "string" in kinds and "timestamp" in operands.lower():
            fix = "A time in params or facts is text: write timestamp(x)."
        else:
            fix = "Write numbers without quotes and text with them."
        return f"for {self.tool.name}, `{operator.strip('_@')}` does not apply to {operands}. {fix}"
