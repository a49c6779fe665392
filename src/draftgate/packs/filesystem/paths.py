"""Finding what a path means to the server, and making sure that the gateway sees the same."""

import asyncio
import os
import re
import secrets
import stat
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from draftgate import Refused, Upstream
from draftgate.packs.common import ask, disagreement, local_folder, utf8
from draftgate.packs.guard import ReadGuard, WriteGuard, look


@dataclass(frozen=True, slots=True)
class Place:
    """A path that is not the gateway's own."""

    absolute: Path
    """As it was asked for, without `~`, `.` and `..`."""
    path: Path
    """With its links resolved."""
    found: os.stat_result | None

    @property
    def is_folder(self) -> bool:
        return self.found is not None and stat.S_ISDIR(self.found.st_mode)

    @property
    def is_file(self) -> bool:
        return self.found is not None and stat.S_ISREG(self.found.st_mode)


async def to_read(names: list[str], upstream: Upstream) -> list[Place]:
    """Costs no call for absolute paths that exist. The server judges its own bounds as it reads."""
    places = await _locate(names, upstream, ReadGuard)
    for place in places:
        # What only the server can see might be the gateway's files under another name.
        if place.found is None:
            reply = await upstream.read("get_file_info", path=str(place.absolute))
            if not reply.is_error:
                raise disagreement(upstream, place.absolute)
    return places


async def to_write(name: str, upstream: Upstream, *, whole: bool = True) -> Place:
    """A path that the server accepts. With `whole`, nothing protected may lie below it either."""
    [place] = await _locate([name], upstream, WriteGuard, whole=whole)
    reply = await upstream.read("get_file_info", path=name)
    if not reply.is_error:
        agreed = await _agrees(reply.text, place.path, place.found)
    elif reply.text.startswith("ENOENT:"):
        agreed = place.found is None and await _agrees_above(place.path, upstream)
    else:
        raise Refused(f"The server {upstream.name} answered: {reply.text}")
    if not agreed:
        raise disagreement(upstream, place.absolute)
    return place


async def _locate(
    names: list[str], upstream: Upstream, kind: type[ReadGuard | WriteGuard], *, whole: bool = False
) -> list[Place]:
    local_folder(upstream)
    paths = await _absolute(names, upstream)

    def guarded() -> list[Place]:
        guard = kind(upstream.protected)
        places = [Place(path, real := _resolved(path), look(real)) for path in paths]
        for name, place in zip(names, places, strict=True):
            (guard.check_whole if whole else guard.check)(place.path, name)
            if place.absolute != place.path:  # a link may be what has the telling name
                guard.check(place.absolute, name)
        return places

    return await asyncio.to_thread(guarded)


async def _absolute(names: list[str], upstream: Upstream) -> list[Path]:
    if any(map(_is_at_home, names)):
        home = await _home(upstream)
        names = [home + name[1:] if _is_at_home(name) else name for name in names]
    if all(name.startswith("/") for name in names):
        return list(map(_normal, names))
    listing = await ask(upstream, "list_allowed_directories")
    allowed = [Path(line) for line in listing.text.split("\n")[1:] if line]
    if not allowed:
        raise Refused(f"The server {upstream.name} was started with no allowed folder.")
    return [_within(allowed, name) for name in names]


def _is_at_home(name: str) -> bool:
    return name.partition("/")[0] == "~"


async def _home(upstream: Upstream) -> str:
    """It may not be the gateway's. The server spells it out in its error for a missing file."""
    nothing = secrets.token_hex(8)
    reply = await upstream.read("get_file_info", path=f"~/{nothing}")
    found = re.search(f"(?:stat '|allowed directories: )(/.*?){nothing}", reply.text)
    # A secret's value is hidden in errors, and what is left of the path then leads nowhere.
    if found is not None and await asyncio.to_thread(os.path.isdir, found[1]):
        return found[1]
    raise Refused(f"The server {upstream.name} does not say where ~ is. Give an absolute path.")


def _within(allowed: list[Path], name: str) -> Path:
    """A relative path starts at the first allowed folder from which it reaches any of them."""
    candidates = [_normal(str(folder / name)) for folder in allowed]
    inside = (path for path in candidates if any(map(path.is_relative_to, allowed)))
    return next(inside, candidates[0])


def _normal(name: str) -> Path:
    # The server drops `..` before it follows any link.
    return Path(os.path.normpath("/" + name.lstrip("/")))


def _resolved(path: Path) -> Path:
    try:
        real = Path(os.path.realpath(path, strict=True))
    except OSError:
        real = Path("/")
        for index, name in enumerate(path.parts[1:], 1):
            entry = real / _spelled(name, real)
            if look(entry) is None:
                real = real.joinpath(*path.parts[index:])
                break
            real = Path(os.path.realpath(entry))
    utf8(str(real))
    return real


def _spelled(name: str, folder: Path) -> str:
    """For a name that is missing, the server takes one that differs only in Unicode form."""
    if look(folder / name):
        return name
    try:
        names = [entry.name for entry in folder.iterdir()]
    except OSError:
        return name
    wanted = unicodedata.normalize("NFC", name)
    return next((other for other in names if unicodedata.normalize("NFC", other) == wanted), name)


async def _agrees(info: str, path: Path, before: os.stat_result | None) -> bool:
    """Whether the server described this file, at some moment between two looks of our own."""
    after = await asyncio.to_thread(look, path)
    if before is None or after is None:
        return False
    fields = dict(line.split(": ", 1) for line in info.split("\n"))
    modified = datetime.strptime(fields["modified"].partition(" (")[0], "%a %b %d %Y %X GMT%z")
    is_folder = stat.S_ISDIR(after.st_mode)
    return (
        fields["isDirectory"] == str(is_folder).lower()
        and int(fields["permissions"], 8) == after.st_mode & 0o777
        and (is_folder or int(fields["size"]) == after.st_size)
        and before.st_mtime - 1 <= modified.timestamp() <= after.st_mtime + 1
    )


async def _agrees_above(missing: Path, upstream: Upstream) -> bool:
    """Whether both see the same nearest folder above a path that is not there."""

    def nearest() -> tuple[Path, os.stat_result]:
        return next((folder, found) for folder in missing.parents if (found := look(folder)))

    folder, found = await asyncio.to_thread(nearest)
    reply = await upstream.read("get_file_info", path=str(folder))
    return not reply.is_error and await _agrees(reply.text, folder, found)
