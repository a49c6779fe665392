"""Lengths of time as a config file spells them."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"
SPELLING = f"(?:{_PART})+"
_LONGEST = timedelta(days=3650)


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str) and re.fullmatch(SPELLING, value):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, value))
    else:
        raise ValueError(f'{value!r} is not a duration: write it like "30s", "10m", "2h" or "1d"')
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise ValueError("a duration must be above zero and at most ten years")
    return timedelta(seconds=seconds)


def _from_seconds(value: Any) -> timedelta:
    is_number = isinstance(value, int | float) and 0 < value <= _LONGEST.total_seconds()
    return parse_duration(timedelta(seconds=value) if is_number else value)


Seconds = Annotated[timedelta, BeforeValidator(_from_seconds)]
"""A duration that Python code may also give as a number."""
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
