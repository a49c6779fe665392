"""Writing and editing a file: bound to its resolved path and its bytes, and read back."""

import asyncio
import base64
import os
from pathlib import Path
from typing import Any

from draftgate import Call, Change, Draft, Mismatch, Refused, Upstream
from draftgate.packs.common import LARGEST_FILE, MIB, ask, measured, sha256, shown
from draftgate.packs.filesystem.edits import edited
from draftgate.packs.filesystem.paths import Place, to_write
from draftgate.packs.filesystem.reads import draft_read


async def draft_write(input: dict[str, Any], upstream: Upstream) -> Draft:
    place = await to_write(input["path"], upstream)
    if place.found is None:
        await require_parent(place)
        before, verb = None, "Create"
    else:
        before, verb = await _current(place, upstream), "Overwrite"
    return _draft(input, f"{verb} {place.path}", place.path, before, input["content"].encode())


async def draft_edit(input: dict[str, Any], upstream: Upstream) -> Draft:
    if input.get("dryRun"):
        return await draft_read(input, upstream)
    place = await to_write(input["path"], upstream)
    before = await _current(place, upstream)
    after = await edited(place.path, before, input["edits"], upstream)
    also = ", and turn its CRLF line endings into LF" if b"\r\n" in before else ""
    return _draft(input, f"Edit {place.path}{also}", place.path, before, after)


async def verify_content(call: Call, upstream: Upstream) -> dict[str, Any] | None:
    is_new = call.state["before"] is None
    if is_new and not await asyncio.to_thread(os.path.lexists, call.params["path"]):
        return None
    content = await _served(call.params["path"], upstream)
    evidence = {"path": call.params["path"], **measured(content)}
    if evidence["sha256"] == call.state["after"]:
        return evidence
    if evidence["sha256"] == call.state["before"]:
        return None
    raise Mismatch(evidence)


async def require_parent(place: Place) -> None:
    if not await asyncio.to_thread(place.path.parent.is_dir):
        raise Refused(f"The folder {place.path.parent} does not exist. Create it first.")


def _draft(
    input: dict[str, Any], summary: str, path: Path, before: bytes | None, after: bytes
) -> Draft:
    _require_small(path, len(after))
    return Draft(
        params=input | {"path": str(path)},
        summary=summary,
        scope=[f"file:{path}"],
        state={"before": None if before is None else sha256(before), "after": sha256(after)},
        facts={"paths": [str(path)]},
        changes=[Change(str(path), None if before is None else shown(before), shown(after))],
    )


async def _current(place: Place, upstream: Upstream) -> bytes:
    if place.found is None:
        raise Refused(f"{place.path} does not exist.")
    if not place.is_file:
        raise Refused(f"{place.path} is not a regular file.")
    _require_small(place.path, place.found.st_size)
    return await _served(str(place.path), upstream)


async def _served(path: str, upstream: Upstream) -> bytes:
    # Of the server's reads, only this one gives the bytes as they are.
    [block] = (await ask(upstream, "read_media_file", path=path)).content
    return base64.b64decode(block["resource"]["blob"] if "resource" in block else block["data"])


def _require_small(path: Path, size: int) -> None:
    if size > LARGEST_FILE:
        raise Refused(
            f"{path} is or would be over {LARGEST_FILE // MIB} MiB, too large to show to a person."
        )
