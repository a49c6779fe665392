"""An export: JSON Lines, which are verified with the log's public key alone.

The first line has the checkpoint and the filter. Each event's line has its leaf, byte for byte, and
as much of its proof as earlier lines have not given. The last has the log's key vouch for them all.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from draftgate.audit.checkpoints import is_vouched
from draftgate.audit.formats import EXPORT, Unreadable, read_document
from draftgate.audit.reports import Progress, Report, Trust
from draftgate.audit.verifying import Broken, Verifier
from draftgate.canonical import digest, encode, parse
from draftgate.errors import InvalidInput, Unproven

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
    try:
        opening: Opening = read_document(next(lines, b""), {EXPORT: Opening})
    except Unreadable:
        raise
    except Unproven as fault:
        raise Broken("bad_export", f"Its first line was changed. {fault}") from None
    if opening.filter and trust.kept:
        raise InvalidInput("Only a whole log can be compared with a checkpoint. This is filtered.")
    verifier = Verifier(opening.checkpoint, trust, report, progress, is_whole=not opening.filter)
    closing = _take_events(lines, verifier)
    if next(lines, None):
        raise verifier.bad("is missing, and the export's last line stands in its place")
    if closing is None:
        raise Unreadable(
            f"It stops after event {verifier.last:,} of {verifier.checkpoint.size:,}, so it was "
            "cut short. Ask for it again."
        )
    verifier.finish()
    made = opening.digest_with(verifier.leaves.digest())
    if not is_vouched(closing.statement, trust.keys, verifier.checkpoint.origin, EXPORT, made):
        raise Broken("bad_export", "Its filter, its choice of events or its last line was changed.")
    if opening.filter:
        wanted = ", ".join(f"{name} {value}" for name, value in opening.filter.items())
        if not verifier.last:
            raise Unreadable(f"It has no events, so it shows nothing. Check its filter: {wanted}.")
        report.does_not_show.append(
            f"That these are all the events with {wanted}. The gateway signed that they are, but "
            "only a whole log proves it."
        )


def _take_events(lines: Iterator[bytes], verifier: Verifier) -> Closing | None:
    """None if the file ends first."""
    for line in lines:
        try:
            found = _decode(line)
        except _UNREADABLE:
            found = None
        # A line that says more, such as a second `event`, might be read otherwise by other tools.
        if found is None or _encode(found) != line:
            with suppress(InvalidInput, msgspec.ValidationError):
                return msgspec.convert(parse(line), Closing)
            if next(lines, None) is None:
                return None
            raise verifier.bad("is missing, or its line is damaged")
        try:
            verifier.take(bytes(found.event), found.proof)
        except Broken as broken:
            if not line.isascii():
                hint = "Its line has letters that saving the file in another encoding would change."
                broken.fault = replace(broken.fault, detail=f"{broken.fault.detail} {hint}")
            raise
    return None
