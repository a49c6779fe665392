"""Adding and removing upstreams. Nothing is saved until the whole change is known to load."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer
from filelock import FileLock

from draftgate import private
from draftgate.cli import background
from draftgate.cli.local import with_store
from draftgate.cli.mcp import clients, owner, trial
from draftgate.cli.mcp.editing import TomlFile
from draftgate.cli.mcp.entries import Entry, with_path
from draftgate.cli.mcp.secrets import OURS, REFERENCE, Secrets
from draftgate.cli.output import say
from draftgate.cli.serve import stop_background
from draftgate.config import Config, find
from draftgate.core.lint import suggest
from draftgate.core.people import REQUESTER
from draftgate.errors import ConfigError


class _Change:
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

    def save(self) -> bool:
        return any([self.secrets.save(keep_mode=False), self.file.save(keep_mode=True)])


def add(entries: list[Entry], named: Path | None) -> None:
    path, names = _locate(named), [entry.name for entry in entries]
    with _editing(path):
        change = _Change(path)
        secrets = Secrets(taken=change.references(change.before.upstreams.keys() - names))
        for entry in entries:
            _put(change, entry.name, entry.table(secrets))
        for name, value in secrets.values.items():
            if change.secrets.get(name) != value:
                change.secrets.put(None, name, value)

        say(f"Starting {', '.join(names)} once, to see the tools.")
        reports, writes = trial.run(change.file.text, path, secrets.values, names)
        _enrol(change)
        has_changed = change.save()
        for report in reports:
            say(report)
        say(f"Saved in {path}." if has_changed else f"{path} already had this.")
        _report_secrets(change, secrets, names)
        _report_approvers(change.config, names, writes)
        if has_changed:
            _restart(change.config)
    typer.echo(err=True)
    typer.echo(clients.instructions(change.config))


def remove(name: str, named: Path | None) -> None:
    path = Config.load(named).path
    with _editing(path):
        change = _Change(path)
        if name not in change.before.upstreams:
            raise ConfigError(
                f"{path} has no upstream {name}. {suggest(name, change.before.upstreams)}"
            )
        used = change.references([name]).keys()
        change.file.put("upstreams", name, None)
        for secret in used - change.references(change.config.upstreams).keys():
            if secret.startswith(OURS) and change.secrets.get(secret) is not None:
                change.secrets.put(None, secret, None)
        trial.run(change.file.text, path, {}, [])  # a rule may still name one of its tools
        change.save()
        say(f"Removed {name} from {path}.")
        _restart(change.config)


def _locate(named: Path | None) -> Path:
    try:
        return find(named)
    except ConfigError:
        return owner.own_config()


def _editing(path: Path) -> FileLock:
    """Two commands at once would each save the config without the other's change."""
    folder = Config.parse("", path).state_folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    private.make_folder(folder)
    return FileLock(folder / "edit.lock")


def _put(change: _Change, name: str, table: dict[str, Any]) -> None:
    existing = change.file.get("upstreams", name)
    if existing is None:
        return change.file.put("upstreams", name, with_path(table))
    if "PATH" not in table.get("env", {}):
        existing.get("env", {}).pop("PATH", None)
    if differing := [key for key, value in table.items() if existing.get(key) != value]:
        raise ConfigError(
            f"{change.file.path} already has an upstream {name}, with another {differing[0]}. "
            f"Choose another name, or first run `draftgate mcp remove {name}`."
        )
    return None


def _enrol(change: _Change) -> None:
    config = change.config
    enrolment = with_store(config, lambda store: owner.enrol(store, config))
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


def _report_approvers(config: Config, names: list[str], writes: list[str]) -> None:
    approvers = config.defaults.approvers
    if not writes or REQUESTER in approvers:
        return
    say(
        "Others may use this config, so who approves is unchanged: unless a rule says otherwise, "
        f"your agent's writes wait for someone else with the role {' or '.join(approvers)}. To "
        "let each person confirm their own, add this rule to it, and run `draftgate stop`:"
    )
    name = f"confirm your own writes to {', '.join(names)}"
    rule = {"name": name, "tools": writes, "decision": "review", "approvers": [REQUESTER]}
    lines = (f"  {key} = {json.dumps(value)}" for key, value in rule.items())
    typer.echo("\n".join(["", "  [[rules]]", *lines, ""]), err=True)
    if config.path != (own := owner.own_config()):
        say(f"Or keep servers to yourself: add them with --config {shlex.quote(str(own))}.")


def _report_secrets(change: _Change, secrets: Secrets, names: list[str]) -> None:
    file = change.secrets.path
    if secrets.values:
        say(f"Secret values are in {file}, as {', '.join(secrets.values)}.")
    for name, has_default in change.references(names).items():
        if not has_default and change.secrets.get(name) is None:
            say(
                f"${{{name}}} comes from this shell. A client that lacks it cannot start the "
                f'gateway, unless you add {name} = "..." to {file}.'
            )


def _restart(config: Config) -> None:
    """A gateway reads its config only when it starts."""
    running = stop_background(config.path)
    if running and not running.in_background:
        say(f"Restart `draftgate serve` (process {running.pid}) for this to take effect.")
    elif running and (config.upstreams or config.tools):
        background.ensure(config.path)
        say("Restarted the gateway. Open clients carry on with its new tools.")
