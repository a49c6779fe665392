"""Untrusted text and values as HTML. Whatever an agent or a tool wrote goes through here."""

import re
from datetime import UTC, datetime
from html import escape
from typing import Any

from markupsafe import Markup

from draftgate.canonical import encode, every_value, size
from draftgate.display import SPELLED, exact_json, has_lines, visible
from draftgate.languages import spoken
from draftgate.sheet import short_first

# Past these a table stops helping, and indentation could multiply a page's size. Nothing is cut.
_DEEPEST_TABLE = 3
_DEEPEST_WITH_LINES = 8  # as JSON, a text of several lines would be all escapes
_LARGEST_LAID_OUT = 50_000  # bytes
_MOST_LAID_OUT = 5_000  # values, in something larger that holds such texts
_LARGEST_REPEATED = 500  # bytes
_MOST_HIGHLIGHTS = 5_000
_MOST_LINES = 50_000  # browsers clip a page that is millions of pixels tall

_LONGEST_INLINE = 60  # characters; on a phone, longer text gets the whole width

RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RTL_WORDS = re.compile(f"[{RTL}](?:[{RTL} \u200c\u200d]*[{RTL}])?")
_STARTS_RTL = re.compile(rf"[\W_]*[{RTL}]")
_LATIN_OR_DIGIT = re.compile(r"[\dA-Za-zÀ-ÖØ-öø-ɏ]")


def line(words: str) -> Markup:
    """Text that should be one line, such as a name or a summary. A newline is spelled out."""
    return _shown(visible(words))


def text(words: str) -> Markup:
    if words.count("\n") > _MOST_LINES:
        return json(words)
    return _shown(visible(words, multiline=True))


def spelled(words: str) -> Markup:
    """A line of a sheet, whose invisible characters have been spelled out already."""
    return _shown(words, is_prose=False)


def value(data: Any, depth: int = 0) -> Markup:
    """A JSON value for reading. Only strings are quoted, so "5000" is never taken for 5000."""
    if isinstance(data, str):
        if data.count("\n") > _MOST_LINES:
            return json(data)
        kind = "string long" if len(data) > _LONGEST_INLINE or "\n" in data else "string"
        shown = _shown(visible(data, multiline=True), is_prose=False)
        return Markup('<span class="{}"><i>"</i>{}<i>"</i></span>').format(kind, shown)
    if not data or not isinstance(data, dict | list):
        return Markup('<code class="literal">{}</code>').format(exact_json(data))
    if not _suits_a_table(data, depth):
        return json(data)
    if isinstance(data, list):
        items = (Markup("<li>{}</li>").format(value(item, depth + 1)) for item in data)
        return Markup('<ol class="items">{}</ol>').format(Markup().join(items))
    row = Markup("<div><dt>{}</dt><dd>{}</dd></div>")
    rows = (row.format(line(key), value(member, depth + 1)) for key, member in short_first(data))
    return Markup('<dl class="members">{}</dl>').format(Markup().join(rows))


def with_line_ends(source: str) -> Markup:
    """In a command, a new line is not one that has wrapped."""
    marked = value(source).replace("\n", Markup('<i class="eol"></i>\n'), _MOST_HIGHLIGHTS)
    return Markup('<div class="script">{}</div>').format(marked)


def is_brief(data: Any) -> bool:
    """Whether a value is worth repeating beside a link to the action that shows it whole."""
    return size(data) <= _LARGEST_REPEATED


def json(data: Any) -> Markup:
    source = exact_json(data, indent=2 if _is_small(data) else None)
    return Markup(f"<pre>{_isolate_rtl(escape(source, quote=False))}</pre>")


def time(moment: datetime) -> Markup:
    """In UTC, which shell.js turns into the reader's own time."""
    utc = moment.astimezone(UTC)
    day = f"{utc.day} {utc:%b %Y}," if spoken() == "en" else f"{utc:%Y-%m-%d}"
    words = f"{day} {utc:%H:%M:%S} UTC"
    return Markup('<time datetime="{}">{}</time>').format(utc.isoformat("T", "seconds"), words)


def _shown(words: str, is_prose: bool = True) -> Markup:
    """Only prose may run right to left, and only if that turns no figures or Latin words around."""
    html = escape(words, quote=False)
    if not (is_prose and _STARTS_RTL.match(words)) or _LATIN_OR_DIGIT.search(words):
        html = _isolate_rtl(html)
    html = SPELLED.sub(r"<mark>\g<0></mark>", html, _MOST_HIGHLIGHTS)
    return Markup(f'<bdi class="text">{html}</bdi>')


def _isolate_rtl(html: str) -> str:
    """Keep an Arabic or Hebrew name from reordering the numbers that follow it."""
    return html if html.isascii() else _RTL_WORDS.sub(lambda words: f"<bdi>{words[0]}</bdi>", html)


def _suits_a_table(data: Any, depth: int) -> bool:
    if depth < _DEEPEST_TABLE and _is_small(data):
        return True
    return (
        depth < _DEEPEST_WITH_LINES
        and len(every_value(data, _MOST_LAID_OUT)) <= _MOST_LAID_OUT
        and has_lines(data)
        and encode(data).count(rb"\n") <= _MOST_LINES
    )


def _is_small(data: Any) -> bool:
    return size(data) <= _LARGEST_LAID_OUT
