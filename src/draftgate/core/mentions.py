"""The names that an expression spells out.

CEL compares text exactly, and `Alice` and `alice` are one person. A rule that spells her otherwise
than she was added would pass her by, so it cannot be evaluated for her, and that denies.
"""

import operator
import re
from collections.abc import Callable

from draftgate.canonical import fold

_TEXT = r"""(?:"[^"\\]*"|'[^'\\]*')"""
_WHO = r"""(?<![\w.])(?P<who>agent\b|requester(?:\s*\.\s*name\b|\[\s*["']name["']\s*\]))"""
_TESTS: dict[str, Callable[[str, str], bool]] = {
    rf"{_WHO}\s*[=!]=\s*(?P<texts>{_TEXT})": operator.eq,
    rf"(?P<texts>{_TEXT})\s*[=!]=\s*{_WHO}(?!\s*\.)": operator.eq,
    rf"{_WHO}\s+in\s*\[(?P<texts>(?:\s*{_TEXT}\s*,?)+)": operator.eq,
    rf"{_WHO}\s*\.\s*startsWith\(\s*(?P<texts>{_TEXT})": str.startswith,
    rf"{_WHO}\s*\.\s*endsWith\(\s*(?P<texts>{_TEXT})": str.endswith,
    rf"{_WHO}\s*\.\s*contains\(\s*(?P<texts>{_TEXT})": operator.contains,
}
_COMMENT = re.compile(rf"({_TEXT})|//.*")


def misspelling(source: str, requester: str, agent: str) -> str | None:
    """What is wrong, if the expression names one of these two, and only in another spelling."""
    source = _COMMENT.sub(r"\1", source)
    for is_agent, name in ((False, requester), (True, agent)):
        meant = [
            (text[1:-1], test(name, text[1:-1]))
            for pattern, test in _TESTS.items()
            for found in re.finditer(pattern, source)
            if (found["who"] == "agent") == is_agent
            for text in re.findall(_TEXT, found["texts"])
            if test(fold(name), fold(text[1:-1]))
        ]
        if meant and not any(is_exact for _, is_exact in meant):
            return f"it has {meant[0][0]!r}, but the name is spelled {name!r}"
    return None
