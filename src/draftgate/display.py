"""Making an agent's text safe to look at, in a page or a terminal."""

import unicodedata

# Control, format, unassigned, private-use and surrogate characters, and line and paragraph breaks.
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp"})
# Letters, marks and symbols by category, which nevertheless draw nothing.
_BLANKS = frozenset(
    {0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0}
    | {*range(0x180B, 0x1810), *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)}
)
_JOINERS = "\u200c\u200d\ufe0e\ufe0f"


def visible(text: str, *, multiline: bool = False) -> str:
    """Spell out invisible, direction-changing and control characters, as in ⟨U+202E⟩.

    Arabic, Chinese and emoji stay readable. With `multiline`, newlines and tabs stay too.
    """
    kept = "\n\t" if multiline else ""
    if text.isascii() and text.replace("\n", "" if multiline else "\n").isprintable():
        return text
    return "".join(
        f"⟨U+{ord(character):04X}⟩"
        if character not in kept and _is_hidden(character) and not _joins(text, index)
        else character
        for index, character in enumerate(text)
    )


def _is_hidden(character: str) -> bool:
    return unicodedata.category(character) in _HIDDEN_CATEGORIES or ord(character) in _BLANKS


def _joins(text: str, index: int) -> bool:
    """Whether this is a joiner doing its job, in an emoji or a script such as Persian."""
    if text[index] not in _JOINERS or index == 0:
        return False
    before = text[index - 1]
    if before == "\ufe0f" and text[index] == "\u200d" and index > 1:
        before = text[index - 2]
    is_emoji = unicodedata.category(before) in ("So", "Sk") and not before.isascii()
    return is_emoji or "\u0600" <= before <= "\u0dff"  # Arabic to Sinhala
