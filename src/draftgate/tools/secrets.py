"""Hiding the gateway's credentials in what a target answers."""

import html
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from draftgate.canonical import encode

HIDDEN = "[hidden by draftgate]"
SOUNDS_SECRET = re.compile(r"auth|cookie|credential|key|passw|secret|token", re.IGNORECASE)

_IN_A_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_WORD = r"(?:(?<![^\W_])|(?<=%[0-9A-F]{{2}})){}(?![^\W_])"  # also after an escape such as %20
_SHORTEST = 8  # hiding "true" or "main" would garble answers, and keep no secret
_SHORTEST_SURE = 4


class Hider:
    def __init__(self, secrets: Iterable[str], sure: Iterable[str] = ()) -> None:
        """Those that are `sure` to be secrets are hidden even if short, but only as whole words."""
        spellings = {one for text in secrets if len(text) >= _SHORTEST for one in _spellings(text)}
        # The longest first, for one secret may be part of another.
        self._spellings = sorted(spellings, key=len, reverse=True)
        short = (text for text in sure if _SHORTEST_SURE <= len(text) < _SHORTEST)
        words = sorted({one for text in short for one in _spellings(text)}, key=len, reverse=True)
        self._words = [re.compile(_WORD.format(re.escape(word))) for word in words]
        self._in_json = {encode(spelling)[1:-1] for spelling in (*spellings, *words)}

    def hide(self, value: Any) -> Any:
        """Plain JSON with no secret in its text."""
        if not self._in_json:
            return value
        written = encode(value)
        return self._hide(value) if any(one in written for one in self._in_json) else value

    def _hide(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._hide(key): self._hide(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._hide(member) for member in value]
        if isinstance(value, str):
            for spelling in self._spellings:
                value = value.replace(spelling, HIDDEN)
            for word in self._words:
                value = word.sub(HIDDEN, value)
        return HIDDEN if type(value) is int and encode(value) in self._in_json else value


def without_scheme(header: str) -> str:
    return re.sub(r"(?i)^(basic|bearer|token) +", "", header)


def passwords_in(text: str) -> set[str]:
    """Those of its URLs, as they are written and as they are meant."""
    return {one for password in _IN_A_URL.findall(text) for one in (password, unquote(password))}


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    in_a_url = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    return {secret, in_json, in_json.replace("/", r"\/"), html.escape(secret), *in_a_url}
