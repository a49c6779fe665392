"""Values to JSON and URLs, and replies to views and problems. Nothing is altered on the way."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from draftgate import canonical
from draftgate.errors import NotFound, Problem, TooLarge, Unavailable

T = TypeVar("T")


class Reply(NamedTuple):
    url: str
    """The gateway's, as the client was given it."""
    status: int
    headers: list[tuple[bytes, bytes]]
    content: bytes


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


def decode(reply: Reply, view: type[T]) -> T:
    """The view in a reply, or else the problem in it, raised."""
    if not 200 <= reply.status < 300:
        problem = _problem(reply)
        if (seconds := _retry_after(reply)) is not None:
            problem.extra["retry_after"] = seconds
        raise problem
    try:
        return msgspec.json.decode(reply.content, type=view)
    except (ValueError, RecursionError):
        raise _foreign(reply) from None


def _retry_after(reply: Reply) -> float | None:
    """The gateway gives seconds. A proxy may give a date."""
    text = next((text for name, text in reply.headers if name.lower() == b"retry-after"), None)
    if text is None:
        return None

    from email.utils import parsedate_to_datetime

    try:
        if text.isdigit():
            return int(text)
        return max(0.0, parsedate_to_datetime(text.decode()).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _problem(reply: Reply) -> Problem:
    try:
        document: dict[str, Any] = json.loads(reply.content)
    except ValueError:
        document = {}
    match document:
        case {"code": NotFound.code, "no_route": True}:
            return NotFound(f"The gateway has no such route under {reply.url}. Check that path.")
        case {"code": str(code), "detail": str(detail), "title": _, "status": _, **extra}:
            problem = Problem.for_code(code)(detail, **extra)
            problem.code = code  # a newer gateway may know more codes than this client
            return problem
    return _foreign(reply)


def _foreign(reply: Reply) -> Problem:
    """An answer from something else, such as a proxy. Its text may echo the token, so is unused."""
    status = reply.status
    if status == TooLarge.status:
        return TooLarge()
    if status >= 500 or status in (408, 429):
        return Unavailable(f"Something in front of the gateway answered {status}.")
    return Problem(f"{reply.url} answered {status}, but not as draftgate does. Check the URL.")
