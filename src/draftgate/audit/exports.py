"""An export: JSON Lines, which are verified with the log's public key alone.

The first line has the checkpoint and the filter. Each event's line has its leaf, byte for byte, and
as much of its proof as earlier lines have not given. The last has the log's key vouch for them all.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from draftgate.audit.checkpoints import is_vouched
from draftgate.audit.formats import EXPORT, refuse_later
from draftgate.audit.reports import Progress, Report, Trust
from draftgate.audit.verifying import Broken, Verifier
from draftgate.canonical import digest, encode
from draftgate.errors import InvalidInput

T = TypeVar("T")

_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class Opening(Struct, frozen=True, forbid_unknown_fields=True):
    format: str
    filter: dict[str, str]
    checkpoint: str

    def digest_with(self, leaves: bytes) -> str:
        """`leaves` is the SHA-256 of the events' leaf hashes, one after another."""
        return digest(encode(self) + leaves)


class Closing(Struct, frozen=True, forbid_unknown_fields=True):
    statement: str


class _Line(Struct, gc=False):
    event: Raw
    proof: Sequence[bytes]


_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(_Line).decode


def line_of(leaf: bytes, proof: Sequence[bytes]) -> bytes:
    return _encode(_Line(Raw(leaf or b"null"), proof))


def verify_export(lines: Iterable[bytes], trust: Trust, progress: Progress) -> Report:
    report = Report(tenant=None)
    try:
        _verify(iter(lines), trust, report, progress)
    except Broken as broken:
        report.faults.append(broken.fault)
    return report


def _verify(lines: Iterator[bytes], trust: Trust, report: Report, progress: Progress) -> None:
    first = next(lines, b"")
    with suppress(*_UNREADABLE):
        refuse_later(msgspec.json.decode(first), EXPORT)
    opening = _read(first, Opening)
    if opening is None or opening.format != EXPORT:
        raise Broken("bad_export", f"Its first line is not that of a {EXPORT} file.")
    if opening.filter and trust.kept:
        raise InvalidInput("Only a whole log can be compared with a checkpoint. This is filtered.")
    verifier = Verifier(opening.checkpoint, trust, report, progress, is_whole=not opening.filter)
    closing = _take_events(lines, verifier)
    if next(lines, None):
        raise verifier.bad("is missing, and the export's last line stands in its place")
    verifier.finish()
    if closing is None:
        raise Broken("bad_export", "Its last line is missing, so it has been cut short.")
    made = opening.digest_with(verifier.leaves.digest())
    if not is_vouched(closing.statement, trust.keys, verifier.checkpoint.origin, EXPORT, made):
        raise Broken("bad_export", "Its filter, its choice of events or its last line was changed.")
    if opening.filter:
        wanted = ", ".join(f"{name} {value}" for name, value in opening.filter.items())
        report.does_not_show.append(
            f"That these are all the events with {wanted}. The gateway signed that they are, but "
            "only a whole log proves it."
        )


def _take_events(lines: Iterator[bytes], verifier: Verifier) -> Closing | None:
    for line in lines:
        try:
            found = _decode(line)
        except _UNREADABLE:
            found = None
        # A line that says more, such as a second `event`, might be read otherwise by other tools.
        if found is None or _encode(found) != line:
            if closing := _read(line, Closing):
                return closing
            raise verifier.bad("is missing, or its line is damaged")
        verifier.take(bytes(found.event), found.proof)
    return None


def _read(line: bytes, kind: type[T]) -> T | None:
    with suppress(*_UNREADABLE):
        if encode(found := msgspec.json.decode(line, type=kind)) == line:
            return found
    return None
