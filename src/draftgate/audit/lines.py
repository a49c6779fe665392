"""Reading a file of lines, after an editor or a shell has changed its encoding or its line ends."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

_LONGEST = 16 * 1024 * 1024  # a longer line comes in parts, and none of them makes sense
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def lines_of(stream: BinaryIO, longest: int = _LONGEST) -> Iterator[bytes]:
    """Those that are not blank, in UTF-8 and without their ends."""
    buffered = io.BufferedReader(stream, 1 << 16)  # type: ignore[type-var]
    start = buffered.peek(len(codecs.BOM_UTF8))
    lines = iter(partial(buffered.readline, longest), b"")
    if start.startswith(codecs.BOM_UTF8):
        buffered.read(len(codecs.BOM_UTF8))
    elif start.startswith(_WIDE):  # as Windows PowerShell's `>` writes
        text = io.TextIOWrapper(buffered, "utf-16", errors="replace")
        lines = map(str.encode, iter(partial(text.readline, longest), ""))
    return filter(None, map(bytes.strip, lines))
