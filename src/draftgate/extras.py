"""Optional dependencies: the one place that says how to install one that is missing."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from draftgate.errors import ConfigError


class MissingExtra(ConfigError, ImportError):
    """An extra is not installed, or another version of its library is."""

    __str__ = Exception.__str__  # ImportError's would leave out the place that `blamed` adds


def missing(extra: str, cause: object) -> MissingExtra:
    # This interpreter's pip adds to the draftgate that it has, wherever that came from. Whichever
    # pip is on the PATH might fetch a stranger's package of that name.
    command = shlex.join([sys.executable, "-m", "pip", "install", f"draftgate[{extra}]"])
    return MissingExtra(f"This needs the {extra} extra ({cause}). Run: {command}")


@contextmanager
def needed(extra: str) -> Iterator[None]:
    """Around the imports of an extra's libraries."""
    try:
        yield
    except MissingExtra:
        raise
    except ImportError as error:
        raise missing(extra, error) from None
