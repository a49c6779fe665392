"""Hiding the gateway's credentials in what a target answers."""

import base64
import html
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from draftgate.canonical import encode

HIDDEN = "[hidden by draftgate]"
SOUNDS_SECRET = re.compile(r"auth|cookie|credential|key|passw|secret|token", re.IGNORECASE)

_SCHEME = re.compile(r"^(basic|bearer|token) +", re.IGNORECASE)
_IN_A_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_WORD = r"(?:(?<![^\W_])|(?<=%[0-9A-F]{{2}})){}(?![^\W_])"  # also after an escape such as %20
_SHORTEST = 8  # hiding "true" or "main" would garble answers, and keep no secret
_SHORTEST_SURE = 4


class Hider:
    """It is told the secrets one by one, and hides all that it has been told."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._sure: set[str] = set()
        self._finder: _Finder | None = None

    def keep(self, secret: str, is_sure: bool = False) -> None:
        """One that `is_sure` to be a credential is hidden even if short, as a whole word."""
        if secret not in (self._sure if is_sure else self._secrets):
            self._secrets.add(secret)
            if is_sure:
                self._sure.add(secret)
            self._finder = None
            self.keep_passwords_in(secret)

    def keep_passwords_in(self, text: str) -> None:
        """Those of its URLs, as they are written and as they are meant."""
        for password in _IN_A_URL.findall(text):
            self.keep(password, is_sure=True)
            self.keep(unquote(password), is_sure=True)

    def keep_header(self, value: str, is_sure: bool = True) -> None:
        """With the parts that a target might name on their own."""
        self.keep(token := _SCHEME.sub("", value), is_sure)
        for cookie in re.findall(r"=([^;=]+)", token) if is_sure else ():
            self.keep(cookie)
        if value.lower().startswith("basic "):
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                self.keep(password or user, is_sure=True)

    def hide(self, value: Any) -> Any:
        """Plain JSON with no secret in its text."""
        self._finder = self._finder or _Finder(self._secrets, self._sure)
        return self._finder.hide(value)


class _Finder:
    def __init__(self, secrets: Iterable[str], sure: Iterable[str]) -> None:
        spellings = {one for text in secrets if len(text) >= _SHORTEST for one in _spellings(text)}
        # The longest first, for one secret may be part of another.
        self._spellings = sorted(spellings, key=len, reverse=True)
        short = (text for text in sure if _SHORTEST_SURE <= len(text) < _SHORTEST)
        words = sorted({one for text in short for one in _spellings(text)}, key=len, reverse=True)
        self._words = [re.compile(_WORD.format(re.escape(word))) for word in words]
        self._in_json = {encode(spelling)[1:-1] for spelling in (*spellings, *words)}

    def hide(self, value: Any) -> Any:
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


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    in_a_url = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    return {secret, in_json, in_json.replace("/", r"\/"), html.escape(secret), *in_a_url}
