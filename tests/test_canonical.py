import json
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draftgate.canonical import Spellings, by_meaning, copy, encode, parse, plain, same
from draftgate.errors import InvalidInput

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=20,
)


def canonical(data):
    return encode(plain(parse(data), "input", depth=64))


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ('{ "b": 1,\n "a": [true, null] }', '{"a":[true,null],"b":1}'),
        ("[2.0, 2.50, -0.0, 1e3]", "[2,2.5,0,1000]"),
        ("[9007199254740993, 123456789012345678901234567890]", None),
        ('["\\u00e9", "e\\u0301", " x "]', '["\u00e9","e\u0301"," x "]'),
    ],
)
def test_the_canonical_form(sent, stored):
    assert canonical(sent.encode()).decode() == (stored or sent.replace(" ", ""))


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b'{"a": 1, "a": 2}', "duplicate key"),
        (b'{"a": 1, "\\u0061": 2}', "duplicate key"),
        (b'{"a": NaN}', "not valid JSON"),
        (b'{"a": 1e999}', "input.a: a number must be finite"),
        (b'{"a": ["\\ud800"]}', "not valid JSON"),
        (b'{"a": ["x\\u0000"]}', "input.a.0: text may not contain U\\+0000"),
        (b'{"a\\u0000": 1}', "U\\+0000"),
        (b'{"a": 100.00000000000000001}', "would be rounded"),
        (b"[" * 65 + b"]" * 65, "nested too deeply"),
        (b'{"a": 1e-9999999999999999999999}', "input.a: this is out of range"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"a": "\xff"}', "not valid JSON"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(sent, cause):
    with pytest.raises(InvalidInput, match=cause):
        canonical(sent)


def test_nesting_up_to_the_limit_is_kept():
    assert canonical(b"[" * 64 + b"]" * 64) == b"[" * 64 + b"]" * 64


def test_python_values():
    colour = Enum("Colour", {"RED": "red"})
    value = [Decimal("1E+3"), Decimal("0.10"), {"b", "a"}, colour.RED, date(2030, 1, 2), {1: 2}]
    assert plain(value, "x") == ["1000", "0.10", ["a", "b"], "red", "2030-01-02", {"1": 2}]
    assert plain(datetime(2030, 1, 2, tzinfo=UTC), "x") == "2030-01-02T00:00:00Z"


@pytest.mark.parametrize(
    "value", [Decimal("NaN"), Decimal("1e999999"), object(), {1: 1, "1": 2}, "\udc00", b"\xff"]
)
def test_python_values_without_one_meaning_are_refused(value):
    with pytest.raises(InvalidInput):
        plain(value, "x")


@pytest.mark.parametrize(
    ("text", "named"), [("é\0\ud800", "0000"), ("é\udfff\0", "DFFF"), ("\ud83d\ude00", "D83D")]
)
def test_the_first_unsafe_character_is_named(text, named):
    with pytest.raises(InvalidInput, match=rf"x.1: text may not contain U\+{named}"):
        plain(["é", text], "x")


def test_a_value_is_walked_again_only_if_it_has_other_spellings():
    simple, money = Spellings({"a": [1, 2.5, "x"]}, "x"), Spellings([Decimal("5.10")], "x")
    assert simple.under(by_meaning) is simple.plain
    assert (money.plain, money.under(by_meaning)) == (["5.10"], ["5.1"])


def test_a_copy_shares_nothing_that_can_change():
    original = {"rows": [{"tags": ["a"]}], "pair": (1, [2])}
    copied = copy(original)
    copied["rows"][0]["tags"].append("b")
    copied["pair"][1].clear()
    assert original == {"rows": [{"tags": ["a"]}], "pair": (1, [2])}


def test_one_is_not_true():
    assert not same({"a": 1}, {"a": True})


@given(VALUES)
def test_the_canonical_form_is_a_fixed_point_however_it_was_spelled(value):
    stored = encode(plain(value, "x"))
    assert canonical(stored) == stored
    assert canonical(json.dumps(value, indent=2).encode()) == stored
