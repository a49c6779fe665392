"""Each diff that the hook would show, against what the real Claude Code then writes."""

import json

import pytest
from hooked import BYPASSING, claude

from draftgate.adapters.claude import edits
from support.scripted_model import Use

BOM = "\ufeff"
LONG = "".join(f"line {number}\n" for number in range(40))


def edit(old, new, **more):
    return "Edit", {"old_string": old, "new_string": new, **more}


def write(content):
    return "Write", {"content": content}


CASES = [
    (None, write("new\r\nfile")),
    (None, edit("", "new\n")),
    ("", edit("", "new\n")),
    ("a\r\nb\r\n", write("c\nd\n")),
    ("a\n", write("")),
    (f"{BOM}a\n", write("c\n")),
    (f"{BOM}a\r\nb\r\n", edit("a", "c\nd")),
    ("a\r\nb\r\nc\r\n", edit("a\nb", "x\ny\nz")),
    ("a\r\nb\r\nc", edit("b", "")),
    ("a\r\nb\nc\r\nb\n", edit("b", "x", replace_all=True)),
    ("a\rb\n", edit("b", "c")),
    ("a\nb\nc\n", edit("b", "")),
    ("a b\nc\n", edit(" b", "")),
    ("a\nb", edit("b", "")),
    ("b\nab c\nb\n", edit("b", "", replace_all=True)),
    ("a a\n", edit("a", "$& $$ \\1 \\u00e8", replace_all=True)),
    ("aaa\n", edit("aa", "b")),
    ("say “hi”\n", edit("“hi”", '"yo"')),
    ('“a” "a"\n', edit('"a"', '"b"')),
    ("a\u2028b\x0c\n", edit("b", "é😀")),
    (LONG, edit("line 20\n", "")),
    (LONG.replace("\n", "\r\n"), edit("5\n", "5\n\n", replace_all=True)),
]


def test_each_diff_is_what_the_tool_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(edits, "_CONTEXT", 1000)
    with claude(tmp_path, tmp_path, *BYPASSING) as model:
        for number, (before, (tool, input)) in enumerate(CASES):
            file = tmp_path / f"{number}.txt"
            if before is not None:
                file.write_bytes(before.encode())
            input = {"file_path": str(file), **input}
            [change] = edits.describe(tool, input, str(tmp_path)).changes
            model.use_together(Use("Read", {"file_path": str(file)}), Use(tool, input))
            assert not model.results()[1].is_error
            assert (change.before, change.after) == (before, file.read_bytes().decode()), input


@pytest.mark.parametrize(
    ("input", "sources"),
    [
        ({"cell_id": "one"}, ["new", "two"]),
        ({"cell_id": "one", "edit_mode": "delete"}, ["two"]),
        ({"cell_id": "one", "edit_mode": "insert", "cell_type": "code"}, ["a\nb", "new", "two"]),
    ],
)
def test_a_cell_changes_as_shown(tmp_path, input, sources):
    code = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [{"id": "one", "source": ["a\n", "b"], **code}, {"id": "two", "source": "two", **code}]
    file = tmp_path / "book.ipynb"
    file.write_text(
        json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    )
    input = {"notebook_path": str(file), "new_source": "new", **input}
    [change] = edits.describe("NotebookEdit", input, str(tmp_path)).changes
    with claude(tmp_path, tmp_path, *BYPASSING) as model:
        model.use_together(Use("Read", {"file_path": str(file)}), Use("NotebookEdit", input))
        assert not model.results()[1].is_error
    assert ["".join(cell["source"]) for cell in json.loads(file.read_text())["cells"]] == sources
    assert {"a\nb", "two"} ^ {*sources} == {change.before, change.after} - {None}
