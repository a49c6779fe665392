"""Changing the config and the secrets file, and leaving the rest of each as it was written."""

import codecs
import difflib
import re
import tomllib
from pathlib import Path
from typing import Any, cast

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from draftgate import private
from draftgate.canonical import text_of
from draftgate.errors import ConfigError

_BOM = codecs.BOM_UTF8.decode()


class TomlFile:
    """Held in memory until `save`. A file that does not exist is empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        saved = path.read_bytes() if path.exists() else b""
        try:
            self._document = tomlkit.parse(text_of(saved, path).replace("\r\n", "\n"))
        except TOMLKitError as error:
            raise ConfigError(f"{path}: not valid TOML: {error}") from None
        self._bom = _BOM if saved.startswith(codecs.BOM_UTF8) else ""
        self._newline = "\r\n" if b"\r\n" in saved else "\n"
        self._saved = self.text

    @property
    def text(self) -> str:
        return self._document.as_string()

    def get(self, *keys: str) -> Any:
        found: Any = tomllib.loads(self.text)
        for key in keys:
            found = found.get(key) if found else None
        return found

    def put(self, section: str | None, key: str, value: Any) -> None:
        """Set a value, or remove it with None."""
        before, meant = self.text, self.get()
        _assign(meant.setdefault(section, {}) if section else meant, key, value)
        table: Any = self._document.get(section) if section else self._document
        if isinstance(table, InlineTable):
            _assign(table, key, _inline(value))
        elif section and (table is None or isinstance(value, dict)):
            # At the end, for among dotted keys a new [table] would take in those after it.
            addition = tomlkit.dumps({section: {key: value}})
            gap = "\n" if self.text.endswith("\n") else "\n\n"
            self._document = tomlkit.parse(self.text + gap + addition if self.text else addition)
        else:
            _assign(table, key, value)
        if value is None:
            self._document = tomlkit.parse(_with_comments(before, self.text))
        self._require(meant, key)

    def drop(self, section: str, key: str | int) -> None:
        """Remove a table, or one of an array of tables."""
        before, meant, document = self.text, self.get(), cast("Any", self._document)
        del meant[section][key], document[section][key]
        if not meant[section]:  # beside `rules = []`, a later [[rules]] would be an error
            del meant[section], document[section]
        self._document = tomlkit.parse(_with_comments(before, self.text))
        self._require(meant, section)

    def _require(self, meant: dict[str, Any], edited: str) -> None:
        if _pruned(self.get()) != _pruned(meant):
            raise ConfigError(f"{self.path} is laid out so that {edited} must be edited by hand.")

    def save(self, *, keep_mode: bool) -> bool:
        """Returns whether anything had changed."""
        if self.text == self._saved:
            return False
        text = self._bom + self.text.replace("\n", self._newline)
        private.replace(self.path, text, keep_mode=keep_mode)
        return True


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(inner) for key, inner in value.items()})
    return table


def _assign(table: Any, key: str, value: Any) -> None:
    if value is None:
        del table[key]
    elif isinstance(value, list) and key in table and value[: len(table[key])] == table[key]:
        table[key].extend(value[len(table[key]) :])  # which keeps the comments inside it
    else:
        table[key] = value


def _with_comments(before: str, after: str) -> str:
    """Put removed comments back. To tomlkit, those above a table belong to the one before it."""
    changes = difflib.ndiff(before.splitlines(keepends=True), after.splitlines(keepends=True))
    return "".join(line[2:] for line in changes if re.match(r"[ +]|- \s*#", line))


def _pruned(document: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in document.items() if value != {}}
