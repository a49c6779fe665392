"""Making what an agent or a tool wrote fit to look at, in a page or a terminal."""

import json
import re
import unicodedata
from datetime import UTC, datetime
from typing import Any, NamedTuple

from draftgate.views import ActionView

SPELLED = re.compile(r"⟨U\+[0-9A-F]{4,6}⟩")
"""How `visible` writes a character. In its result, every match is its own work."""

# Control, format, unassigned, private-use and surrogate characters, and line and paragraph breaks.
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp"})
# Letters, marks and symbols that draw nothing, and typesetters' spaces, some a hair wide.
_BLANKS = frozenset(
    {0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x205F, 0x2800, 0x3164, 0xFFA0, 0xFFFC, 0x1D159}
    | {*range(0x180B, 0x1810), *range(0x2000, 0x200B)}
    | {*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)}
)
_NON_JOINER, _JOINER, _AS_TEXT, _AS_EMOJI = _SHAPERS = ("\u200c", "\u200d", "\ufe0e", "\ufe0f")
_SHAPER = re.compile(f"[{''.join(_SHAPERS)}]")
_KEYCAP = re.compile(f"[0-9#*]{_AS_EMOJI}\u20e3")


def visible(text: str, *, multiline: bool = False, also: str = "") -> str:
    """Spell out invisible, direction-changing and control characters, as in ⟨U+202E⟩.

    Arabic, Chinese and emoji stay readable. With `multiline`, newlines and tabs stay too. Text
    that imitates a spelling has its bracket spelled out, so apply this once, just before showing.
    `also` names more characters to spell out, none of them ASCII.
    """
    if text.isascii() and text.isprintable():
        return text
    hidden = _hidden_in(text).difference(_SHAPERS, "\n\t" if multiline else "")
    hidden.update(character for character in also if character in text)
    if "⟨" not in hidden:
        text = text.replace("⟨U+", f"{spell('⟨')}U+")
    if hidden:
        text = text.translate({ord(character): spell(character) for character in hidden})
    return _SHAPER.sub(
        lambda found: found[0] if _shapes(text, found.start()) else spell(found[0]), text
    )


def exact_json(value: Any, *, indent: int | None = None) -> str:
    """JSON that parses back to `value`, with whatever cannot be seen written as an escape."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    hidden = _hidden_in(text) - {"\n"}  # a newline in a string is already an escape
    escapes = {ord(character): json.dumps(character)[1:-1] for character in hidden}
    return text.translate(escapes) if escapes else text


def spell(character: str) -> str:
    return f"⟨U+{ord(character):04X}⟩"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Part(NamedTuple):
    """One part of a tool's result, under a label of ours."""

    label: str
    value: Any
    is_text: bool = False
    """Whether the value is to be read as it stands, rather than as JSON."""


def result_parts(action: ActionView) -> list[Part]:
    """An upstream's answer block by block, and any other result whole."""
    match action.result:
        case None:
            return []
        case {"error": {"code": int(code), "message": str(message)}} if action.upstream:
            return [Part("Error", f"{message} (code {code})", is_text=True)]
        case {"content": list(blocks)} if action.upstream:
            parts = list(map(_block, blocks))
            if (structured := action.result.get("structuredContent")) is not None:
                parts.append(Part("Structured", structured))
            return parts or [Part("Result", blocks)]
    return [Part("Result", action.result)]


def has_lines(value: Any) -> bool:
    """Whether a JSON value is, or holds, a text of several lines."""
    if isinstance(value, dict | list):
        return any(map(has_lines, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\n" in value


def _block(block: Any) -> Part:
    match block:
        case {"type": "text", "text": str(text)}:
            return Part("Text", text, is_text=True)
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return _attachment(kind.capitalize(), block, _decoded_size(data))
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            return _attachment("Resource", resource, _decoded_size(data))
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return _attachment("Resource", resource, len(text.encode(errors="replace")))
        case {"type": "resource_link"}:
            return _attachment("Link", block, block.get("size"))
    return Part("Other", f"{len(json.dumps(block)):,} bytes of JSON", is_text=True)


def _attachment(label: str, block: dict[str, Any], size: object) -> Part:
    facts = [block.get("uri"), block.get("mimeType"), isinstance(size, int) and f"{size:,} bytes"]
    return Part(label, ", ".join(str(fact) for fact in facts if fact), is_text=True)


def _decoded_size(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4


def _hidden_in(text: str) -> set[str]:
    # Each distinct character is judged once, which keeps megabytes of text quick.
    return {
        character
        for character in set(text)
        if unicodedata.category(character) in _HIDDEN_CATEGORIES or ord(character) in _BLANKS
    }


def _shapes(text: str, index: int) -> bool:
    """Whether a joiner or a selector is doing its job, in an emoji or a script such as Persian."""
    if index == 0:
        return False
    before, shaper, after = text[index - 1], text[index], text[index + 1 : index + 2]
    if shaper in (_AS_TEXT, _AS_EMOJI):
        return _is_emoji(before) or _KEYCAP.match(text, index - 1) is not None
    if "\u0600" <= before <= "\u0dff":  # Arabic to Sinhala
        return unicodedata.category(before)[0] in "LM"
    if before == _AS_EMOJI and index > 1:
        before = text[index - 2]
    return shaper == _JOINER and _is_emoji(before) and _is_emoji(after)


def _is_emoji(character: str) -> bool:
    # The standard library lacks the Emoji property. Symbols beyond ASCII come close.
    return not character.isascii() and unicodedata.category(character) in ("So", "Sk", "Sm")
