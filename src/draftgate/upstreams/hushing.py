"""The SDK logs messages that it cannot parse, and its HTTP client logs URLs. Both may be secret."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

_LIBRARIES = ("mcp.", "httpx2", "httpcore2", "sse_starlette")
_is_ours = ContextVar("draftgate_is_hushed", default=False)


@contextmanager
def hushed() -> Iterator[None]:
    """Drop its logs here and in tasks started here. A host program's own use of it is left be."""
    _install(len(logging.root.manager.loggerDict))  # again whenever there are new loggers
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


@cache
def _install(loggers: int) -> None:
    for name in list(logging.root.manager.loggerDict):
        if name == "client" or name.startswith(_LIBRARIES):  # "client" is the SDK's session
            logging.getLogger(name).addFilter(_is_anothers)


def _is_anothers(record: logging.LogRecord) -> bool:
    return not _is_ours.get()
