"""Opening a file that an auditor names, and saying so if it is of another kind."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from draftgate.audit.formats import Unreadable
from draftgate.audit.lines import LONGEST, lines_of

Kind = Literal["export", "receipt", "checkpoints", "key", "spreadsheet"]

# How each begins, and what to do with it. This only words a refusal: readers trust none of it.
_KINDS: dict[Kind, tuple[bytes, str]] = {
    "export": (rb"\{.*draftgate/export@", "an export. Check it with `draftgate audit verify`"),
    "receipt": (
        rb'\{.*(draftgate/(receipt|bundle)@|"as_of")',
        "a receipt. Check it with `draftgate receipt verify`",
    ),
    "checkpoints": (
        rb'\{"type":"audit\.checkpoint"',
        "a file of checkpoints. Give it to `draftgate audit verify` with --checkpoint",
    ),
    "key": (rb"draftgate/\S+\+[0-9a-f]{8}\+", "a public key. Give it with --key"),
    "spreadsheet": (
        rb"action_id,",
        "a spreadsheet, which has no proofs. Ask for the log, or for receipts",
    ),
}
_FIRST_LINES, _FIRST_BYTES = 8, 600


@contextmanager
def opened(path: Path, *kinds: Kind, longest: int = LONGEST) -> Iterator[Iterator[bytes]]:
    """Its lines. Whatever is `Unreadable` meanwhile is said of this file. `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            lines = lines_of(file, longest)
            _refuse_others(first := [*islice(lines, _FIRST_LINES)], kinds)
            yield chain(first, lines)
    except OSError as error:
        raise Unreadable(f"{path} cannot be read: {error.strerror}.") from None
    except Unreadable as error:
        raise Unreadable(f"{path}: {error}") from None


def _refuse_others(lines: list[bytes], wanted: tuple[Kind, ...]) -> None:
    if not lines:
        raise Unreadable("It is empty.")
    start = b"".join(line[:_FIRST_BYTES] for line in lines)[:_FIRST_BYTES]
    kind = next((kind for kind, (form, _) in _KINDS.items() if re.match(form, start)), None)
    if kind and kind not in wanted:
        raise Unreadable(f"It is {_KINDS[kind][1]}.")
