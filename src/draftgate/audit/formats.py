"""The files' formats. What a version means never changes: a change takes a new one."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from draftgate.canonical import parse
from draftgate.errors import InvalidInput, Unproven

EXPORT = "draftgate/export@v1"
RECEIPT = "draftgate/receipt@v1"
BUNDLE = "draftgate/bundle@v1"

IN_TRANSIT = (
    "Mail and editors do that, when they cut a file short, wrap its lines or change its encoding. "
    "Ask for it again as an attachment, and do not save it from an editor."
)


class Unreadable(Unproven):
    """The file could not be checked, which says nothing for or against it."""


def as_json(document: object, indent: int | None = None) -> bytes:
    """In ASCII, which outlasts a change of encoding, and in which no character is invisible."""
    separators = None if indent else (",", ":")
    text = json.dumps(msgspec.to_builtins(document), indent=indent, separators=separators)
    return text.encode() + b"\n"


def read_document(text: bytes, kinds: Mapping[str, type]) -> Any:
    """As the kind that its `format` names, with nothing that other tools might read otherwise."""
    try:
        document = parse(text)
    except InvalidInput as error:
        if "duplicate key" in error.detail:
            raise Unproven("It has a duplicate member.") from None
        raise Unreadable(f"It is damaged, or is not draftgate's. {IN_TRANSIT}") from None
    named = str(document.get("format") if isinstance(document, dict) else None)
    if named not in kinds:
        raise Unreadable(_why_not(named, [*kinds]))
    try:
        found: Any = msgspec.convert(document, kinds[named])
    except msgspec.ValidationError as error:
        raise Unproven(f"It is not in the format {named}: {error}.") from None
    if msgspec.to_builtins(found) != document:
        raise Unproven(f"It is not in the format {named}.")
    return found


def _why_not(named: str, formats: list[str]) -> str:
    for known in formats:
        kind, _, version = known.rpartition("@v")
        found = re.fullmatch(rf"{re.escape(kind)}@v([1-9][0-9]{{0,5}})", named)
        if found and int(found[1]) > int(version):
            return (
                f"It is in the format {named}, of a later release. This draftgate reads "
                f"{known}. Upgrade it, and check the file again."
            )
    return f"It is not in the format {' or '.join(formats)}."
