"""An expression as a tree, taken from CEL's own parser so that both read it alike.

The library gives the tree only as a `cel.expr.ParsedExpr` message. The numbers here are the
fields of that message.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from draftgate.core.conditions import VARIABLES, environment

Path = tuple[str, ...]
Kind = Literal[
    "null", "bool", "number", "text", "bytes", "name", "field", "has", "call", "list", "map", "loop"
]


class Node(NamedTuple):
    """Two that are equal have the same value in any one evaluation."""

    kind: Kind
    value: Any = None
    """A constant, or the name of a variable, a field or a function."""
    parts: tuple["Node", ...] = ()
    variant: int = 0
    """Tells 1 from 1.0, which Python does not."""

    @property
    def path(self) -> Path | None:
        """For a variable, or a chain of fields of one."""
        if self.kind == "name":
            return (self.value,)
        above = self.parts[0].path if self.kind == "field" else None
        return above and (*above, self.value)


@cache
def parse(source: str) -> Node:
    packed = environment(VARIABLES).compile(source, disable_check=True).serialize()
    return _node(_fields(_fields(packed)[2][0])[2][0])


def paths_in(node: Node, hidden: frozenset[str] = frozenset()) -> Iterator[Path]:
    """The values that it reads. A loop's own variables are `hidden`."""
    if path := (node._replace(kind="field") if node.kind == "has" else node).path:
        if path[0] in VARIABLES and path[0] not in hidden:
            yield path
        return
    for place, part in enumerate(node.parts):
        is_in_loop = node.kind == "loop" and place > 0
        yield from paths_in(part, hidden | {node.value} if is_in_loop else hidden)


def _node(message: bytes) -> Node:
    fields = _fields(message)
    number = max(fields)  # beside its id, it has one
    body = _fields(fields[number][0])

    def text(field: int) -> str:
        return b"".join(body[field]).decode()

    def nodes(*of: int) -> tuple[Node, ...]:
        return tuple(_node(one) for field in of for one in body[field])

    match number:
        case 3:
            return _constant(max(body), body[max(body)][0])
        case 4:
            return Node("name", text(1))
        case 5:
            return Node("has" if body[3] else "field", text(2), nodes(1))
        case 6:
            function, parts = text(2), nodes(1, 3)
            if function == "_[_]" and parts[1].kind == "text" and parts[1].value.isidentifier():
                return Node("field", parts[1].value, parts[:1])
            return Node("call", function, parts)
        case 7:
            return Node("list", None, nodes(1))
        case 8:
            entries = map(_fields, body[2])
            return Node("map", text(1), tuple(_node(x) for one in entries for x in one[3] + one[4]))
    return Node("loop", text(1), nodes(2, 4, 5, 6, 7))


def _constant(number: int, value: Any) -> Node:
    match number:
        case 1:
            return Node("null")
        case 2:
            return Node("bool", bool(value))
        case 3:
            return Node("number", value - 2**64 if value >= 2**63 else value, variant=number)
        case 4:
            return Node("number", value, variant=number)
        case 5:
            return Node("number", struct.unpack("<d", value)[0], variant=number)
        case 6:
            return Node("text", value.decode())
    return Node("bytes", value)


def _fields(message: bytes) -> dict[int, list[Any]]:
    """A protobuf message's values, by field number."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        wire_type = tag & 7
        size, at = (8, at) if wire_type == 1 else _varint(message, at)
        if wire_type == 0:
            fields[tag >> 3].append(size)
        else:
            fields[tag >> 3].append(message[at : at + size])
            at += size
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte, at = message[at], at + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, at
