"""Exceptions from users' code, whose messages may hold parameters or credentials."""

import asyncio
import logging
import traceback

from pydantic import ValidationError

from draftgate.core.action import Action
from draftgate.core.tagging import tagged

log = logging.getLogger("draftgate")

# What a step can raise and the gateway survives. A step may let a cancellation of its own escape.
FAULTS = (Exception, SystemExit, asyncio.CancelledError)


def report(what: str, error: BaseException, action: Action | None = None, **ids: str | None) -> str:
    """Log an exception's type and place but not its message, and return a sentence for callers."""
    sentence = f"{what} raised {type(error).__name__}."
    about = f"{action.id}: " if action else ""
    log.warning("%s%s%s", about, sentence, place_of(error), extra=tagged(action, **ids))
    return sentence


def place_of(error: BaseException) -> str:
    return "".join(
        f"\n  {frame.filename}:{frame.lineno} in {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    )


def printable(error: BaseException) -> str:
    """An exception's message, cut to a sane length and safe to store."""
    return str(error)[:2000].encode(errors="replace").decode()


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}."
