"""Where a request goes: a host that the config fixes, and a path in which values stay data."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

import httpx2

from draftgate.errors import ConfigError
from draftgate.tools.http.credentials import Credentials, is_secret
from draftgate.tools.http.names import Names, Path
from draftgate.tools.http.pairs import LONGEST
from draftgate.tools.http.templates import (
    Field,
    Fill,
    Part,
    Template,
    Unfit,
    Variable,
    as_text,
    defined,
)

_ORIGIN = re.compile(r"https?://[^/?#\\\s]+")
_AS_WRITTEN = "/%:@!$&'()*+,;="
# Many a server or proxy decodes a path, some twice, and only then looks for its route.
_ESCAPE = re.compile(r"%(?:[0-9a-f]{2}|u[0-9a-f]{4})", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NO_NAME = re.compile(r"[.\s]*(?:;|\Z)|\.+[?#]")  # to some, "..;x" and ".. " are ".."


class Address:
    def __init__(
        self,
        base: str | None,
        url: str,
        names: Names,
        credentials: Credentials,
        slashes_in: Collection[str],
        colons_in: Collection[str],
    ) -> None:
        if base is not None and not url.startswith("/"):
            raise ConfigError("it follows its API's url, so it must start with /.")
        template = Template.read(url, names, is_sent=True)
        template.require_all(names)
        self._slashes_in: set[Path] = {("params", name) for name in slashes_in}
        self._colons_in: set[Path] = {("params", name) for name in colons_in}
        parts = _settled(Template.read(base or "", names, is_sent=True).parts, credentials)
        if base is not None and not _ORIGIN.match(str(parts[0])):
            raise ConfigError("its API's url must start with https:// or http:// and a host.")
        if isinstance(parts[-1], str):
            parts[-1] = parts[-1].rstrip("/")
        parts = _settled([*parts, *template.parts], credentials)
        self._origin = _origin_of(parts)
        parts[0] = str(parts[0]).removeprefix(self._origin)
        self._segments = _segments(parts)
        self.path = Template(parts)
        self.definition = [self._origin, defined(self.path)]
        """All of it but its credentials."""

    def filled(self, values: Mapping[str, Any], fill: Fill) -> str:
        path = "/".join(self._segment(one, values, fill) for one in self._segments)
        self._check_end(values)
        return self._origin + path

    def _check_end(self, values: Mapping[str, Any]) -> None:
        """To many an API, `/orders/1:cancel` is another route than `/orders/1`."""
        end = self.path.parts[-1]
        if not isinstance(end, Field) or end.path[0] != "params":
            return
        if ":" in self._value(end, values) and end.path not in self._colons_in:
            raise Unfit(end.path, "it ends a URL's path, so it cannot hold a colon")

    def _segment(self, parts: list[Part], values: Mapping[str, Any], fill: Fill) -> str:
        sent, meant, last = "", "", None
        for part in parts:
            if isinstance(part, Field):
                text, last = self._value(part, values), part
                sent, meant = sent + quote(text, safe=""), meant + text
            else:
                text = fill(part) if isinstance(part, Variable) else part
                sent, meant = sent + quote(text, safe=_AS_WRITTEN), meant + "-"
        if last and len(parts) > 1:  # two harmless values may make a harmful one
            _check(last, meant, allows_slashes=True)
        return sent

    def _value(self, field: Field, values: Mapping[str, Any]) -> str:
        value = field.required(values)
        if value is None or isinstance(value, dict | list):
            raise Unfit(field.path, "it goes in a URL's path, so it must be text or a number")
        allows_slashes = field.path in self._slashes_in
        _check(field, text := as_text(value), allows_slashes)
        return text


def _check(field: Field, text: str, allows_slashes: bool) -> None:
    if len(text) > LONGEST:  # first, for normalizing a run of accents takes quadratic time
        raise Unfit(field.path, f"it makes a URL of over {LONGEST} characters")
    read = unicodedata.normalize("NFKC", text)  # which makes dots and slashes of their look-alikes
    if "\\" in read or ("/" in read and not allows_slashes):
        why = "hold a slash or a backslash"
    elif any(_NO_NAME.match(piece) for piece in read.split("/")):
        why = "be empty, or nothing but dots"
    elif _ESCAPE.search(read):
        why = "hold an escape such as %2F. Give the character itself"
    elif _CONTROL.search(read):
        why = "hold a control character"
    else:
        return
    raise Unfit(field.path, f"it goes in a URL's path, so it cannot {why}")


def _settled(parts: list[Part], credentials: Credentials) -> list[Part]:
    """With every variable filled in but the path's credentials, and starting with text."""
    settled: list[Part] = [""]
    for part in parts:
        is_in_path = str(settled[0]).count("/") > 2
        if isinstance(part, Variable) and not (is_in_path and is_secret(part)):
            part = credentials.address(part)
        if isinstance(part, str) and isinstance(settled[-1], str):
            settled[-1] += part
        else:
            settled.append(part)
    return settled


def _origin_of(parts: list[Part]) -> str:
    """No error quotes the URL, which may hold a secret."""
    start = str(parts[0])
    if not (found := _ORIGIN.match(start)):
        raise ConfigError("it must start with https:// or http:// and a host, or name an `api`.")
    if found[0] == start and parts[1:]:
        raise ConfigError("the config fixes the host and port, so a field must come after a /.")
    if "@" in found[0]:
        raise ConfigError("give the user and password as basic_auth, under [http_apis.NAME].")
    try:
        url = httpx2.URL(found[0])
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if not url.host or not 0 < (80 if url.port is None else url.port) < 2**16:
        raise ConfigError("its host or port is not valid.")
    return found[0]


def _segments(parts: list[Part]) -> list[list[Part]]:
    segments: list[list[Part]] = [[]]
    for part in parts:
        if not isinstance(part, str):
            segments[-1].append(part)
            continue
        if re.search(r"[?#\\\s]", part):
            raise ConfigError("it cannot hold ?, #, \\ or a space. Put a query under `query`.")
        first, *others = part.split("/")
        segments[-1] += [first] if first else []
        segments += ([other] if other else [] for other in others)
    if ["."] in segments or [".."] in segments:
        raise ConfigError("write its path without . and .. in it.")
    return segments
