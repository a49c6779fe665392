"""Values to JSON and URLs, and replies to views and problems. Nothing is altered on the way."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from httpx2 import Response
from pydantic import BaseModel, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from draftgate.errors import InvalidInput, Problem, TooLarge, Unavailable

T = TypeVar("T")


def encode(body: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps({name: plain(value, name) for name, value in body.items()}).encode()
    except (RecursionError, ValueError):
        raise InvalidInput.at("input", "it is nested too deeply, or a number is too long") from None


def plain(value: Any, field: str) -> Any:
    """A value as plain JSON. Pydantic alone would write NaN as null and a secret as asterisks."""
    match value:
        case Enum():
            return plain(value.value, field)
        case float() if not math.isfinite(value):
            raise InvalidInput.at(field, "a number must be finite")
        case None | str() | int() | float():
            return value
        case Decimal():
            if not value.is_finite() or abs(value.adjusted()) > 308:
                raise InvalidInput.at(field, "a decimal must be finite, and from 1e-308 to 1e308")
            return format(value, "f")
        case datetime() if value.utcoffset() is None:
            raise InvalidInput.at(field, "a time needs an offset, as in 2030-01-31T09:00:00Z")
        case Secret() | SecretStr() | SecretBytes():
            raise InvalidInput.at(field, "approvers see the input, so it cannot hold a secret")
        case BaseModel():
            return plain(value.model_dump(by_alias=True, round_trip=True), field)
        case Mapping():
            return _object(value, field)
        case list() | tuple():
            return [plain(member, f"{field}.{index}") for index, member in enumerate(value)]
        case set() | frozenset():  # its order differs from one process to the next
            return sorted((plain(member, field) for member in value), key=json.dumps)
        case _ if is_dataclass(value) and not isinstance(value, type):
            return _object({one.name: getattr(value, one.name) for one in fields(value)}, field)
    try:
        return plain(to_jsonable_python(value), field)
    except ValueError:
        raise InvalidInput.at(field, f"a {type(value).__name__} cannot be sent as JSON") from None


def segment(text: str) -> str:
    """Text as one part of a path. Dots are escaped too, or `..` would climb out of it."""
    return quote(text, safe="", errors="surrogatepass").replace(".", "%2E")


def query(**values: object) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return urlencode(given, errors="surrogatepass")


def decode(response: Response, view: TypeAdapter[T]) -> T:
    """The view in a reply, or else the problem in it, raised."""
    if not response.is_success:
        raise _problem(response)
    try:
        return view.validate_json(response.content)
    except ValidationError:
        raise _foreign(response) from None


def _object(members: Mapping[Any, Any], field: str) -> dict[str, Any]:
    written = {}
    for key, member in members.items():
        name = plain(key, field)
        name = name if isinstance(name, str) else json.dumps(name)
        if name in written:
            raise InvalidInput.at(field, f"two keys are both written as {name!r}")
        written[name] = plain(member, f"{field}.{name}")
    return written


def _problem(response: Response) -> Problem:
    try:
        document: dict[str, Any] = response.json()
    except ValueError:
        document = {}
    match document:
        case {"code": str(code), "detail": str(detail), "title": _, "status": _, **extra}:
            problem = Problem.for_code(code)(detail, **extra)
            problem.code = code  # a newer gateway may know more codes than this client
            return problem
    return _foreign(response)


def _foreign(response: Response) -> Problem:
    """An answer from something else, such as a proxy. Its text may echo the token, so is unused."""
    status = response.status_code
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return TooLarge()
    if response.is_server_error or status in (408, 429):
        return Unavailable(f"Something in front of the gateway answered {status}.")
    return Problem(
        f"{response.url.netloc.decode()} answered {status}, but not as draftgate does. "
        "Check the URL."
    )
