"""Credentials for an upstream: filled in from the environment, and hidden in what it answers."""

import os
from collections.abc import Mapping

from draftgate.config import Config, UpstreamSettings
from draftgate.config.variables import Variables
from draftgate.tools.secrets import SOUNDS_SECRET, Hider, passwords_in, without_scheme

_NOT_SECRET = {"LANG", "LOGNAME", "PATH", "TERM", "USER", "USERNAME"}


class Secrets(Hider):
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
            self._values |= passwords_in(text)
        super().__init__(
            value
            for value in self._values
            if not (os.path.isabs(value) and os.path.exists(value))  # noqa: PTH110, PTH117
        )

    def _fill_table(self, table: Mapping[str, str]) -> dict[str, str]:
        filled = {key: self._fill(text) for key, text in table.items()}
        for key, text in filled.items():
            if SOUNDS_SECRET.search(key):  # even if it was written into the config
                self._values.add(without_scheme(text))
        return filled
