"""Credentials for an upstream: filled in from the environment, and hidden in what it answers."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from draftgate.canonical import encode
from draftgate.config import Config, UpstreamSettings
from draftgate.config.variables import Variables

HIDDEN = "[hidden by draftgate]"

_SOUNDS_SECRET = re.compile(r"auth|cookie|credential|key|passw|secret|token", re.IGNORECASE)
_IN_A_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_SHORTEST = 8  # hiding "true" or "main" would garble answers, and keep no secret
_NOT_SECRET = {"LANG", "LOGNAME", "PATH", "TERM", "USER", "USERNAME"}


class Secrets:
    def __init__(self, config: Config, settings: UpstreamSettings) -> None:
        variables = Variables(config)
        self._fill = variables.fill
        self._values: set[str] = set()
        self.filled = settings.model_copy(
            update={
                "command": settings.command and [self._fill(word) for word in settings.command],
                "url": settings.url and self._fill(settings.url),
                "env": self._fill_table(settings.env),
                "headers": self._fill_table(settings.headers),
            }
        )
        """The settings, with every `${NAME}` replaced."""
        self._values |= {one for name, one in variables.used.items() if name not in _NOT_SECRET}
        filled = self.filled
        for text in (*(filled.command or ()), *filled.env.values(), filled.url or ""):
            for password in _IN_A_URL.findall(text):
                self._values |= {password, unquote(password)}
        spellings = {
            spelling
            for value in self._values
            if len(value) >= _SHORTEST and not (os.path.isabs(value) and os.path.exists(value))  # noqa: PTH110, PTH117
            for spelling in (value, json.dumps(value)[1:-1], quote(value, safe=""))
        }
        # The longest first, for one secret may be part of another.
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._in_json = [encode(spelling)[1:-1] for spelling in spellings]

    def hide(self, value: Any) -> Any:
        """Plain JSON with no secret in its text."""
        if not self._in_json:
            return value
        written = encode(value)
        return self._hide(value) if any(one in written for one in self._in_json) else value

    def _hide(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._hide(key): self._hide(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._hide(member) for member in value]
        if isinstance(value, str):
            for spelling in self._spellings:
                value = value.replace(spelling, HIDDEN)
        return value

    def _fill_table(self, table: Mapping[str, str]) -> dict[str, str]:
        filled = {key: self._fill(text) for key, text in table.items()}
        for key, text in filled.items():
            if _SOUNDS_SECRET.search(key):  # even if it was written into the config
                self._values.add(re.sub(r"(?i)^(basic|bearer|token) +", "", text))
        return filled
