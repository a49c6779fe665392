"""A tool's input as the fields of a form, and a posted form as input again.

Browsers rewrite line endings and drop some characters, so a field holds only text that survives
them. One that comes back as it was shown is never read: its value stays the stored one.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from draftgate.canonical import JsonObject, copy, encode, parse
from draftgate.core.schemas import MIXED_NUMBER, resolve
from draftgate.display import SPELLED, exact_json, visible
from draftgate.errors import InvalidInput, Problem
from draftgate.languages import N_
from draftgate.languages import gettext as _
from draftgate.sheet import reasons

ROOM = 200_000
"""How many characters a form's fields hold between them. What does not fit is not editable."""
_PER_FIELD = 200  # so that very many short fields use it up too
_DEEPEST = 3  # below that, an object is edited as JSON
_LONGEST_LINE = 40
_PREFIX = "field_"
_LONGEST_NAME = 100  # in a receipt, which must fit in the field's share of the room
_ABSENT: Any = object()

Kind = Literal["text", "number", "choice", "json"]
Path = tuple[str, ...]

_UNREADABLE: dict[Kind, str] = {
    "text": N_("One ⟨U+…⟩ here is not a character"),
    "number": N_("Write a number, such as 1250 or 12.5"),
    "choice": N_("Choose one of the options"),
    "json": N_("This is not valid JSON"),
}

# The common mistakes, as pydantic and then a JSON Schema's validator put them.
_PLAINLY = {
    r'Input should be a valid integer.*|.* is not of type "integer"': N_("Write a whole number"),
    r'Input should be a valid (number|decimal).*|.* is not of type "number"': _UNREADABLE["number"],
    r"(Input should be greater than or equal to|.* is less than the minimum of) (?P<limit>\S+)": N_(
        "Write %(limit)s or more"
    ),
    r"(Input should be less than or equal to|.* is greater than the maximum of) (?P<limit>\S+)": N_(
        "Write %(limit)s or less"
    ),
    r"(Input should be greater than|.* or equal to the minimum of) (?P<limit>\S+)": N_(
        "Write more than %(limit)s"
    ),
    r"(Input should be less than|.* or equal to the maximum of) (?P<limit>\S+)": N_(
        "Write less than %(limit)s"
    ),
    r"(String should have at most|.* is longer than) (?P<limit>\d+) characters?": N_(
        "Too long: the most characters it may have is %(limit)s"
    ),
    r"Field required": N_("This needs a value"),
    r'"(?P<name>.*)" is a required property': N_("A value is needed for %(name)s"),
}


@dataclass(frozen=True, slots=True)
class Field:
    path: Path
    kind: Kind
    value: Any
    shown: str | None
    """None if it is too long to edit."""
    is_required: bool
    description: str
    choices: list[tuple[str, str]]
    """Each as its JSON, and its label."""
    drafted: list[Any]
    """What the tool made of it, if it was not sent and the tool gave it a value."""

    @property
    def key(self) -> str:
        return _PREFIX + sha256(encode([self.path, self.kind])).hexdigest()[:16]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_sent(self) -> bool:
        return self.value is not _ABSENT

    @property
    def is_one_line(self) -> bool:
        shown = self.shown or ""
        is_short = 0 < len(shown) <= _LONGEST_LINE and "\n" not in shown
        return self.kind == "number" or (self.kind == "text" and is_short)

    @property
    def may_be_left_out(self) -> bool:
        """Other kinds are left out by emptying them, but an empty text is a value."""
        return self.kind == "text" and self.is_sent and not self.is_required

    @property
    def receipt(self) -> str:
        """Posted with the field, so that `unsaved` needs neither a session nor the action."""
        return f"{_fingerprint(self.shown or '')} {visible(self.name)[:_LONGEST_NAME]}"

    def typed(self, form: Mapping[str, str]) -> str:
        return form.get(self.key, self.shown or "").replace("\r\n", "\n")

    def is_left_out(self, form: Mapping[str, str]) -> bool:
        return self.may_be_left_out and f"omit_{self.key}" in form

    def is_touched(self, form: Mapping[str, str]) -> bool:
        return self.shown is not None and (self.is_left_out(form) or self.typed(form) != self.shown)

    def read(self, form: Mapping[str, str]) -> Any:
        typed = self.typed(form)
        if self.is_left_out(form) or (self.kind != "text" and not typed.strip()):
            return _ABSENT
        if self.kind != "text":
            return parse(typed.encode())
        lines = typed.replace("\n", "\r\n") if _is_crlf(self.value) else typed
        return SPELLED.sub(lambda found: chr(int(found[0][3:-1], 16)), lines)


class _Member(NamedTuple):
    path: Path
    schema: JsonObject
    value: Any
    drafted: Any
    is_required: bool


def fields_of(schema: JsonObject, input: JsonObject, params: JsonObject) -> list[Field]:
    """In the schema's order, followed by whatever else was sent."""
    members = list(_members(resolve(schema, schema), schema, input, params, ()))
    sizes = [0 if one.value is _ABSENT else len(encode(one.value)) for one in members]
    fields, room = {}, ROOM
    # Short ones first, so that a long body cannot lock a recipient.
    for index in sorted(range(len(members)), key=sizes.__getitem__):
        path, described, value, drafted, is_required = members[index]
        shape = resolve(described, schema)
        choices = _choices(shape, value)
        kind = "choice" if choices else _kind(shape, drafted if value is _ABSENT else value)
        shown = _shown(kind, value) if sizes[index] <= room else None
        room -= _PER_FIELD + len(shown or "")
        fields[index] = Field(
            path,
            kind,
            value,
            shown if room >= 0 else None,
            is_required,
            str(described.get("description") or shape.get("description") or ""),
            choices,
            [drafted] if value is _ABSENT and drafted is not _ABSENT else [],
        )
    return [fields[index] for index in range(len(members))]


def edited(input: JsonObject, fields: Sequence[Field], form: Mapping[str, str]) -> JsonObject:
    """The input with what the person changed."""
    if {key for key in form if key.startswith(_PREFIX)} - {field.key for field in fields}:
        raise InvalidInput(_("The tool changed while you were editing. Check every field again."))
    touched = [field for field in fields if field.is_touched(form)]
    if not touched:
        raise InvalidInput(_("No value was changed."))
    result: JsonObject = copy(input)
    faults = []
    for field in touched:
        *parents, name = field.path
        holder = result
        for parent in parents:
            holder = holder[parent]
        try:
            holder[name] = field.read(form)
        except (InvalidInput, ValueError):
            faults.append((f"input.{field.name}", _(_UNREADABLE[field.kind])))
        if holder.get(name) is _ABSENT:
            del holder[name]
    if faults:
        raise InvalidInput.among(faults)
    return result


def unsaved(form: Mapping[str, str]) -> list[tuple[str, str]]:
    """The name and text of each field that was touched, among those that came with a receipt."""
    found = []
    for key, posted in form.items():
        was, _space, name = form.get(f"receipt_{key}", "").partition(" ")
        typed = posted.replace("\r\n", "\n")
        if was and typed and was != _fingerprint(typed):
            found.append((name, typed))
    return found


def faults_of(refusal: Problem | None, fields: Sequence[Field]) -> list[tuple[Field | None, str]]:
    """What a refusal says about the input, each with its field if the form has one."""
    place = str(refusal.extra.get("field", "")) if refusal else ""
    if refusal is None or place.partition(".")[0] != "input":
        return []
    alone = {"field": place, "message": refusal.detail.removeprefix(f"{place}: ")}
    faults = []
    for fault in refusal.extra.get("errors") or [alone]:
        where, why = fault["field"].partition(".")[2], _plainly(fault["message"])
        holders = (field for field in fields if f"{where}.".startswith(f"{field.name}."))
        field = max(holders, key=lambda one: len(one.name), default=None)
        inside = where.removeprefix(field.name).removeprefix(".") if field else where
        faults.append((field, f"{inside}: {why}" if inside else why[:1].upper() + why[1:]))
    return faults


def _plainly(why: str) -> str:
    for pattern, words in _PLAINLY.items():
        if found := re.fullmatch(pattern, why):
            return _(words) % found.groupdict()
    return reasons.translated(why)


def _fingerprint(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _members(
    shape: JsonObject, root: JsonObject, sent: JsonObject, params: Any, path: Path
) -> Iterator[_Member]:
    properties, required = shape.get("properties", {}), shape.get("required", ())
    for name in dict.fromkeys([*properties, *sent]):
        described = properties[name] if isinstance(properties.get(name), dict) else {}
        value, inner = sent.get(name, _ABSENT), resolve(described, root)
        drafted = params.get(name, _ABSENT) if isinstance(params, dict) else _ABSENT
        if isinstance(value, dict) and inner.get("properties") and len(path) + 1 < _DEEPEST:
            yield from _members(inner, root, value, drafted, (*path, name))
        else:
            yield _Member((*path, name), described, value, drafted, name in required)


def _choices(shape: JsonObject, value: Any) -> list[tuple[str, str]]:
    options = shape.get("enum") or ([True, False] if shape.get("type") == "boolean" else [])
    if options and value is not _ABSENT:
        options = [*options, value]  # or else the browser would pick another
    labels = {
        exact_json(one): visible(one) if one and isinstance(one, str) else exact_json(one)
        for one in options
    }
    return list(labels.items())


def _kind(shape: JsonObject, like: Any) -> Kind:
    """By its value where it has one, so that a decimal that came as text stays text."""
    if like is not _ABSENT and like is not None:
        kinds: dict[type, Kind] = {str: "text", int: "number", float: "number"}
        return kinds.get(type(like), "json")
    if shape.get("type") in ("integer", "number", MIXED_NUMBER["type"]):
        return "number"
    return "text" if shape.get("type") == "string" else "json"


def _shown(kind: Kind, value: Any) -> str:
    if value is _ABSENT or (value is None and kind in ("text", "number")):
        return ""
    if kind == "text":
        return visible(value.replace("\r\n", "\n") if _is_crlf(value) else value, multiline=True)
    return exact_json(value, indent=2 if kind == "json" else None)


def _is_crlf(value: Any) -> bool:
    """Whether every line ends so. In a text whose endings are mixed, each CR is spelled out."""
    return isinstance(value, str) and 0 < value.count("\r\n") == value.count("\n")
