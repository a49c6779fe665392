"""`${NAME}` in a setting, which keeps a credential out of the file."""

import re
import tomllib
from collections import ChainMap
from pathlib import Path

from draftgate.canonical import text_of
from draftgate.config.file import Config
from draftgate.errors import ConfigError

VARIABLE = r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}"
_VARIABLE = re.compile(rf"\$\$\{{|{VARIABLE}")


class Variables:
    """Those of the environment, and then of the secrets file."""

    def __init__(self, config: Config) -> None:
        self._file = config.secrets_file
        self._values = ChainMap(dict(config.environ), _stored(self._file))
        self.used: dict[str, str] = {}

    def fill(self, text: str) -> str:
        return _VARIABLE.sub(self._value_of, text)

    def _value_of(self, variable: re.Match[str]) -> str:
        name: str | None = variable["name"]
        if name is None:
            return "${"
        if value := self._values.get(name):
            self.used[name] = value
            return value
        if variable["default"] is None:
            raise ConfigError(f"{name} is not set. Set it in the environment, or in {self._file}.")
        return variable["default"]


def _stored(file: Path) -> dict[str, str]:
    try:
        stored = tomllib.loads(text_of(file.read_bytes(), file))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"{file} cannot be read: {error}") from None
    if name := next((name for name, one in stored.items() if not isinstance(one, str)), None):
        raise ConfigError(f'{file}: write {name} = "value", with quotes.')
    return stored
