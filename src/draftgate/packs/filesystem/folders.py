"""Moving files and folders, and making folders."""

import asyncio
import hashlib
import os
from pathlib import Path
from typing import Any

from draftgate import Call, Change, Draft, Mismatch, Refused, Upstream
from draftgate.packs.common import count
from draftgate.packs.filesystem.contents import require_parent
from draftgate.packs.filesystem.paths import Place, to_write
from draftgate.packs.guard import CONFIG, STATE_FOLDER, WriteGuard

_MOST_ENTRIES = 100_000


async def draft_move(input: dict[str, Any], upstream: Upstream) -> Draft:
    source = await to_write(input["source"], upstream)
    destination = await to_write(input["destination"], upstream)
    old, new = str(source.path), str(destination.path)
    if not (source.is_file or source.is_folder):
        raise Refused(f"There is no file or folder at {old}.")
    if destination.found is not None:
        raise Refused(f"{new} already exists, and the server moves nothing onto it.")
    if destination.path.is_relative_to(source.path):
        raise Refused(f"{old} cannot be moved into itself.")
    await require_parent(destination)
    moved = await asyncio.to_thread(_fingerprint, source)
    if source.is_folder:
        await asyncio.to_thread(_check_arrivals, source.path, destination.path, upstream)
    what = f"the folder {old}, with {count(moved['items'], 'item')}," if source.is_folder else old
    return Draft(
        params=input | {"source": old, "destination": new},
        summary=f"Move {what} to {new}",
        scope=[f"file:{old}", f"file:{new}"],
        state=moved,
        facts={"paths": [old, new]},
        changes=[Change("path", old, new)],
    )


async def verify_move(call: Call, upstream: Upstream) -> dict[str, Any] | None:
    destination = await to_write(call.params["destination"], upstream)
    if destination.found is None:
        return None
    source = await to_write(call.params["source"], upstream)
    arrived = await asyncio.to_thread(_fingerprint, destination)
    evidence = {"path": str(destination.path), "source_remains": bool(source.found), **arrived}
    if source.found or arrived != call.state:
        raise Mismatch(evidence)
    return evidence


async def draft_folder(input: dict[str, Any], upstream: Upstream) -> Draft:
    place = await to_write(input["path"], upstream, whole=False)
    if place.found and not place.is_folder:
        raise Refused(f"{place.path} exists, and is not a folder.")
    lineage = [*reversed(place.path.parents), place.path]
    missing = await asyncio.to_thread(lambda: [path for path in lineage if not path.exists()])
    return Draft(
        params=input | {"path": str(place.path)},
        summary=f"Create the folder {place.path}" + ("" if missing else ", which already exists"),
        scope=[f"file:{place.path}"],
        # Folders above it may appear during the wait. The outcome is the same, so it is not bound.
        facts={"paths": [str(place.path)]},
        changes=[Change(str(path), None, {"kind": "folder"}) for path in missing],
    )


async def verify_folder(call: Call, upstream: Upstream) -> dict[str, Any] | None:
    place = await to_write(call.params["path"], upstream, whole=False)
    return {"path": str(place.path)} if place.is_folder else None


def _check_arrivals(source: Path, destination: Path, upstream: Upstream) -> None:
    """A folder with an `__init__.py` becomes a package where it arrives."""
    guard = WriteGuard(upstream.protected)
    for entry in source.iterdir():
        if entry.name.casefold().startswith("__init__."):
            guard.check(destination / entry.name, f"the package {destination}")


def _fingerprint(place: Place) -> dict[str, Any]:
    """What a move leaves as it is: a file's bytes, or the names, sizes and times in a folder."""
    try:
        if place.is_folder:
            return _listing(place.path)
        with place.path.open("rb") as file:
            return {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    except OSError as error:
        raise Refused(f"{place.path} cannot be read in full: {error.strerror}.") from None


def _listing(root: Path) -> dict[str, Any]:
    digest, items, waiting = hashlib.sha256(), 0, [""]
    while waiting:
        folder = waiting.pop()
        for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
            if entry.name.casefold() in (STATE_FOLDER, CONFIG):
                raise Refused(f"{root} holds the files of a gateway, which agents may not move.")
            name, found = folder + entry.name, entry.stat(follow_symlinks=False)
            digest.update(ascii((name, found.st_mode, found.st_size, found.st_mtime_ns)).encode())
            if entry.is_dir(follow_symlinks=False):
                waiting.append(f"{name}/")
            if (items := items + 1) > _MOST_ENTRIES:
                raise Refused(f"{root} holds over {_MOST_ENTRIES:,} items. Move it in parts.")
    return {"items": items, "listing": digest.hexdigest()}
