"""The canonical form: JSON with sorted keys and no spaces, in UTF-8, with 2.0 written as 2.

Everything that is approved passes through `plain`, which refuses what two programs could read
differently. Compare values with `same`, because in Python `1 == True`.
"""

import math
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from typing import Any

import jiter
import msgspec

from draftgate.errors import ConfigError, InvalidInput

JsonObject = dict[str, Any]
# Given a quantity and its canonical form, another way to write it. An integer of 64 bits and a
# float with a fraction have no other, and are not asked about.
Spelling = Callable[[Any, Any], Any]

# The JSON parser stops at 200 levels, and stored records wrap a value in a few more.
DEEPEST = 128
# Python and the JSON parser both refuse to read a longer integer.
_TOO_MANY_DIGITS = 10**4299
_SCALARS = frozenset({str, int, float, bool, type(None)})
_QUANTITIES = (Decimal, datetime, jiter.LosslessFloat)
_ARRAYS = (list, tuple, set, frozenset, deque)
_ENCODER = msgspec.json.Encoder(order="sorted")
_MANY_MARKS = re.compile(r"[^\w\0-\x7f]{32}")


def encode(value: Any) -> bytes:
    """The canonical bytes of a plain value, or of a record that holds plain values."""
    return _ENCODER.encode(value)


def size(value: Any) -> int:
    """The length of `encode(value)`, without the cost of sorting."""
    return len(msgspec.json.encode(value))


def digest(data: bytes) -> str:
    return "sha256:" + sha256(data).hexdigest()


def fold(name: str) -> str:
    """The form in which names are compared, so that two spellings are never two approvers."""
    if name.isascii():
        return name.lower()
    # Folding can take a letter apart, and not in the same way as its capital.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def is_composed(value: Any) -> bool:
    """Whether a plain value is sure to be its own `composed`."""
    written = msgspec.json.encode(value)
    return written.isascii() or unicodedata.is_normalized("NFC", written.decode())


def composed(value: Any) -> Any:
    """A copy with each accent joined to its letter (NFC), to compare and never to run."""
    if isinstance(value, dict):
        return {composed(name): composed(member) for name, member in value.items()}
    if isinstance(value, list):
        return [*map(composed, value)]
    if not isinstance(value, str) or value.isascii():
        return value
    # Ordering a run of accents takes quadratic time. U+0000, which no plain text has, parts it.
    return unicodedata.normalize("NFC", _MANY_MARKS.sub("\\g<0>\0", value)).replace("\0", "")


def same(one: Any, other: Any) -> bool:
    return one is other or encode(one) == encode(other)


def copy(value: Any) -> Any:
    """A deep copy of a plain value, with lists for tuples. Texts are shared, however long."""
    if isinstance(value, dict):
        value = dict(value)
        places: Iterable[tuple[Any, Any]] = value.items()
    elif isinstance(value, (list, tuple)):
        places = enumerate(value := list(value))
    else:
        return value
    for place, member in places:
        if type(member) not in _SCALARS:
            value[place] = copy(member)
    return value


def every_value(value: Any, most: float = math.inf) -> list[Any]:
    """The value and all that it holds, at any depth. It stops once it has more than `most`."""
    found = [value]
    for one in found:
        if type(one) not in _SCALARS and isinstance(one, (dict, list)):
            found += one.values() if isinstance(one, dict) else one
            if len(found) > most:
                break
    return found


def text_of(saved: bytes, source: object) -> str:
    """What a person saved or piped in, without its byte-order mark."""
    try:
        return saved.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{source}: line {line} is not UTF-8. Save it as UTF-8, which Windows PowerShell's `>` "
            "does not."
        ) from None


def parse(data: bytes, field: str = "body") -> Any:
    """Read untrusted JSON. Fractions keep their digits until `plain` has looked at them."""
    try:
        return jiter.from_json(
            data, catch_duplicate_keys=True, allow_inf_nan=False, float_mode="lossless-float"
        )
    except ValueError as error:
        raise InvalidInput.at(field, f"not valid JSON: {error}") from None


def plain(value: Any, field: str, depth: int = DEEPEST, spell: Spelling | None = None) -> Any:
    """Turn a value into plain JSON, or raise `InvalidInput` naming the place under `field`."""
    try:
        return _plain(value, depth, spell)
    except _Unfit as unfit:
        raise InvalidInput.at(".".join([field, *reversed(unfit.path)]), str(unfit)) from None


class Spellings:
    """A value made plain. Most have no other spelling, and so are walked only once."""

    __slots__ = ("_field", "_has_others", "_value", "plain")

    def __init__(self, value: Any, field: str) -> None:
        self._value, self._field, self._has_others = value, field, False
        self.plain = plain(value, field, DEEPEST, self._note)

    def under(self, spell: Spelling) -> Any:
        return plain(self._value, self._field, DEEPEST, spell) if self._has_others else self.plain

    def _note(self, value: Any, written: Any) -> Any:
        self._has_others = True
        return written


def by_meaning(value: Any, written: Any) -> Any:
    """One spelling for each decimal and instant, so that 5.10 and 5.1 are the same request."""
    if isinstance(value, datetime):
        return _jsonable(value.astimezone(UTC))
    if isinstance(value, Decimal):
        trimmed = written.rstrip("0").rstrip(".") if "." in written else written
        return trimmed if value else "0"
    return written


class _Unfit(Exception):
    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.path: list[str] = []


def _plain(value: Any, depth: int, spell: Spelling | None) -> Any:
    """The commonest kinds come first, for this runs once for every value."""
    kind = type(value)
    if kind is str:
        if "\0" in value or not value.isascii():
            _check_text(value)
        return value
    if (kind is int and -(2**63) <= value < 2**63) or value is None or kind is bool:
        return value
    if kind is dict:
        return _object(value, depth, spell)
    if kind in _ARRAYS:
        return _array(value, depth, spell)
    if kind is float and math.isfinite(value) and not value.is_integer():
        return value
    if kind is int or kind is float or isinstance(value, _QUANTITIES):
        try:
            written = _quantity(value)
            return spell(value, written) if spell else written
        except ArithmeticError:
            raise _Unfit("this is out of range") from None
    if isinstance(value, Mapping):
        return _object(value, depth, spell)
    if isinstance(value, _ARRAYS):
        return _array(value, depth, spell)
    return _plain(_simpler(value), depth, spell)


def _quantity(value: Any) -> Any:
    if isinstance(value, int):
        if abs(value) >= _TOO_MANY_DIGITS:
            raise _Unfit("an integer may have at most 4,299 digits")
        return value
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) > 80:  # it is written out in full
            raise _Unfit("a decimal must be finite, and between 1e-80 and 1e80 in size")
        return format(value, "f")
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise _Unfit("a time needs an offset, as in 2030-01-31T09:00:00Z")
        return _jsonable(value)
    if not math.isfinite(number := float(value)):
        raise _Unfit("a number must be finite")
    # `repr` gives the digits that were written, not those of their binary neighbour.
    digits = repr(number)
    is_respelled = isinstance(value, jiter.LosslessFloat) and bytes(value) != digits.encode()
    if is_respelled and Decimal(digits) != value.as_decimal():
        raise _Unfit("this number would be rounded; send it as a string")
    return int(Decimal(digits)) if number.is_integer() and abs(number) < 2**63 else number


def _jsonable(value: Any) -> Any:
    """Plain values need no pydantic, and Claude Code's hook would wait for its import."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def _simpler(value: Any) -> Any:
    """One step towards JSON. Pydantic alone would write NaN as null and a secret as asterisks."""
    if isinstance(value, Iterator):
        raise _Unfit("an iterator can be read only once, so it cannot be shown; use a list")
    if isinstance(value, Enum):
        return value.value
    if is_dataclass(value) and not isinstance(value, type):
        return {one.name: getattr(value, one.name) for one in fields(value)}

    from pydantic import BaseModel, Secret, SecretBytes, SecretStr

    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise _Unfit("approvers see it, so it cannot hold a secret")
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, round_trip=True)
    with suppress(ValueError):
        if type(simpler := _jsonable(value)) is not type(value):
            return simpler
    raise _Unfit(f"the type {type(value).__name__} cannot be written as JSON")


def _object(value: Mapping[Any, Any], depth: int, spell: Spelling | None) -> JsonObject:
    if depth == 0:
        raise _Unfit("nested too deeply")
    members: JsonObject = {}
    for key, member in value.items():
        if type(name := _plain(key, 0, None)) is not str:
            name = encode(name).decode()
        if name in members:
            raise _Unfit(f"two keys are both written as {name!r}")
        try:
            members[name] = _plain(member, depth - 1, spell)
        except _Unfit as unfit:
            unfit.path.append(name)
            raise
    return members


def _array(value: Iterable[Any], depth: int, spell: Spelling | None) -> list[Any]:
    if depth == 0:
        raise _Unfit("nested too deeply")
    items: list[Any] = []
    try:
        for item in value:
            items.append(_plain(item, depth - 1, spell))
    except _Unfit as unfit:
        unfit.path.append(str(len(items)))
        raise
    # A set's order differs from one process to the next.
    if len(items) > 1 and isinstance(value, (set, frozenset)):
        items.sort(key=encode)
    return items


def _check_text(text: str) -> None:
    """Refuse the first U+0000 or surrogate. A regular expression takes ten times as long."""
    before, unsafe, _ = text.partition("\0")
    try:
        before.encode()
    except UnicodeEncodeError as error:
        unsafe = text[error.start]
    if unsafe:
        raise _Unfit(f"text may not contain U+{ord(unsafe):04X}")
