"""The canonical form: JSON with sorted keys and no spaces, in UTF-8, with 2.0 written as 2.

Everything that is approved passes through `plain`, which refuses what two programs could read
differently. Compare values with `same`, because in Python `1 == True`.
"""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from typing import Any

import jiter
import msgspec
from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from draftgate.errors import InvalidInput

JsonObject = dict[str, Any]

# The JSON parser stops at 200 levels, and stored records wrap a value in a few more.
DEEPEST = 128
# Python and the JSON parser both refuse to read a longer integer.
_TOO_MANY_DIGITS = 10**4299
_CONTAINERS = (dict, list, tuple, set, frozenset, Mapping)
_UNSAFE = re.compile("[\x00\ud800-\udfff]")
_ENCODER = msgspec.json.Encoder(order="sorted")


def encode(value: Any) -> bytes:
    """The canonical bytes of a plain value, or of a record that holds plain values."""
    return _ENCODER.encode(value)


def digest(data: bytes) -> str:
    return "sha256:" + sha256(data).hexdigest()


def same(one: Any, other: Any) -> bool:
    return encode(one) == encode(other)


def copy(value: Any) -> Any:
    """A deep copy of a plain value."""
    return msgspec.json.decode(msgspec.json.encode(value))


def parse(data: bytes) -> Any:
    """Read untrusted JSON. Fractions keep their digits until `plain` has looked at them."""
    try:
        return jiter.from_json(
            data, catch_duplicate_keys=True, allow_inf_nan=False, float_mode="lossless-float"
        )
    except ValueError as error:
        raise InvalidInput.at("body", f"not valid JSON: {error}") from None


def plain(value: Any, field: str, depth: int = DEEPEST, decimal: Callable[[str], str] = str) -> Any:
    """Turn a value into plain JSON, or raise `InvalidInput` naming the place under `field`."""
    try:
        return _plain(value, depth, decimal)
    except _Unfit as unfit:
        raise InvalidInput.at(".".join([field, *reversed(unfit.path)]), str(unfit)) from None


def without_trailing_zeros(digits: str) -> str:
    """One spelling for each decimal number, so that 5.10 and 5.1 count as the same request."""
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


class _Unfit(Exception):
    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.path: list[str] = []


def _plain(value: Any, depth: int, decimal: Callable[[str], str]) -> Any:
    kind = type(value)
    if kind is str:
        return _text(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        if abs(value) >= _TOO_MANY_DIGITS:
            raise _Unfit("an integer may have at most 4,299 digits")
        return value
    if kind is float:
        return _number(value)
    if isinstance(value, _CONTAINERS):
        return _container(value, depth, decimal)
    if isinstance(value, jiter.LosslessFloat):
        number = _number(float(value))
        if Decimal(repr(number)) != value.as_decimal():
            raise _Unfit("this number would be rounded; send it as a string")
        return number
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) > 308:
            raise _Unfit("a decimal must be finite, and between 1e-308 and 1e308 in size")
        return decimal(format(value, "f"))
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise _Unfit("a time needs an offset, as in 2030-01-31T09:00:00Z")
    return _plain(_simpler(value), depth, decimal)


def _simpler(value: Any) -> Any:
    """One step towards JSON. Pydantic alone would write NaN as null and a secret as asterisks."""
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise _Unfit("approvers see it, so it cannot hold a secret")
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, round_trip=True)
    if is_dataclass(value) and not isinstance(value, type):
        return {one.name: getattr(value, one.name) for one in fields(value)}
    with suppress(ValueError):
        if type(simpler := to_jsonable_python(value)) is not type(value):
            return simpler
    raise _Unfit(f"a {type(value).__name__} cannot be written as JSON")


def _container(value: Any, depth: int, decimal: Callable[[str], str]) -> Any:
    if depth == 0:
        raise _Unfit("nested too deeply")
    is_object = isinstance(value, (dict, Mapping))
    members: dict[Any, Any] = {}
    for key, member in value.items() if is_object else enumerate(value):
        name = _key(key) if is_object else key
        if name in members:
            raise _Unfit(f"two keys are both written as {name!r}")
        try:
            members[name] = _plain(member, depth - 1, decimal)
        except _Unfit as unfit:
            unfit.path.append(str(name))
            raise
    if is_object:
        return members
    # A set's order differs from one process to the next.
    is_set = isinstance(value, set | frozenset)
    return sorted(members.values(), key=encode) if is_set else list(members.values())


def _key(key: Any) -> str:
    name = _plain(key, 0, str)
    return name if isinstance(name, str) else encode(name).decode()


def _text(text: str) -> str:
    if found := _UNSAFE.search(text):
        raise _Unfit(f"text may not contain U+{ord(found.group()):04X}")
    return text


def _number(number: float) -> int | float:
    if not math.isfinite(number):
        raise _Unfit("a number must be finite")
    if number.is_integer() and abs(number) < 2**63:
        return int(
            Decimal(repr(number))
        )  # the digits that were written, not their binary neighbour
    return number
