"""What an edit will write, from the server's own dry run.

The server matches loosely and indents for itself, so its rules are not copied here. Its patch is
applied to the file instead, and a patch that does not fit exactly refuses the edit.
"""

import re
from pathlib import Path

from draftgate import Refused, Upstream
from draftgate.packs.common import ask, disagreement

# A fence, "Index:", a rule, and the two file names come before the hunks.
_ANSWER = re.compile(r"(`{3,})diff\n(?:.*\n){4}((?s:.*))\1\n\n")
_HUNK = re.compile(r"@@ -(\d+),(\d+) \+\d+,\d+ @@\n")
_LINE = re.compile(r".*\n|.+")


async def edited(
    path: Path, content: bytes, edits: list[dict[str, str]], upstream: Upstream
) -> bytes:
    try:
        text = _with_lf(content.decode())
    except UnicodeDecodeError:
        raise Refused(
            f"{path} is not UTF-8, and the server would spoil its other bytes in an edit."
        ) from None
    # The patch turns CRLF into LF once more than the write does, so it would hide a new CRLF.
    if "\r" in text or any("\r" in _with_lf(edit["newText"]) for edit in edits):
        raise Refused(
            "The file or the new text has a carriage return that ends no line, and the server's "
            "dry run does not show those exactly. Use write_file."
        )
    reply = await ask(upstream, "edit_file", path=str(path), edits=edits, dryRun=True)
    answer = _ANSWER.fullmatch(reply.text)
    if answer is None or (after := _patched(text, answer[2])) is None:
        raise disagreement(upstream, path)
    return after.encode()


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _patched(text: str, patch: str) -> str | None:
    old, position = _LINE.findall(text), 0
    new: list[str] = []
    for line in _lines(patch):
        if hunk := _HUNK.fullmatch(line):
            # A hunk with no old lines names the line before it.
            start = int(hunk[1]) - (hunk[2] != "0")
            new += old[position:start]
            position = start
        elif line[0] not in " -+":
            return None
        else:
            if line[0] != "+":
                if old[position : position + 1] != [line[1:]]:
                    return None
                position += 1
            if line[0] != "-":
                new.append(line[1:])
    return "".join(new + old[position:])


def _lines(patch: str) -> list[str]:
    lines: list[str] = []
    for line in _LINE.findall(patch):
        if lines and line == "\\ No newline at end of file\n":
            lines[-1] = lines[-1].removesuffix("\n")
        else:
            lines.append(line)
    return lines
