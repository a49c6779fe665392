"""Where a claim's key waits between the hook before a tool and the hook after it."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from draftgate import private

_KEPT_FOR = 7 * 24 * 3600  # seconds. By then a person has settled what was left `unknown`.


class Held(NamedTuple):
    call_id: str
    action_id: str
    key: str
    input: str
    """Its `name_of`."""
    prompt: str | None
    """The id of the prompt that led to it. None for a subagent's, which may outlive that."""
    since: float
    report: Any = None
    """How the tool ended, for as long as the gateway has not been told."""

    def is_about_to_run(self, input: Any, *, within: float) -> bool:
        return (
            not self.report and self.input == name_of(input) and time.time() - self.since < within
        )


class Holds(Protocol):
    def get(self, session: str, call_id: str) -> Held | None: ...
    def put(self, session: str, held: Held) -> None: ...
    def drop(self, session: str, call_id: str) -> None: ...
    def of(self, session: str) -> list[Held]: ...


class InMemory:
    def __init__(self) -> None:
        self._all: dict[tuple[str, str], Held] = {}

    def get(self, session: str, call_id: str) -> Held | None:
        return self._all.get((session, call_id))

    def put(self, session: str, held: Held) -> None:
        self._all = {ids: one for ids, one in self._all.items() if not _is_old(one.since)}
        self._all[session, held.call_id] = held

    def drop(self, session: str, call_id: str) -> None:
        self._all.pop((session, call_id), None)

    def of(self, session: str) -> list[Held]:
        return [held for (own, _), held in self._all.items() if own == session]


class OnDisk:
    """For hooks that are processes. `owner` keeps apart those who must not see each other's."""

    def __init__(self, root: Path, owner: str) -> None:
        self._root, self._owner = root, owner

    def get(self, session: str, call_id: str) -> Held | None:
        return next(_read(self._file(session, call_id)), None)

    def put(self, session: str, held: Held) -> None:
        self._make(session)
        private.replace(self._file(session, held.call_id), json.dumps(held))

    def drop(self, session: str, call_id: str) -> None:
        self._file(session, call_id).unlink(missing_ok=True)

    def of(self, session: str) -> list[Held]:
        return [held for file in self._folder(session).glob("*.json") for held in _read(file)]

    def lock_file(self, session: str, call_id: str) -> Path:
        self._make(session)
        return self._file(session, call_id).with_suffix(".lock")

    def clear(self, session: str) -> None:
        """Also what was left by sessions that were killed."""
        shutil.rmtree(self._folder(session), ignore_errors=True)
        for folder in self._root.glob("*/"):
            with suppress(OSError):
                if _is_old(folder.stat().st_mtime):
                    shutil.rmtree(folder)

    def _make(self, session: str) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder(session).mkdir(mode=0o700, exist_ok=True)

    def _folder(self, session: str) -> Path:
        return self._root / name_of(self._owner, session)

    def _file(self, session: str, call_id: str) -> Path:
        return self._folder(session) / f"{name_of(call_id)}.json"


def _read(file: Path) -> Iterator[Held]:
    with suppress(FileNotFoundError):
        yield Held(*json.loads(file.read_bytes()))


def name_of(*parts: Any) -> str:
    """Fit for a path, which an id from the model's provider need not be."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _is_old(since: float) -> bool:
    return time.time() - since > _KEPT_FOR
