"""The whole log as a download, read a part at a time and off the event loop."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Generator
from itertools import islice

from draftgate.audit import spreadsheets
from draftgate.audit.exporting import Export, in_turn
from draftgate.config import Config
from draftgate.errors import NotFound

FORMATS = ("jsonl", "csv")
_ROWS_AT_ONCE = 64  # handing each over alone takes longer than making it


async def stream(config: Config, tenant: str, format: str) -> AsyncIterator[bytes]:
    """Damage in the first part is raised here. Later damage breaks the stream off."""
    parts = _read(config, tenant, format)

    async def go_on(part: bytes) -> AsyncIterator[bytes]:
        try:
            while part:
                yield part
                part = await asyncio.wrap_future(in_turn(next, parts, b""))
        finally:
            in_turn(parts.close)

    if not (first := await asyncio.wrap_future(in_turn(next, parts, b""))):
        raise NotFound("No action has been proposed yet.")
    return go_on(first)


def _read(config: Config, tenant: str, format: str) -> Generator[bytes, None, None]:
    with Export.of_all(config, tenant) as found:
        if format == "jsonl":
            yield from found.lines()
            return
        rows = spreadsheets.rows(found.actions)
        yield from (codecs.BOM_UTF8 + headings for headings in islice(rows, 1))
        while some := [*islice(rows, _ROWS_AT_ONCE)]:
            yield b"".join(some)
