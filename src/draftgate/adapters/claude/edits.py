"""What a file tool will write, for the approver. Where that is not certain, there is no diff.

Claude Code has no dry run, so these rules repeat what it does. A test holds each to the real one.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from draftgate.adapters.claude.tools import PATHS, Json
from draftgate.authoring import Change, Description

WITHHELD = "⋯"
"""Stands for an unchanged line that the diff does not show, and keeps the lines' numbers."""

_CONTEXT = 4  # lines on each side of an edit. A diff shows no more.
_LARGEST_FILE = 8 * 1024 * 1024
_LARGEST_DIFF = 1024 * 1024  # bytes, so that a proposal stays within the gateway's limit
_BOM = "\ufeff"


class _File(NamedTuple):
    path: str
    """With links resolved."""
    mark: str | None
    """What must stay the same. None if there is no such file."""
    text: str | None = None
    """None if it cannot be shown."""


def describe(tool: str, input: Json, folder: str) -> Description:
    file = _read(Path(folder, input[PATHS[tool]]).expanduser())
    change = None
    if file.mark is None or file.text is not None:
        change = {"Edit": _edit, "Write": _write, "NotebookEdit": _edit_cell}[tool](file, input)
    verb = "Create" if file.mark is None else "Overwrite" if tool == "Write" else "Edit"
    summary, state = f"{verb} {file.path}", {"path": file.path, "content": file.mark}
    if change is None or len(json.dumps([change.before, change.after])) > _LARGEST_DIFF:
        return Description(f"{summary} (no diff can be shown)", state=state)
    return Description(summary, [change], state)


def _read(named: Path) -> _File:
    path = os.path.realpath(named)
    if not os.path.lexists(named):
        return _File(path, None)
    if named.is_symlink() or not named.is_file():  # it writes to neither, and a pipe would hang
        return _File(path, "not a regular file")
    with named.open("rb") as stream:
        content = stream.read(_LARGEST_FILE)
        is_text = not stream.peek(1) and b"\0" not in content
        digest = hashlib.file_digest(stream, lambda: hashlib.sha256(content))
    file = _File(path, f"sha256:{digest.hexdigest()}")
    with suppress(UnicodeDecodeError):
        return file._replace(text=content.decode()) if is_text else file
    return file


def _write(file: _File, input: Json) -> Change | None:
    """Both texts go whole: each line is either removed, or in the parameters anyway."""
    content = input["content"]
    if file.text and file.text.startswith(_BOM):
        if not content or content.startswith(_BOM):
            return None
        content = _BOM + content
    return Change(file.path, file.text, content)


def _edit(file: _File, input: Json) -> Change | None:
    text, old, new = file.text, input["old_string"], input["new_string"]
    if not old:
        return None if text else Change(file.path, text, new)
    if text is None or re.search(f"[\r{_BOM}]", old + new):
        return None
    is_crlf = "\r\n" in text and text.count("\r\n") == text.count("\n")
    if is_crlf:
        text = text.replace("\r\n", "\n")
    if "\r\n" in text and ("\n" in old + new or not new):  # it guesses among mixed endings
        return None
    # Where the text is not found as it is, it matches loosely, and may restyle the new text.
    if old not in text or (text.count(old) > 1 and not input.get("replace_all")):
        return None
    if not new and not old.endswith("\n") and f"{old}\n" in text:
        old += "\n"
    kept = text.split(old)
    last = len(kept) - 1
    kept = [_withheld(part, index > 0, index < last) for index, part in enumerate(kept)]
    before, after = (
        one.join(kept).replace("\n", "\r\n" if is_crlf else "\n") for one in (old, new)
    )
    return Change(file.path, before, after)


def _withheld(unchanged: str, follows: bool, precedes: bool) -> str:
    """Only the lines near an edit leave this machine."""
    lines = unchanged.split("\n")
    near = _CONTEXT + 1  # with the rest of the edited line
    for index in range(near * follows, len(lines) - near * precedes):
        if lines[index] or index < len(lines) - 1:
            lines[index] = WITHHELD + "\r" * lines[index].endswith("\r")
    return "\n".join(lines)


def _edit_cell(file: _File, input: Json) -> Change | None:
    mode, cell_id, new = (
        input.get("edit_mode", "replace"),
        input.get("cell_id"),
        input["new_source"],
    )
    if mode == "insert":
        place = f"after {cell_id}" if cell_id else "at the top"
        return Change(f"{file.path}, a new cell {place}", None, new)
    try:
        [cell] = (one for one in json.loads(file.text or "")["cells"] if one["id"] == cell_id)
        source = "".join(cell["source"])
    except (ValueError, LookupError, TypeError):
        return None
    if mode == "delete":
        return Change(f"{file.path}, cell {cell_id}", source, None)
    also = ", whose outputs are cleared" if cell.get("outputs") else ""
    return Change(f"{file.path}, cell {cell_id}{also}", source, new)
