"""A SQLite file has one server. Embedded gateways and the command line may still share it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import lock_descriptor

from draftgate import private
from draftgate.config import Config
from draftgate.errors import ConfigError
from draftgate.store.database import sqlite_file


@contextmanager
def sole_server(config: Config, advice: str) -> Iterator[None]:
    """Keep other servers off a SQLite file, by a lock that ends with the process."""
    if (file := sqlite_file(config)) is None:
        yield
        return
    private.make_folder(config.state_folder)
    try:
        descriptor = os.open(f"{file}.server", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise ConfigError(f"The database {file} cannot be made: {error.strerror}.") from None
    try:
        if not lock_descriptor(descriptor, blocking=False):
            raise ConfigError(
                f"The SQLite database {file} is held by {_holder(descriptor)}. {advice}"
            )
        with suppress(OSError):  # on a full disk, only the message is the poorer
            os.write(descriptor, f"{os.getpid():<20}".encode())
        yield
    finally:
        os.close(descriptor)


def _holder(descriptor: int) -> str:
    with suppress(OSError, ValueError):
        return f"another draftgate, process {int(os.read(descriptor, 20))}"
    return "another draftgate"
