"""Values to JSON and URLs, and replies to views and problems. Nothing is altered on the way."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from httpx2 import Response
from pydantic import TypeAdapter, ValidationError

from draftgate import canonical
from draftgate.errors import Problem, TooLarge, Unavailable

T = TypeVar("T")


def encode(body: Mapping[str, Any]) -> bytes:
    return canonical.encode({name: canonical.plain(value, name) for name, value in body.items()})


def is_id(text: str) -> bool:
    """Whether it is fit for a path. Escaping is not enough: the server routes %2F as a slash."""
    return re.fullmatch(r"\w+", text, re.ASCII) is not None


def segment(text: str) -> str:
    """Text for a header, or one part of a path. Dots are escaped too, or `..` would climb out."""
    return quote(text, safe="", errors="surrogatepass").replace(".", "%2E")


def query(**values: object) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return urlencode(given, errors="surrogatepass")


def decode(response: Response, view: TypeAdapter[T]) -> T:
    """The view in a reply, or else the problem in it, raised."""
    if not response.is_success:
        problem = _problem(response)
        if (seconds := _retry_after(response)) is not None:
            problem.extra["retry_after"] = seconds
        raise problem
    try:
        return view.validate_json(response.content)
    except ValidationError:
        raise _foreign(response) from None


def _retry_after(response: Response) -> float | None:
    """The gateway gives seconds. A proxy may give a date."""
    text = response.headers.get("retry-after", "")
    try:
        if text.isdecimal():
            return int(text)
        return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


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
