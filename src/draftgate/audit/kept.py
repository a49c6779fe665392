"""Checkpoints that are kept elsewhere: how one is sent, and reading them back."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, pairwise
from typing import NamedTuple

from draftgate.audit.checkpoints import Checkpoint, read_checkpoint
from draftgate.audit.formats import as_json
from draftgate.errors import Unproven

_IN_JSON = re.compile(r'"(?:checkpoint|proof)"\s*:\s*("(?:[^"\\]|\\.)*")')
_ROOT = re.compile(r"[A-Za-z0-9+/]{43}=\n")
_BODY_LINES = 3
_MESSAGE = b'{"t'
_REMNANT = re.compile(r'^\{"t|^—|"(?:checkpoint|proof)"\s*:\s*"')  # of one that was cut or wrapped
_SIGNED = re.compile(r"^— \S+ [A-Za-z0-9+/]{91}=$", re.MULTILINE)  # whole, whether or not truly


class Kept(NamedTuple):
    checkpoint: Checkpoint
    note: str


def message(note: str, at: datetime) -> bytes:
    """A webhook's body, and a line of the file."""
    checkpoint = read_checkpoint(note)
    data = {"tenant": checkpoint.tenant, "size": checkpoint.size, "checkpoint": note}
    timestamp = at.isoformat().replace("+00:00", "Z")
    event = {"type": "audit.checkpoint", "timestamp": timestamp, "data": data}
    return as_json(event)


def read_kept(lines: Iterable[bytes]) -> Iterator[Kept | None]:
    """Notes, messages, exports or receipts, in any mixture. `None` is for one that is damaged."""
    for note in _notes(f"{line.decode(errors='replace')}\n" for line in lines):
        try:
            yield Kept(read_checkpoint(note), note) if _SIGNED.search(note) else None
        except Unproven:
            yield None


def without_torn(lines: Iterable[bytes], left_out: Callable[[], None]) -> Iterator[bytes]:
    """A crash leaves the start of a message, and then the next or nothing. Wrapping leaves more."""
    for line, following in pairwise(chain(lines, [_MESSAGE])):
        may_be_torn = line.startswith(_MESSAGE) and following.startswith(_MESSAGE)
        if may_be_torn and not (line.endswith(b"}") or _IN_JSON.search(line.decode())):
            left_out()
        else:
            yield line


def of_tenant(kept: Collection[Kept], tenant: str) -> list[Kept]:
    return [one for one in kept if one.checkpoint.tenant == tenant]


def _notes(lines: Iterable[str]) -> Iterator[str]:
    """A note is known by its root. Its signatures follow, so it ends at the next thing."""
    before: list[str] = []
    note = ""
    for line in lines:
        if note and line.startswith("—"):
            note += line
            continue
        if note:
            yield note
        note = ""
        if line.startswith('{"event":'):
            continue
        if _ROOT.fullmatch(line):
            note, before = "".join([*before[1 - _BODY_LINES :], line, "\n"]), []
        elif quoted := _IN_JSON.findall(line):
            yield from map(_unquoted, quoted)
        elif _REMNANT.search(line):
            yield ""
        else:
            before = [*before[-1:], line]
    if note:
        yield note


def _unquoted(quoted: str) -> str:
    with suppress(ValueError):
        text = str(json.loads(quoted))
        return text.partition("\n\n")[2] if text.startswith("c2sp.org/tlog-proof") else text
    return ""
