"""A message as Slack's blocks. Content is `plain_text`, which Slack neither links nor formats."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

from draftgate.notify import wording
from draftgate.notify.channel import Message
from draftgate.sheet import Section

Block = dict[str, Any]

_HEADER, _SECTION = 150, 3000
ALL_SECTIONS = 10_000  # `msg_blocks_too_long` starts near 13,000 for a whole message


class Layout(NamedTuple):
    blocks: list[Block]
    is_whole: bool


def layout(message: Message) -> Layout:
    """A message has some twenty sections at most, and Slack takes fifty blocks."""
    texts, is_whole = fitted(message.sections)
    link = f"<{escape(message.url)}|{escape(wording.link_label())}>"
    blocks: list[Block] = [
        {"type": "header", "text": plain_text(wording.cut(message.title, _HEADER, size))},
        {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
        *({"type": "section", "text": plain_text(text)} for text in _packed(texts)),
    ]
    if not is_whole:
        blocks.append({"type": "context", "elements": [plain_text(wording.cut_warning())]})
    return Layout(blocks, is_whole)


def fitted(sections: Sequence[Section]) -> tuple[list[str], bool]:
    return wording.fitted(sections, ALL_SECTIONS, _SECTION, size)


def payload(message: Message, blocks: list[Block]) -> dict[str, Any]:
    """`text` is what a phone's notification shows."""
    return {
        "text": escape(message.title),
        "blocks": blocks,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def plain_text(text: str) -> Block:
    return {"type": "plain_text", "text": escape(text), "emoji": False}


def escape(text: str) -> str:
    return html.escape(text, quote=False)  # exactly &, < and >


def size(text: str) -> int:
    """After escaping, and with an emoji as two, which is safe however Slack counts."""
    return len(escape(text).encode("utf-16-le")) // 2


def _packed(texts: list[str]) -> list[str]:
    """Short sections share a block, which keeps the message low."""
    packed: list[str] = []
    for text in texts:
        if packed and size(joined := f"{packed[-1]}\n{text}") <= _SECTION:
            packed[-1] = joined
        else:
            packed.append(text)
    return packed
