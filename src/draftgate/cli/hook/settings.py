"""A settings file of Claude Code's. All but draftgate's own hooks stays as it was."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any

from draftgate import private
from draftgate.adapters.claude.tools import Json
from draftgate.canonical import text_of
from draftgate.cli.hook.commands import Scope
from draftgate.errors import ConfigError

_BOM = codecs.BOM_UTF8.decode()
_OURS = re.compile(r"draftgate(\.cli|\.exe)?'? hook run\b")


def path_of(scope: Scope) -> Path:
    if scope is Scope.USER:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")
    name = "settings.json" if scope is Scope.PROJECT else "settings.local.json"
    return Path.cwd() / ".claude" / name


class Settings:
    """Held in memory until `save`. A file that does not exist is empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        saved = path.read_bytes() if path.exists() else b""
        self._saved = text_of(saved, path)
        self._bom = _BOM if saved.startswith(codecs.BOM_UTF8) else ""
        try:
            self.values = self._parse()
            json.dumps(self.values, allow_nan=False)  # Python reads NaN, and 1e999 as Infinity
        except ValueError as error:  # Claude Code would ignore the file too, and so the hooks
            raise ConfigError(f"{path}: not valid JSON: {error}") from None
        if not _has_the_shape(self.values):
            raise ConfigError(f"{path} is not laid out as Claude Code's settings are. Mend it.")

    def set_hooks(self, groups: dict[str, Json]) -> None:
        """Put these, one for each event, where any earlier ones of draftgate's were."""
        hooks = self.values.get("hooks", {})
        had_any = bool(hooks)
        for event in dict.fromkeys([*hooks, *groups]):
            before = hooks.get(event, [])
            after = _replaced(before, groups.get(event))
            hooks[event] = after
            if before and not after:
                del hooks[event]
        if hooks:
            self.values["hooks"] = hooks
        elif had_any:
            del self.values["hooks"]

    def save(self) -> bool:
        """Returns whether anything had changed."""
        saved = self._saved
        if self.values == self._parse():
            return False
        indent = found[0] if (found := re.search(r"(?<=\n)[ \t]+(?=\")", saved)) else "  "
        text = json.dumps(self.values, indent=indent, ensure_ascii=False) + "\n"
        text = text.replace("\n", "\r\n" if "\r\n" in saved else "\n")
        # Half of a surrogate pair can only be written as the escape that it was.
        text = text.encode(errors="backslashreplace").decode()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        private.replace(self.path, self._bom + text, keep_mode=True)
        return True

    def _parse(self) -> Any:
        return json.loads(self._saved.rstrip() or "{}")


def _replaced(groups: list[Json], ours: Json | None) -> list[Json]:
    kept, new = [], [ours] if ours else []
    for group in groups:
        others = [one for one in group["hooks"] if not _OURS.search(str(one.get("command")))]
        if others == group["hooks"]:
            kept.append(group)
            continue
        kept += [group | {"hooks": others}] * bool(others) + new
        new = []
    return kept + new


def _has_the_shape(values: Any) -> bool:
    def are_objects(found: Any) -> bool:
        return isinstance(found, list) and all(isinstance(one, dict) for one in found)

    hooks = values.get("hooks", {}) if isinstance(values, dict) else None
    return isinstance(hooks, dict) and all(
        are_objects(groups) and all(are_objects(group.get("hooks")) for group in groups)
        for groups in hooks.values()
    )
