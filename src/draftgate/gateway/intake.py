"""Checks on what callers send, made once here for every door."""

import re
from datetime import timedelta
from typing import Any

from draftgate.authoring import Description
from draftgate.canonical import JsonObject, every_value, plain, size
from draftgate.config import Limits
from draftgate.core.durations import parse_duration
from draftgate.errors import InvalidInput, NotFound, TooLarge
from draftgate.identity.people import checked

ACTION_ID = re.compile(r"act_[0-9a-f]{32}")
SEQ = re.compile(r"[0-9]{1,18}")
LONGEST_ID = 256
LONGEST_NOTE = 10_000
_SHORTEST_KEY = 16


def tool_input(value: Any, limits: Limits) -> JsonObject:
    input = within_limits(value, "input", limits)
    if not isinstance(input, dict):
        raise InvalidInput.at("input", "it must be an object, with the tool's parameters as keys")
    return input


def description(value: Description | None, execute: str, limits: Limits) -> JsonObject | None:
    if value is None:
        return None
    if execute != "agent":
        raise InvalidInput.at("description", "the gateway describes the tools that it runs itself")
    changes = [vars(change) for change in value.changes]
    parts = {"summary": note(value.summary, "description.summary") or "", "changes": changes}
    checked: JsonObject = within_limits(parts | {"state": value.state}, "description", limits)
    return checked


def within_limits(value: Any, field: str, limits: Limits) -> Any:
    # A body of 4 MiB can hold two million, and each is work for every step that follows.
    if len(every_value(value, limits.values)) > limits.values:
        raise TooLarge(f"The {field} holds over {limits.values} values. Send fewer, or send text.")
    checked = plain(value, field, limits.nesting)
    if size(checked) > limits.body_bytes:
        raise TooLarge(f"The {field} is over {limits.body_bytes} bytes. Send less.")
    return checked


def identifier(value: str, field: str) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= LONGEST_ID:
        raise InvalidInput.at(field, f"it must be text of 1 to {LONGEST_ID} characters")
    if "\n" in value:  # no route would match it
        raise InvalidInput.at(field, "it must be one line")
    return str(plain(value, field))


def claim_key(value: str) -> str:
    if len(identifier(value, "key")) < _SHORTEST_KEY:
        raise InvalidInput.at("key", f"make up at least {_SHORTEST_KEY} random characters")
    return value


def optional_identifier(value: str | None, field: str) -> str | None:
    return None if value is None else identifier(value, field)


def note(value: str | None, field: str = "note") -> str | None:
    if value is not None and (not isinstance(value, str) or len(value) > LONGEST_NOTE):
        raise InvalidInput.at(field, f"it must be text of at most {LONGEST_NOTE} characters")
    return str(plain(value, field)) if value and not value.isspace() else None


def required_note(value: str, field: str, ask: str) -> str:
    if said := note(value, field):
        return said
    raise InvalidInput.at(field, ask)


def grant_limits(uses: int, lasts: timedelta | str, limits: Limits) -> tuple[int, timedelta]:
    if type(uses) is not int or not 1 <= uses <= limits.grant_uses:
        raise InvalidInput.at("uses", f"it must be from 1 to {limits.grant_uses}")
    if (lifetime := checked("lasts", parse_duration, lasts)) > limits.grant_lasts:
        hours = limits.grant_lasts / timedelta(hours=1)
        raise InvalidInput.at("lasts", f"it must be at most {hours:g} hours")
    return uses, lifetime


def one_of(value: Any, field: str, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise InvalidInput.at(field, f"it must be one of {', '.join(choices)}")


def page_size(value: int, most: int) -> int:
    if not 1 <= value <= most:
        raise InvalidInput.at("limit", f"it must be from 1 to {most}")
    return value


def cursor(value: str | None, form: re.Pattern[str]) -> str | None:
    if value is not None and not form.fullmatch(value):
        raise InvalidInput.at("cursor", "pass the `next` of the previous page, unchanged")
    return value


def action_id(value: str) -> str:
    if not ACTION_ID.fullmatch(value):
        raise NotFound
    return value


def wait(seconds: float, limits: Limits) -> None:
    longest = limits.wait.total_seconds()
    if not 0 <= seconds <= longest:
        raise InvalidInput.at("wait", f"it must be from 0 to {longest:g} seconds", most=longest)
