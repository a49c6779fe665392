"""Changing a config from a command, and setting up the person who runs that."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from draftgate import private
from draftgate.cli import background
from draftgate.cli.local import with_store
from draftgate.cli.mcp import owner
from draftgate.cli.mcp.editing import TomlFile
from draftgate.cli.mcp.secrets import OURS, REFERENCE
from draftgate.cli.output import say
from draftgate.cli.serve import stop_background
from draftgate.config import Config, find
from draftgate.core.people import REQUESTER
from draftgate.errors import ConfigError
from draftgate.store import Store, searches


class Change:
    """The config and its secrets as they will be."""

    def __init__(self, path: Path) -> None:
        self.before = Config.load(path) if path.exists() else Config.parse("", path)
        self.file, self.secrets = TomlFile(path), TomlFile(self.before.secrets_file)

    @property
    def config(self) -> Config:
        return Config.parse(self.file.text, self.file.path)

    def references(self, names: Iterable[str]) -> dict[str, bool]:
        """The variables that these upstreams use, and whether each has a default."""
        text = json.dumps([self.file.get("upstreams", name) for name in names])
        return {name: bool(default) for name, default in REFERENCE.findall(text)}

    def shared(self) -> dict[str, str]:
        """The secrets that other configs in the folder use, for all have one secrets file."""
        names = set[str]()
        for other in self.file.path.parent.glob("*.toml"):
            with suppress(OSError):
                if other.resolve() != self.file.path.resolve():
                    text = other.read_text("utf-8", errors="replace")
                    names.update(name for name, _ in REFERENCE.findall(text))
        return {name: value for name, value in self.secrets.get().items() if name in names}

    def unused(self, secrets: Iterable[str]) -> list[str]:
        """Of these, those that a command kept and no part of any config uses any more."""
        left = {*secrets} - {name for name, _ in REFERENCE.findall(self.file.text)}
        left -= self.shared().keys()
        return sorted(one for one in left if one.startswith(OURS) and self.secrets.get(one))

    def save(self) -> bool:
        return any([self.secrets.save(keep_mode=False), self.file.save(keep_mode=True)])


def locate(named: Path | None) -> Path:
    try:
        return find(named)
    except ConfigError:
        return owner.own_config()


def editing(path: Path) -> FileLock:
    """Two commands at once would each save the config without the other's change."""
    folder = Config.parse("", path).state_folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    private.make_folder(folder)
    return FileLock(folder / "edit.lock")


def enrol(change: Change) -> None:
    config = change.config
    enrolment = with_store(config, lambda store: owner.enrol(store, config), adds=True)
    if enrolment is None:
        return
    say(enrolment.report)
    approvers = config.defaults.approvers
    if enrolment.is_first and enrolment.is_alone and REQUESTER not in approvers:
        change.file.put("defaults", "approvers", [*approvers, REQUESTER])
        say(
            'Added "requester" to [defaults] approvers: you may confirm your own agent\'s '
            "writes, to every tool whose rules name no other approvers."
        )
    enrolment.save(config.path)


def report_waiting(config: Config, is_void: Callable[[str], bool]) -> None:
    """Tell of the open actions whose tools have gone, or changed."""

    async def waiting(store: Store) -> list[str]:
        return await store.query(lambda connection: searches.open_tools(connection, store.clock()))

    if tools := [tool for tool in with_store(config, waiting) if is_void(tool)]:
        counts = ", ".join(f"{tools.count(tool)} of {tool}" for tool in sorted({*tools}))
        say(f"These calls were waiting, and can no longer run: {counts}.")


def restart(config: Config) -> None:
    """A gateway starts its servers only once."""
    running = stop_background(config.path)
    if running and not running.in_background:
        say(f"Restart `draftgate serve` (process {running.pid}) for this to take effect.")
    elif running:
        background.ensure(config.path)
        say("Restarted the gateway. Open clients carry on with its new tools.")
