"""Reading a file of lines, after an editor or a shell has changed its encoding or its line ends."""

import io
import json
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

LONGEST = 16 * 1024 * 1024  # a longer line comes in parts, and none of them makes sense


def lines_of(stream: BinaryIO, longest: int = LONGEST) -> Iterator[bytes]:
    """Those that are not blank, in UTF-8 and without their ends."""
    buffered = io.BufferedReader(stream, 1 << 16)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4))  # Windows PowerShell's `>` writes UTF-16
    text = io.TextIOWrapper(buffered, encoding, errors="replace", newline="\n")
    lines = map(str.encode, iter(partial(text.readline, longest), ""))
    return filter(None, map(bytes.strip, lines))
