"""What an approver is shown of an edit that Claude Code wants to make."""

import os

import pytest

from draftgate.adapters.claude import edits
from draftgate.diffs import diff_changes


def describe(file, old="a", new="b", **more):
    input = {"file_path": file.name, "old_string": old, "new_string": new, **more}
    return edits.describe("Edit", input, str(file.parent))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("old", ["line 0", "7", "line 20\n", "line 59\n"])
def test_lines_far_from_an_edit_stay_here_and_the_diff_reads_the_same(
    tmp_path, monkeypatch, newline, old
):
    file = tmp_path / "settings"
    file.write_text("".join(f"line {number}\n" for number in range(60)), newline=newline)
    [sent] = describe(file, old, "x\ny", replace_all=True).changes
    monkeypatch.setattr(edits, "_CONTEXT", 1000)
    [whole] = describe(file, old, "x\ny", replace_all=True).changes
    assert whole.before == file.read_bytes().decode()
    assert "line 52" not in sent.before + sent.after
    assert diff_changes([vars(sent)]) == diff_changes([vars(whole)])


@pytest.mark.parametrize(
    ("content", "old", "new"),
    [
        (b"a a", "a", "b"),
        ("“a”".encode(), '"a"', "b"),
        (b"a\r\nb\n", "a", "x\ny"),
        (b"a\0", "a", "b"),
        (b"a\xe9", "a", "b"),
        ("a".encode("utf-16"), "a", "b"),
        pytest.param(b"a" + b"x" * 2**20, "a", "b", id="a long line"),
        pytest.param(b"a" + b"x\n" * 2**23, "a", "b", id="a huge file"),
    ],
)
def test_an_uncertain_edit_has_no_diff_and_is_still_bound_to_the_file(tmp_path, content, old, new):
    (file := tmp_path / "file").write_bytes(content)
    described = describe(file, old, new)
    assert not described.changes and "no diff" in described.summary
    file.write_bytes(content + b"!")
    assert describe(file, old, new).state != described.state


def test_a_link_shows_where_it_leads_and_a_pipe_is_not_read(tmp_path):
    (target := tmp_path / "folder/target").parent.mkdir()
    target.write_text("a")
    (tmp_path / "link").symlink_to(target)
    (tmp_path / "way").symlink_to(target.parent)
    os.mkfifo(tmp_path / "pipe")
    assert describe(tmp_path / "way/target").changes[0].field == str(target)
    assert describe(tmp_path / "link").summary == f"Edit {target} (no diff can be shown)"
    assert not describe(tmp_path / "pipe").changes
