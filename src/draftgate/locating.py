"""Finding `draftgate.toml`, for which a command need not load all that it takes to read one."""

import os
from pathlib import Path

from platformdirs import user_config_path

from draftgate.errors import ConfigError

FILE_NAME = "draftgate.toml"


def find(path: str | Path | None = None) -> Path:
    """The config file: the one named, `DRAFTGATE_CONFIG`, the working folder's, or the user's."""
    if named := path or os.environ.get("DRAFTGATE_CONFIG"):
        return Path(named).expanduser().absolute()
    candidates = [Path.cwd() / FILE_NAME, user_config_path("draftgate") / FILE_NAME]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise ConfigError(
        f"There is no {FILE_NAME} in {candidates[0].parent} or {candidates[1].parent}. "
        "Run `draftgate init`, or name one with --config."
    )
