"""Draft steps that keep the gateway's own files out of reads."""

import asyncio
import re
from typing import Any

from draftgate import Draft, Upstream
from draftgate.packs.filesystem.paths import Place, to_read
from draftgate.packs.guard import STATE_FOLDER, ReadGuard

_ANY_STATE_FOLDER = "**/" + re.sub(r"\w", lambda one: f"[{one[0]}{one[0].upper()}]", STATE_FOLDER)


async def draft_read(input: dict[str, Any], upstream: Upstream) -> Draft:
    [place] = await to_read([input["path"]], upstream)
    return _reading(input | {"path": str(place.absolute)}, [place])


async def draft_read_many(input: dict[str, Any], upstream: Upstream) -> Draft:
    places = await to_read(input["paths"], upstream)
    return _reading(input | {"paths": [str(place.absolute) for place in places]}, places)


async def draft_walk(input: dict[str, Any], upstream: Upstream) -> Draft:
    """A walk from above a protected folder leaves out what is in it."""
    [place] = await to_read([input["path"]], upstream)

    def hidden() -> list[str]:
        below = ReadGuard(upstream.protected).below(place.path)
        # A wildcard stands in for whatever a pattern could take as syntax.
        return sorted(
            re.sub(r"[^A-Za-z0-9_./ -]+", "*", str(path)) + "/*"
            for path in below
            if (place.path / path).is_dir()
        )

    patterns = [
        *input.get("excludePatterns", ()),
        _ANY_STATE_FOLDER,
        *await asyncio.to_thread(hidden),
    ]
    return _reading(input | {"path": str(place.absolute), "excludePatterns": patterns}, [place])


def _reading(params: dict[str, Any], places: list[Place]) -> Draft:
    # Where a link leads is for rules only: the server has not yet said that the agent may know.
    paths = [str(place.path) for place in places]
    what = places[0].absolute if len(places) == 1 else f"{len(places)} files"
    return Draft(params, f"Read {what}", state={"paths": paths}, facts={"paths": paths})
