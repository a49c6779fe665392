"""What `${NAME}` stands for in requests, and hiding that in what any API answers."""

import base64
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

from draftgate.config import Config
from draftgate.config.variables import Variables
from draftgate.tools.http.templates import Variable
from draftgate.tools.secrets import SOUNDS_SECRET, Hider, passwords_in, without_scheme

# Narrower than what sounds secret, for "project_key" is part of what a request means.
IS_CREDENTIAL = re.compile(
    r"authorization|cookie|(?:api|access|auth|subscription)[-_]?key|passw|secret|token",
    re.IGNORECASE,
)
_ABBREVIATED = re.compile(r"(?:^|_)(?:pass|pat|pin|pwd)(?:_|$)", re.IGNORECASE)


def is_secret(variable: Variable) -> bool:
    """Going by its name. Any other may say where a write goes, or what it does."""
    return bool(SOUNDS_SECRET.search(variable.name) or _ABBREVIATED.search(variable.name))


class Credentials:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._secrets: set[str] = set()
        self._sure: set[str] = set()
        self._hider: Hider | None = None

    def fill(self, variable: Variable) -> str:
        self.keep(value := self._variables.fill(variable.written), is_secret(variable))
        return value

    def address(self, variable: Variable) -> str:
        """Part of a URL. Its host is no secret, but its path may be, as a webhook's is."""
        value = self._variables.fill(variable.written)
        self.keep(re.sub(r"^https?://[^/]*", "", value).strip("/"))
        return value

    def keep(self, secret: str, is_sure: bool = False) -> None:
        if secret not in (self._sure if is_sure else self._secrets):
            passwords = passwords_in(secret)
            self._secrets |= {secret, *passwords}
            self._sure |= {secret, *passwords} if is_sure else passwords
            self._hider = None

    def keep_header(self, value: str) -> None:
        """With the parts that an API might name on their own."""
        self.keep(token := without_scheme(value), is_sure=True)
        for cookie in re.findall(r"=([^;=]+)", token):
            self.keep(cookie)
        if value.lower().startswith("basic "):
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                self.keep(password or user, is_sure=True)

    def hide(self, value: Any) -> Any:
        self._hider = self._hider or Hider(self._secrets, self._sure)
        return self._hider.hide(value)

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self._config)
