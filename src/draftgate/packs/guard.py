"""Telling whether a path is one of the gateway's own.

What exists is known by its inode, which sees through hard links, bind mounts and spellings that
the file system takes for the same. What does not exist yet is known by its name, in any case.
"""

import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from draftgate import Refused
from draftgate.packing import Protected

Inode = tuple[int, int]

# Any gateway's, for one account may have several.
STATE_FOLDER, CONFIG = ".draftgate", "draftgate.toml"
# Relative to an import folder. Libraries load the plug-ins that a distribution's metadata names.
_IMPORTABLE = re.compile(
    r"([^/]*|[^/]*/__init__(\.[^/]*)?)\.(py[cdw]?|so)/|(__pycache__|[^/]*\.(dist|egg)-info)/.*"
)


class Guard:
    """Judges paths whose links are resolved. It remembers what it saw, so make one for a draft."""

    def __init__(self, protected: Iterable[Path]) -> None:
        self._protected = tuple(protected)
        self._seen: dict[str, os.stat_result | None] = {}
        self._names = tuple(map(_folded, self._protected))
        self._inodes = {self._inode(str(path)) for path in self._protected} - {None}

    def check(self, path: Path, name: str) -> None:
        """Refuse a protected path, or one inside it. `name` is what the agent calls it."""
        if (
            (folded := _folded(path)).startswith(self._names)
            or f"/{STATE_FOLDER}/" in folded
            or not self._inodes.isdisjoint(map(self._inode, _lineage(path)))
            or self._is_linked_inside(str(path))
        ):
            raise Refused(f"{name} belongs to the gateway itself, and is closed to agents.")

    def check_whole(self, path: Path, name: str) -> None:
        """Also refuse a path with a protected one below it, as moving or replacing it must."""
        self.check(path, name)
        if self.below(path):
            raise Refused(f"{name} holds files of the gateway itself, which are closed to agents.")

    def below(self, folder: Path) -> list[Path]:
        """The protected paths under a folder, relative to it."""
        inode, name = self._inode(str(folder)), _folded(folder)
        return [
            relative
            for parent_inode, parent_name, relative in self._ancestors
            if parent_name == name or (inode is not None and parent_inode == inode)
        ]

    @cached_property
    def _ancestors(self) -> list[tuple[Inode | None, str, Path]]:
        return [
            (self._inode(str(parent)), _folded(parent), path.relative_to(parent))
            for path in self._protected
            for parent in path.parents
        ]

    @cached_property
    def _inodes_inside(self) -> set[Inode | None]:
        return {
            self._inode(f"{folder}/{name}")
            for path in self._protected
            for folder, _, names in os.walk(path)
            for name in names
        }

    def _is_linked_inside(self, path: str) -> bool:
        found = self._stat(path)
        is_linked = found is not None and stat.S_ISREG(found.st_mode) and found.st_nlink > 1
        return is_linked and self._inode(path) in self._inodes_inside

    def _inode(self, path: str) -> Inode | None:
        found = self._stat(path)
        return None if found is None else (found.st_dev, found.st_ino)

    def _stat(self, path: str) -> os.stat_result | None:
        if path not in self._seen:
            self._seen[path] = look(path)
        return self._seen[path]


class ReadGuard(Guard):
    def __init__(self, protected: Protected) -> None:
        super().__init__((*protected.secret, *protected.source))


class WriteGuard(Guard):
    """Also refuses whatever could change the code that the gateway runs."""

    def __init__(self, protected: Protected) -> None:
        super().__init__((*protected.secret, *protected.source, *protected.installed))
        # One module in each import folder stands for all that could be there.
        self._modules = Guard(folder / "module.py" for folder in protected.import_folders)

    def check(self, path: Path, name: str) -> None:
        super().check(path, name)
        if f"/{CONFIG}/" in _folded(path):
            raise Refused(f"{name} is the config of a gateway, and agents may not change it.")
        for depth, folder in enumerate(path.parents[:2], 1):
            is_code = _IMPORTABLE.fullmatch(_folded(Path(*path.parts[-depth:])))
            if is_code and Path("module.py") in self._modules.below(folder):
                raise Refused(f"The gateway itself could import {name}, so it is closed to agents.")

    def below(self, folder: Path) -> list[Path]:
        return super().below(folder) + self._modules.below(folder)


def look(path: Path | str) -> os.stat_result | None:
    """What is there, without following a last link. None if the gateway can see nothing."""
    try:
        return os.lstat(path)
    except OSError:
        return None


def _lineage(path: Path) -> Iterator[str]:
    # As strings: every read comes through here, and `Path.parents` costs more than the lookups.
    name = str(path)
    while name:
        yield name
        name = name.rpartition("/")[0]


def _folded(path: Path) -> str:
    return unicodedata.normalize("NFC", str(path)).casefold().rstrip("/") + "/"
