"""The one lock that every writer to a SQLite file takes, in any process.

SQLite before 3.51.3 can lose commits when two connections write or checkpoint at once.
"""

import os
import threading
import time
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor


class FileTurn:
    def __init__(self, file: Path, patience: float) -> None:
        self._patience = patience
        self._threads = threading.Lock()  # they share the descriptor, so its lock cannot part them
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> None:
        deadline = time.monotonic() + self._patience
        if not self._threads.acquire(timeout=self._patience):
            raise TimeoutError("other work, such as a wipe, keeps the database locked")
        while not lock_descriptor(self._descriptor, blocking=False):
            if time.monotonic() > deadline:
                self._threads.release()
                raise TimeoutError("another process keeps the database locked")
            time.sleep(0.001)

    def __exit__(self, *_: object) -> None:
        unlock_descriptor(self._descriptor)
        self._threads.release()

    def close(self) -> None:
        os.close(self._descriptor)
