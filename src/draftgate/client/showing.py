"""A call's arguments, as approvers will see them."""

from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel

from draftgate.canonical import plain
from draftgate.errors import InvalidInput


def shown(arguments: Mapping[str, Any]) -> Any:
    """As plain JSON, or `InvalidInput`. The tool gets the objects, so they may hold no more."""
    input = plain(arguments, "input")  # first, for it bounds the depth
    _require_whole(arguments, "input")
    return input


def _require_whole(value: Any, place: str) -> None:
    members: Mapping[Any, Any] = {}
    if isinstance(value, BaseModel):
        hidden = {name for name, field in type(value).model_fields.items() if field.exclude}
        if name := min(hidden & value.model_fields_set, default=None):
            why = "its model excludes it, so approvers would not see it"
            raise InvalidInput.at(f"{place}.{name}", why)
        members = {name: member for name, member in value if name not in hidden}
    elif is_dataclass(value) and not isinstance(value, type):
        members = {one.name: getattr(value, one.name) for one in fields(value)}
    elif isinstance(value, Mapping):
        members = value
    elif isinstance(value, list | tuple | set | frozenset | deque):
        members = dict(enumerate(value))
    for name, member in members.items():
        _require_whole(member, f"{place}.{name}")
