"""The log of `draftgate serve`. A program that embeds the gateway sets up its own."""

import json
import logging
import os
import re
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from queue import SimpleQueue

from draftgate.config.monitoring import Monitoring
from draftgate.display import exact_json, visible
from draftgate.tools.faults import place_of

always = logging.getLogger("draftgate.serve")
"""For what is said at any level."""

# Libraries quote requests, rows and exceptions. Some do so only in a message's arguments...
_WITH_TEMPLATES = {"opentelemetry", "sqlalchemy", "uvicorn"}
# ...and of the others, only where they spoke is safe.
_WITHOUT = {
    *("aiohttp", "anyio", "apprise", "asyncio", "authlib", "client", "concurrent", "fastapi"),
    *("httpcore2", "httpx2", "mcp", "oauthlib", "psycopg", "py", "requests", "requests_oauthlib"),
    *("slack_sdk", "sse_starlette", "starlette", "urllib3", "websockets"),
}
_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-+#\d.]*[a-z]")
_WORD = re.compile(r"[\w.:/@-]+", re.ASCII)

_MOST_WAITING = 10_000  # lines
_GATHER, _LAST_WORDS = 0.05, 1  # seconds


def configure(settings: Monitoring) -> None:
    """The level is the gateway's own. Libraries and tools stay at `warning`."""
    handler = _Outlet(2)
    handler.setFormatter(JsonLines() if settings.log_format == "json" else Text())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)  # pydantic's quote the value that they are about
    logging.getLogger("draftgate").setLevel(settings.log_level.upper())
    always.setLevel(logging.INFO)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
        }
        # In ASCII, so that every control and direction-changing character is an escape.
        return json.dumps(line | _fields(record))


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = _message(record)
        is_plain = message.isascii() and message.isprintable()  # as nearly all are
        first, *rest = [message] if is_plain else visible(message, multiline=True).split("\n")
        fields = "".join(
            f" {name}={value if _WORD.fullmatch(value) else exact_json(value)}"
            for name, value in _fields(record).items()
            if name != "event" and not (name in ("action_id", "code") and value in first)
        )
        # Only a record's first line begins at the margin.
        return "\n  ".join([f"{_time(record)} {record.levelname} {first}{fields}", *rest])


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds")[:-6] + "Z"


def _fields(record: logging.LogRecord) -> dict[str, str]:
    return getattr(record, "draftgate", {})


def _message(record: logging.LogRecord) -> str:
    library = record.name.partition(".")[0]
    if library in _WITH_TEMPLATES and isinstance(record.msg, str):
        message = f"{library}: {_PLACEHOLDER.sub('...', record.msg.strip())}"
    elif library in _WITHOUT or library in _WITH_TEMPLATES:
        message = f"{record.name} logged a message at {record.pathname}:{record.lineno}."
    else:
        message = record.getMessage()
    if record.exc_info and (error := record.exc_info[1]):
        message += f" ({type(error).__name__}){place_of(error)}"
    return message


class _Outlet(logging.Handler):
    """Writes on a thread: a reader that has stalled must not stop the gateway and its leases."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor, self._dropped = descriptor, 0
        self._waiting: SimpleQueue[str | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="draftgate-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._waiting.qsize() >= _MOST_WAITING:
            self._dropped += 1
            return
        self._own_up()
        try:
            self._waiting.put(self.format(record))
        except Exception:  # the library's own report would quote the arguments
            self._say("A message at %s:%d cannot be written.", record.pathname, record.lineno)

    def close(self) -> None:
        self._own_up()
        self._waiting.put(None)
        self._writer.join(_LAST_WORDS)
        super().close()

    def _own_up(self) -> None:
        if self._dropped:
            self._say("%d lines were dropped, because the log was not being read.", self._dropped)
            self._dropped = 0

    def _say(self, message: str, *values: object) -> None:
        record = logging.LogRecord(__name__, logging.WARNING, "", 0, message, values, None)
        self._waiting.put(self.format(record))

    def _write(self) -> None:
        while True:
            lines = [self._waiting.get()]
            lines += [self._waiting.get() for _ in range(self._waiting.qsize())]
            data = "".join(f"{line}\n" for line in lines if line).encode(errors="backslashreplace")
            with suppress(OSError):
                while data:  # not through `sys.stderr`, whose lock would hold up the exit
                    data = data[os.write(self._descriptor, data) :]
            if None in lines:
                return
            time.sleep(_GATHER)  # waking for each line of a busy gateway costs more than the line
