"""Libraries log URLs, payloads and messages that they cannot parse. Any of them may be secret."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

_LIBRARIES = (
    *("mcp.", "httpx2", "httpcore2", "sse_starlette", "slack_sdk"),
    *("apprise", "urllib3", "oauthlib", "requests_oauthlib"),
)
_is_ours = ContextVar("draftgate_is_hushed", default=False)


@contextmanager
def hushed() -> Iterator[None]:
    """Drop their logs here and in tasks started here. A host program's own use is left be."""
    _install(len(logging.root.manager.loggerDict))  # again whenever there are new loggers
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


@cache
def _install(loggers: int) -> None:
    for name in list(logging.root.manager.loggerDict):
        if name == "client" or name.startswith(_LIBRARIES):  # "client" is the MCP SDK's session
            logging.getLogger(name).addFilter(_is_anothers)


def _is_anothers(record: logging.LogRecord) -> bool:
    return not _is_ours.get()
