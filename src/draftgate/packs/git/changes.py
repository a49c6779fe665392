"""The difference between two sets of files, as a person is shown it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from draftgate import Change, Refused
from draftgate.packs.common import LARGEST_FILE, MIB, as_text, measured, shown, utf8
from draftgate.packs.git.repository import (
    CONFLICT,
    LINK,
    SUBMODULE,
    Entry,
    Files,
    Repository,
    differing,
)

MOST_FILES = 10_000
MOST_BYTES = 16 * MIB

_NONE: Mapping[str, Any] = {}
_PLAIN = "100644"
_MODES = {
    _PLAIN: "file",
    "100755": "executable",
    LINK: "symbolic link",
    SUBMODULE: "submodule",
    CONFLICT: "conflict",
}

Unstored = Mapping[str, tuple[int, bytes | None]]
"""The size, and the bytes if they are known, of blobs that git does not hold yet."""


def file_changes(
    repository: Repository,
    before: Files,
    after: Files,
    *,
    renames: Mapping[str, str] = _NONE,
    unstored: Unstored = _NONE,
) -> list[Change]:
    """One change for each file. `renames` gives the old path of a new one."""
    paths, moved = differing(before, after), set(renames.values())
    require_showable(files=len(paths))
    pairs = [(renames.get(path, path), path) for path in paths if path not in moved]
    sides = [(before.get(old), after.get(new)) for old, new in pairs]
    values = _values(repository, {entry for side in sides for entry in side if entry}, unstored)
    return [
        Change(_title(*names, old, new), old and values[old], new and values[new])
        for names, (old, new) in zip(pairs, sides, strict=True)
    ]


def hook_changes(folder: Path, names: tuple[str, ...]) -> dict[str, Change]:
    """The hooks that would run, by name. No tracked path can have such a title.

    Each is set against an empty text, so that it is shown whole and is not called new.
    """
    return {
        name: Change(f".git hook {name}, which will run: {file}", "", _program(file))
        for name in names
        if (file := folder / name).is_file() and os.access(file, os.X_OK)
    }


def require_showable(*, files: int = 0, size: int = 0) -> None:
    if files > MOST_FILES or size > MOST_BYTES:
        raise Refused(
            f"This changes over {MOST_FILES:,} files or {MOST_BYTES // MIB} MiB, too much to show "
            "to a person. Do it in parts, or ask them to run git themselves."
        )


def _program(file: Path) -> Any:
    content = file.read_bytes()
    return shown(content) if len(content) <= LARGEST_FILE else measured(content)


def _values(repository: Repository, entries: set[Entry], unstored: Unstored) -> dict[Entry, Any]:
    oids = {entry.oid for entry in entries if entry.mode not in (SUBMODULE, CONFLICT)}
    sizes = repository.sizes(oids - unstored.keys())
    small = {oid: size for oid, size in sizes.items() if size <= LARGEST_FILE}
    require_showable(size=sum(small.values()))
    blobs = repository.blobs(small)
    known = {oid: (size, blobs.get(oid)) for oid, size in sizes.items()} | dict(unstored)
    return {entry: _value(entry, *known.get(entry.oid, (0, None))) for entry in entries}


def _value(entry: Entry, size: int, content: bytes | None) -> Any:
    if entry.mode == SUBMODULE:
        return {"commit": entry.oid}
    if entry.mode == CONFLICT:
        return {"stages": entry.oid.split()}
    text = None if content is None else as_text(content)
    return {"bytes": size, "blob": entry.oid} if text is None else text


def _title(old_path: str, new_path: str, old: Entry | None, new: Entry | None) -> str:
    title = " → ".join(map(_quoted, dict.fromkeys([old_path, new_path])))
    modes = list(dict.fromkeys(entry.mode for entry in (old, new) if entry))
    kinds = " → ".join(_MODES.get(mode, mode) for mode in modes)
    return title if modes == [_PLAIN] else f"{title} ({kinds})"


def _quoted(path: str) -> str:
    """So that no name can pose as a rename, a mode or a hook."""
    is_odd = re.search(r'[→"]|\)$|^\.git ', utf8(path))
    return json.dumps(path, ensure_ascii=False) if is_odd else path
