"""Credentials for an upstream: filled in from the environment, and hidden in what it answers."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise, product
from urllib.parse import unquote

from draftgate.config import Config, UpstreamSettings
from draftgate.config.variables import Variables
from draftgate.tools.secrets import SOUNDS_SECRET, Hider

_NOT_SECRET = {"LANG", "LOGNAME", "PATH", "TERM", "USER", "USERNAME"}
# By its last word, or the short values of MAX_TOKENS and PROJECT_KEY would garble answers.
_NAMES_A_CREDENTIAL = re.compile(
    r"(authorization|cookie|(api|access|auth|secret)[-_]?key|passw(or)?d|secret|token"
    r"|(\b|_)(pass|pat|pin|pwd))_*$",
    re.IGNORECASE,
)
_SWITCHES = ("true", "false", "none", "null", "auto")
_ASSIGNMENTS = (
    re.compile(r"(?<![\w.-])([\w.-]+)=((?:(?i:basic|bearer|token) +)?[^&;\s]+)"),
    re.compile(r'"([\w.-]+)"\s*:\s*"([^"]+)"'),
    re.compile(r"^([\w-]+):(?=.* ) *(.+)"),  # with no space, it may be an image and its tag
)


class Secrets(Hider):
    def __init__(self, config: Config, settings: UpstreamSettings) -> None:
        super().__init__()
        variables = Variables(config)
        fill = variables.fill
        self.filled = filled = settings.model_copy(
            update={
                "command": settings.command and [fill(word) for word in settings.command],
                "url": settings.url and fill(settings.url),
                "env": {key: fill(text) for key, text in settings.env.items()},
                "headers": {key: fill(text) for key, text in settings.headers.items()},
            }
        )
        """The settings, with every `${NAME}` replaced."""
        command = filled.command or []
        texts = [*command, *filled.env.values(), filled.url or ""]
        for text in texts:
            self.keep_passwords_in(text)
        for name, value in variables.used.items():
            self._keep_named(name, value, is_secret=name not in _NOT_SECRET)
        # What follows is hidden even if it was written into the config.
        for name, value in (*filled.env.items(), *filled.headers.items()):
            self._keep_named(name, value, is_secret=bool(SOUNDS_SECRET.search(name)))
        for name, value in (*_options(command), *_assignments(texts)):
            self._keep_named(name, value, is_secret=False)

    def _keep_named(self, name: str, value: str, is_secret: bool) -> None:
        is_a_file = os.path.isabs(value) and os.path.exists(value)  # noqa: PTH110, PTH117
        if is_a_file or value.lower() in _SWITCHES:
            return
        if _NAMES_A_CREDENTIAL.search(name):
            self.keep_header(value)
        elif is_secret:
            self.keep_header(value, is_sure=False)


def _options(command: list[str]) -> Iterator[tuple[str, str]]:
    """As in `--token VALUE`."""
    for option, value in pairwise(command):
        if re.fullmatch(r"--?(?!-?no-)[\w-]+", option) and not value.startswith("-"):
            yield option, value


def _assignments(texts: list[str]) -> Iterator[tuple[str, str]]:
    """As in `--token=VALUE`, a URL's query, a connection string, JSON or a header."""
    for text, assignment in product(texts, _ASSIGNMENTS):
        for name, value in assignment.findall(text):
            yield from ((name, value), (name, unquote(value)))
