"""Adding upstreams. Nothing is saved until the whole change is known to load."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

import typer

from draftgate import private
from draftgate.cli.mcp import clients, owner, trial
from draftgate.cli.mcp.changing import Change, editing, enrol, locate, report_waiting, restart
from draftgate.cli.mcp.entries import KEYS, Entry, with_path
from draftgate.cli.mcp.secrets import Secrets
from draftgate.cli.output import say
from draftgate.cli.presence import Presence
from draftgate.config import Config
from draftgate.core.people import REQUESTER
from draftgate.errors import ConfigError
from draftgate.upstreams import network


def add(entries: list[Entry], named: Path | None, *, replace: bool = False) -> None:
    path, names = locate(named), [entry.name for entry in entries]
    with editing(path):
        change = Change(path)
        taken = change.references(change.before.upstreams.keys() - names)
        secrets = Secrets(taken, change.shared())
        used = change.references(names)
        for entry in entries:
            (_replace if replace else _put)(change, entry.name, entry.table(secrets))
        for name, value in secrets.values.items():
            if change.secrets.get(name) != value:
                change.secrets.put(None, name, value)

        say(f"Starting {', '.join(names)} once, to see the tools.")
        reports, writes = trial.run(change.file.text, path, secrets.values, names)
        enrol(change)
        has_changed = change.save()
        for report in reports:
            say(report)
        say(f"Saved in {path}." if has_changed else f"{path} already had this.")
        _report_secrets(change, secrets, names)
        for name in change.unused(used):  # an option may be forgotten, and this the only copy
            say(f"The config no longer uses {name}. Its value stays in {change.secrets.path}.")
        _report_approvers(change.config, names, writes)
        if replace and has_changed:
            report_waiting(change.config, writes.__contains__)
        if _save_network(path) or has_changed:
            restart(change.config)
    typer.echo(err=True)
    typer.echo(clients.instructions(change.config))


def _replace(change: Change, name: str, table: dict[str, Any]) -> None:
    """Keep what no option can say, such as whom it serves."""
    existing = change.file.get("upstreams", name) or {}
    table = {key: value for key, value in existing.items() if key not in KEYS} | with_path(table)
    if table != existing:
        if existing:
            change.file.drop("upstreams", name)
        change.file.put("upstreams", name, table)


def _put(change: Change, name: str, table: dict[str, Any]) -> None:
    existing = change.file.get("upstreams", name)
    if existing is None:
        return change.file.put("upstreams", name, with_path(table))
    if "PATH" not in table.get("env", {}):
        existing.get("env", {}).pop("PATH", None)
    if differing := [key for key, value in table.items() if existing.get(key) != value]:
        raise ConfigError(
            f"{change.file.path} already has an upstream {name}, with another {differing[0]}. "
            "Choose another name, or use `draftgate mcp add --replace`, which keeps the rules."
        )
    return None


def _save_network(path: Path) -> bool:
    """For the background gateway, whoever starts it. Returns whether that changes anything."""
    presence, settings = Presence(path), network.settings_in(os.environ)
    if settings == presence.network():
        return False
    private.replace(presence.network_file, json.dumps(settings, indent=2) + "\n")
    say(f"This shell's CA and proxy settings are now those in {presence.network_file}.")
    return True


def _report_approvers(config: Config, names: list[str], writes: list[str]) -> None:
    approvers = config.defaults.approvers
    if not writes or REQUESTER in approvers:
        return
    say(
        "Others may use this config, so who approves is unchanged: unless a rule says otherwise, "
        f"your agent's writes wait for someone else with the role {' or '.join(approvers)}. To "
        "let each person confirm their own, add this rule to it, and run `draftgate reload`:"
    )
    name = f"confirm your own writes to {', '.join(names)}"
    rule = {"name": name, "tools": writes, "decision": "review", "approvers": [REQUESTER]}
    lines = (f"  {key} = {json.dumps(value)}" for key, value in rule.items())
    typer.echo("\n".join(["", "  [[rules]]", *lines, ""]), err=True)
    if config.path != (own := owner.own_config()):
        say(f"Or keep servers to yourself: add them with --config {shlex.quote(str(own))}.")


def _report_secrets(change: Change, secrets: Secrets, names: list[str]) -> None:
    file = change.secrets.path
    if secrets.values:
        say(f"Secret values are in {file}, as {', '.join(secrets.values)}.")
    for name, has_default in change.references(names).items():
        if not has_default and change.secrets.get(name) is None:
            say(
                f"${{{name}}} comes from this shell. A client that lacks it cannot start the "
                f'gateway, unless you add {name} = "..." to {file}.'
            )
