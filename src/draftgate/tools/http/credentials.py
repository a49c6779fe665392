"""What `${NAME}` stands for in requests, and hiding that in what any API answers."""

import re
from functools import cached_property

from draftgate.config import Config
from draftgate.config.variables import Variables
from draftgate.tools.http.templates import Variable
from draftgate.tools.secrets import SOUNDS_SECRET, Hider

# Narrower than what sounds secret, for "project_key" is part of what a request means.
IS_CREDENTIAL = re.compile(
    r"authorization|cookie|(?:api|access|auth|subscription)[-_]?key|passw|secret|token",
    re.IGNORECASE,
)
_ABBREVIATED = re.compile(r"(?:^|_)(?:pass|pat|pin|pwd)(?:_|$)", re.IGNORECASE)


def is_secret(variable: Variable) -> bool:
    """Going by its name. Any other may say where a write goes, or what it does."""
    return bool(SOUNDS_SECRET.search(variable.name) or _ABBREVIATED.search(variable.name))


class Credentials(Hider):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config

    def fill(self, variable: Variable) -> str:
        self.keep(value := self._variables.fill(variable.written), is_secret(variable))
        return value

    def address(self, variable: Variable) -> str:
        """Part of a URL. Its host is no secret, but its path may be, as a webhook's is."""
        value = self._variables.fill(variable.written)
        self.keep(re.sub(r"^https?://[^/]*", "", value).strip("/"))
        return value

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self._config)
