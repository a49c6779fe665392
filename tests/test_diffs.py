"""A diff is true, hides no difference, and takes time in step with its size."""

import random
import re
import time
import unicodedata
from itertools import pairwise

import pytest
from changing import EDITED, SOURCE, hard_changes
from hypothesis import given, settings
from hypothesis import strategies as st

from draftgate.diffs import diff_changes, repeated_texts
from draftgate.diffs.alignment import Budget, align
from draftgate.display import SPELLED

OPEN_END = "No newline at the end"
TRICKY = [
    *("a\n", "b\n", "\n", "\r\n", "\r", " ", "\t", "word", "\ufeff", "\u202e", "\u200b", "\u2028"),
    *("\x1b", "\x0c", "\u00a0", "\u0301", "\u200d", "👩", "م", "⇥", "␣", "⟦", "⟨", "U+0041⟩"),
]
bits = st.lists(st.sampled_from(TRICKY) | st.sampled_from(TRICKY[:3]), max_size=60)
ENDINGS = [lambda text: text, lambda text: text.replace("\r", "").replace("\n", "\r\n")]


@st.composite
def related_texts(draw):
    old = draw(bits) + draw(bits)
    new = list(old)
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(new)))
        new[at : at + draw(st.integers(0, 3))] = draw(bits)[:3]
    return [draw(st.sampled_from(ENDINGS))("".join(side)) for side in (old, new)]


def diffs_of(*changes):
    return diff_changes([dict(zip(("field", "before", "after"), c, strict=True)) for c in changes])


def diff_of(before, after):
    return diffs_of(("file", before, after))[0]


def changed(diff):
    return [
        "".join(f"[{text}]" if kind == "marked" else text for kind, text in row.pieces)
        for row in diff.rows
        if row.kind in ("removed", "added")
    ]


def read(shown):
    text = shown.replace("⇥", "\t").replace("␣", " ")
    return SPELLED.sub(lambda spelled: chr(int(spelled[0][3:-1], 16)), text)


def applied(diff, before):
    """What a reader would make of `before`, from nothing but the rows and the notes."""
    notes, text = " ".join(diff.notes), before or ""
    is_crlf = "to CRLF." in notes or "Lines end in CRLF." in notes
    if is_crlf or "to LF." in notes:
        text = text.replace("\r\n", "\n")
    old, at, new = re.findall("[^\n]*\n|[^\n]+", text), 0, []
    for (kind, number, pieces), following in pairwise([*diff.rows, None]):
        shown = "".join(text for _, text in pieces)
        if kind == "remark":
            count = 0 if shown == OPEN_END else int(shown.split()[0].replace(",", ""))
            new += old[at : at + count]
            at += count
            continue
        assert number == 1 + (at if kind == "removed" else len(new))
        lines = read(shown).split("\n")
        if kind == "added":
            new += [f"{line}\n" for line in lines]
            if following and following.kind == "remark" and following.pieces[0].text == OPEN_END:
                new[-1] = lines[-1]
            continue
        covered, at = old[at : at + len(lines)], at + len(lines)
        assert [line.removesuffix("\n") for line in covered] == lines
        new += covered if kind == "same" else []
    assert at == len(old) or not diff.rows
    result = "".join(new + old[at:])
    return result.replace("\n", "\r\n") if is_crlf else result


def is_true(diff, before, after):
    # Between two texts without any newline, a diff does not remark on the missing last one.
    is_one_line = "\n" not in f"{before}{after}"
    return applied(diff, before) == (f"{after}\n" if is_one_line and after else after)


def test_one_character_in_a_long_file_is_two_lines_with_context():
    diff = diff_of(SOURCE, EDITED)
    assert changed(diff) == ["limit_1000 = 1[0]000", "limit_1000 = 1[9]000"]
    assert [row.number for row in diff.rows] == [
        *(None, 997, 998, 999, 1000, 1000, 1001, 1002, 1003, None)
    ]
    assert diff.rows[0].pieces[0].text == "996 unchanged lines"
    assert (diff.removed, diff.added, diff.notes) == (1, 1, [])


def test_edits_far_apart_in_one_long_line_are_each_marked():
    words = [f"w{number}" for number in range(100_000)]
    before = " ".join(words)
    after = before.replace(" w500 ", " w5x0 ").replace(" w90000 ", " w90000! ")
    removed, added = diff_of(before, after).rows
    assert [text for kind, text in added.pieces if kind == "marked"] == ["x", "!"]
    for row, line in ((removed, before), (added, after)):
        assert sum(len(text) for _, text in row.pieces) < 600
        assert len(line) == sum(
            int(text[1:].split()[0].replace(",", "")) if kind == "skipped" else len(text)
            for kind, text in row.pieces
        )


def test_a_long_line_that_is_new_is_never_shortened():
    line = "word " * 10_000 + "end"
    assert changed(diff_of("a\n", f"a\n{line}\n")) == [line]
    assert changed(diff_of(f"{line}\n", f"{line}!\n{line}?\n"))[2] == f"{line}?"


@pytest.mark.parametrize(
    "before, after", [("paid", "refunded"), (None, "x"), (1, 2), ("a\nb", 5), ({}, {"a": "b\n"})]
)
def test_short_values_and_other_types_are_not_diffed(before, after):
    assert diff_of(before, after) is None


@pytest.mark.parametrize(
    "before, after, shown",
    [
        ("a b\n", "a b  \n", ["a b", "a b[␣␣]"]),
        ("a b\n", "a  b\n", ["a b", "a [␣]b"]),
        ("\tx\n", "    x\n", ["[⇥]x", "[␣␣␣␣]x"]),
        ("a b", "a\u00a0b", ["a[␣]b", "a[⟨U+00A0⟩]b"]),
        ("a\n", "\ufeffa\n", ["a", "[⟨U+FEFF⟩]a"]),
        ("ab\n", "a\u202e\u200b\u2028\x1bb\n", ["ab", "a[⟨U+202E⟩⟨U+200B⟩⟨U+2028⟩⟨U+001B⟩]b"]),
        ("e\n", "e\u0301\n", ["e", "e[⟨U+0301⟩]"]),
        ("a\nb\n", "a\r\nb\n", ["a", "a[⟨U+000D⟩]"]),
        ("", "⇥␣⟦⟨U+0041⟩ \n", ["⟨U+21E5⟩⟨U+2423⟩⟨U+27E6⟩⟨U+27E8⟩U+0041⟩␣"]),
    ],
)
def test_what_cannot_be_seen_is_shown(before, after, shown):
    assert changed(diff_of(before, after)) == shown


def test_a_missing_final_newline_is_said():
    rows = diff_of("a\nb\n", "a\nb").rows
    assert [row.kind for row in rows] == ["same", "removed", "added", "remark"]
    assert rows[-1].pieces[0].text == OPEN_END


def test_converted_line_endings_are_said_once_and_bury_no_edit():
    crlf = SOURCE.replace("\n", "\r\n")
    only, also = diff_of(crlf, SOURCE), diff_of(crlf, EDITED)
    assert only.notes == ["Line endings change from CRLF to LF. Nothing else changes."]
    assert also.notes == ["Line endings change from CRLF to LF."]
    assert (only.rows, also.rows) == ([], diff_of(SOURCE, EDITED).rows)


def test_new_deleted_and_emptied_differ():
    assert diff_of(None, "a\n").notes == ["It is new."]
    assert diff_of("a\n", None).notes == ["It is deleted."]
    assert diff_of("a\n", "a\n").notes == ["Its text stays the same."]  # its name may not
    assert diff_of(None, "").notes == ["It is new, and empty."]
    assert diff_of("", None).notes == ["It was empty, and is deleted."]
    assert diff_of("a\n", "").notes == []


@pytest.mark.slow
@settings(max_examples=1000)
@given(related_texts())
def test_applying_what_is_shown_gives_the_new_text(texts):
    before, after = texts
    if diff := diff_of(before, after):
        assert before == after or is_true(diff, before, after)
        shown = "".join(text for row in diff.rows for _, text in row.pieces)
        hidden = {c for c in shown if unicodedata.category(c) in ("Cc", "Cf", "Zl")}
        assert hidden <= {"\u200d"}  # which stays where it joins


@settings(max_examples=500)
@given(st.text("abcdefgh"), st.text("abcdefgh"), st.integers(0, 200))
def test_any_budget_gives_true_edits(old, new, steps):
    result = list(old)
    for a, b, c, d in reversed(align(old, new, Budget(steps))):
        result[a:b] = new[c:d]
    assert "".join(result) == new


def test_thousands_of_scattered_edits_stay_apart():
    lines = [f"line {number}\n" if number % 3 else "}\n" for number in range(30_000)]
    edited = list(lines)
    for at in random.Random(1).sample(range(len(lines)), 1500):
        edited[at] = f"new {at}\n"
    diff = diff_of("".join(lines), "".join(edited))
    assert 1500 <= diff.added <= 1510 and diff.notes == []


def test_a_generated_file_comes_in_a_block_and_leaves_a_small_edit_its_detail():
    large, small = diffs_of(("lock", None, SOURCE * 20), ("code", SOURCE, EDITED))
    assert len(large.rows) == 1 and applied(large, None) == SOURCE * 20
    assert small == diff_of(SOURCE, EDITED)


def test_evenly_spread_edits_come_in_even_blocks():
    before = [f"line {number}\n" for number in range(50_000)]
    after = [line.upper() if number % 10 == 0 else line for number, line in enumerate(before)]
    diff = diff_of("".join(before), "".join(after))
    assert max(piece.text.count("\n") for row in diff.rows for piece in row.pieces) < 50


@pytest.mark.parametrize("name", hard_changes(2000))
def test_hard_texts_are_quick_and_true(name):
    changes = hard_changes(400_000)[name]
    start = time.process_time()
    diffs = diffs_of(*changes)
    assert time.process_time() - start < 10  # a quadratic search takes minutes
    for (_, before, after), diff in zip(changes, diffs, strict=True):
        if not any(kind == "skipped" for row in diff.rows for kind, _ in row.pieces):
            assert is_true(diff, before, after)


def test_only_a_long_text_that_a_diff_shows_counts_as_repeated():
    changes = [
        {"field": "long", "before": None, "after": SOURCE},
        {"field": "short", "before": None, "after": "a\n"},
        {"field": "deleted", "before": SOURCE, "after": None},
        {"field": "not diffed", "before": 5, "after": EDITED},
    ]
    assert repeated_texts(changes) == {SOURCE: "long"}
