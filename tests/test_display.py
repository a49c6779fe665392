import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draftgate.display import SPELLED, exact_json, visible

# Random text alone would almost never hold a joiner beside an emoji, or imitate a spelling.
TRICKY = ["⟨U+", "202E⟩", "⟨", "\u202e", "\u200d", "\ufe0f", "👩", "م", "\n"]
texts = st.lists(st.sampled_from(TRICKY) | st.text(max_size=3)).map("".join)


@pytest.mark.parametrize(
    "code",
    [0x202E, 0x2066, 0x200B, 0x200D, 0x2028, 0x0D, 0x1B, 0x7F, 0x9B, 0xAD, 0x200A, 0x3164, 0xE0041],
)
def test_what_cannot_be_seen_is_spelled_out(code):
    assert visible(f"a{chr(code)}b", multiline=True) == f"a⟨U+{code:04X}⟩b"


@pytest.mark.parametrize(
    "text",
    [
        "Refund 1\u00a0250,00 €",
        "مرحبا بالعالم",
        "می\u200cرود",
        "こんにちは\u3000世界",
        "👩🏽\u200d💻 ❤\ufe0f\u200d🔥 ↔\ufe0f 1\ufe0f\u20e3",
        "⟨x, y⟩",
    ],
)
def test_ordinary_writing_is_left_alone(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    "text",
    ["👩\u200dadmin", "👩\u200d\u200d💻", "\u0665\u200c\u0660", "م\ufe0f", "5\ufe0f0", "\u200d💻"],
)
def test_a_joiner_with_nothing_to_join_is_spelled_out(text):
    assert SPELLED.search(visible(text))


def test_newlines_and_tabs_stay_only_where_asked():
    assert visible("a\n\tb", multiline=True) == "a\n\tb"
    assert visible("a\n\tb") == "a⟨U+000A⟩⟨U+0009⟩b"


@given(texts, st.booleans())
def test_the_original_can_always_be_read_back(text, multiline):
    shown = visible(text, multiline=multiline)
    assert SPELLED.sub(lambda spelled: chr(int(spelled[0][3:-1], 16)), shown) == text


@given(st.dictionaries(texts, texts | st.integers()))
def test_exact_json_hides_nothing_and_parses_back(value):
    shown = exact_json(value)
    assert json.loads(shown) == value
    assert not [character for character in shown if unicodedata.category(character)[0] == "C"]
