"""A server as a person names it, and as the config will hold it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from draftgate.cli.mcp.secrets import Secrets

KEYS = ("command", "cwd", "url", "prefix", "pack", "trust_annotations", "env", "headers")
"""Those of `[upstreams.NAME]` that an `Entry` decides."""

# What may stand before a reference server's name and still run it on this machine's files.
_LAUNCHER = re.compile(r"npx|npm|pnpm|pnpx|yarn|bunx?|node|uvx?|pipx|python[\d.]*|py|env|cmd")
_LAUNCHER_WORDS = {"dlx", "exec", "run", "tool", "x", "/c"}
_TAKE_A_VALUE = {
    *("-p", "--package", "--from", "--spec", "--with", "--python"),
    *("--directory", "--project", "--registry", "--index", "--index-url"),
}
_PROJECT_FILES = ("node_modules", ".npmrc")  # which decide what npx runs
_VERSION = r"((@|[=<>~]=).*)?"
_PACKS = {
    "filesystem": re.compile(
        rf"@modelcontextprotocol/server-filesystem{_VERSION}|(.*/)?mcp-server-filesystem"
        r"|.*/@modelcontextprotocol/server-filesystem/dist/index\.js"
    ),
    "git": re.compile(rf"(.*/)?mcp[-_]server[-_]git{_VERSION}"),
}


@dataclass(frozen=True)
class Entry:
    name: str
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: Path = field(default_factory=Path.cwd)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    prefix: str = ""
    pack: str | None = None
    trust_annotations: bool = False

    def table(self, secrets: Secrets) -> dict[str, Any]:
        """Its `[upstreams.NAME]`, with each secret value moved to `secrets`."""
        keep, pack = secrets.keeper(self.name), self.pack or recognise(self.command)
        table = {
            "command": keep.command(self.command),
            "cwd": self._needs_cwd() and str(self.cwd),
            "url": keep.url(self.url),
            "prefix": self.prefix,
            "pack": None if pack == "none" else pack,
            "trust_annotations": self.trust_annotations,
            "env": {key: keep.setting(key, value) for key, value in self.env.items()},
            "headers": {key: keep.setting(key, value) for key, value in self.headers.items()},
        }
        return {key: value for key, value in table.items() if value}

    def _needs_cwd(self) -> bool:
        """A folder that is saved can never move. But any other server may use its own, unasked."""
        if not recognise(self.command):
            return bool(self.command)
        words = [*self.command, *self.env.values(), *_PROJECT_FILES]
        paths = (
            PurePath(part) for word in words for part in (word, word.partition("=")[2]) if part
        )
        return "run" in self.command or any(
            not path.is_absolute() and os.path.lexists(self.cwd / path) for path in paths
        )


def with_path(table: dict[str, Any]) -> dict[str, Any]:
    """Pin the PATH that works now, for a desktop client starts the gateway with a bare one."""
    if "command" not in table:
        return table
    folders = [path for path in dict.fromkeys(os.get_exec_path()) if PurePath(path).is_absolute()]
    return {**table, "env": {"PATH": os.pathsep.join(folders), **table.get("env", {})}}


def recognise(command: list[str]) -> str | None:
    """The pack for a reference server. None in a container or over SSH, where its paths differ."""
    return _pack_among(iter(command))


def served_folders(command: list[str]) -> list[str] | None:
    """Those that the reference filesystem server is given. None for any other server."""
    words = iter(command)
    if _pack_among(words) != "filesystem":
        return None
    return [word for word in words if not word.startswith("-")]


def _pack_among(words: Iterator[str]) -> str | None:
    """Takes words up to the server's name."""
    for word in words:
        program = re.sub(r"\.(exe|cmd)$", "", word.replace("\\", "/"))
        if word in _TAKE_A_VALUE:
            next(words, None)
        elif not (
            word.startswith("-")
            or word in _LAUNCHER_WORDS
            or re.match(r"[A-Z_]+=", word)
            or _LAUNCHER.fullmatch(PurePath(program).name)
        ):
            return next((pack for pack, name in _PACKS.items() if name.fullmatch(program)), None)
    return None
