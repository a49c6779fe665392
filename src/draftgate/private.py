"""Folders and files that only their owner reads."""

import os
import shutil
import tempfile
from pathlib import Path

from draftgate.errors import ConfigError


def make_folder(folder: Path) -> None:
    """A folder for the owner alone, which git ignores."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        if not (ignore := folder / ".gitignore").exists():
            ignore.write_text("*\n")
    except OSError as error:
        raise ConfigError(f"The folder {folder} cannot be made: {error.strerror}.") from None


def replace(file: Path, text: str, *, keep_mode: bool = False) -> None:
    """Nobody ever reads half of it, and a link to it stays a link."""
    file = file.resolve()
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            stream.write(text.encode())
            stream.flush()
            os.fsync(stream.fileno())
        if keep_mode and file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    sync_folder(file.parent)


def sync_folder(folder: Path) -> None:
    """Have the names in it survive a power cut. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
