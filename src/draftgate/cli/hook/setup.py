"""Installing the hooks. Nothing is saved until the whole change is known to load."""

import shlex
from pathlib import Path

import tomlkit
import typer

from draftgate.adapters.claude.timing import DEFAULT_WAIT, HOOK_TIMEOUT, checked_wait
from draftgate.adapters.claude.tools import DECLARED, Free, Json
from draftgate.cli.hook.commands import Scope
from draftgate.cli.hook.running import AFTER
from draftgate.cli.hook.settings import Settings, path_of
from draftgate.cli.mcp import owner
from draftgate.cli.mcp.changing import Change, editing, enrol, locate, restart
from draftgate.cli.output import say
from draftgate.client import Client
from draftgate.core.people import REQUESTER
from draftgate.errors import ConfigError
from draftgate.tools.catalog import Catalog


def install(scope: Scope, names: list[str], wait: int, url: str | None, named: Path | None) -> None:
    free, settings = Free(names), Settings(path_of(scope))
    _require_hooks_to_run()
    place = _checked(url) if url else locate(named)
    options = [f"--free={name}" for name in names]
    options += [f"--wait={wait}"] * (checked_wait(wait) != DEFAULT_WAIT)
    program = ["draftgate"] if scope is Scope.PROJECT else owner.own_command()
    command = shlex.join([*program, "hook", "run", *options]) + _naming(place, scope)
    settings.set_hooks(_hooks(command, free, wait))

    tools = {name: table for name, table in DECLARED.items() if name not in free}
    if isinstance(place, Path):
        _configure(place, tools)
    else:
        _say_what_is_needed(tools)
    has_changed = settings.save()
    say(
        f"Saved the hooks in {settings.path}." if has_changed else f"{settings.path} had the hooks."
    )
    if scope is Scope.PROJECT:
        say("Whoever shares that file needs draftgate on their PATH, and this command run once.")
    say(
        "Start Claude Code again. A tool of another MCP server is refused until the config has "
        "its [agent_tools.NAME], or --free names it."
    )
    if isinstance(place, Path):
        say(f"To see and approve what waits: draftgate inbox --config {shlex.quote(str(place))}")


def uninstall(scope: Scope) -> None:
    settings = Settings(path_of(scope))
    settings.set_hooks({})
    had_any = settings.save()
    say(
        f"Removed the hooks from {settings.path}."
        if had_any
        else f"{settings.path} has no hooks of draftgate's."
    )


def _checked(url: str) -> str:
    """As the client takes it, and so with no password in it."""
    with Client(url, "unused") as client:
        return client.url


def _require_hooks_to_run() -> None:
    for scope in (Scope.LOCAL, Scope.PROJECT, Scope.USER):  # the first to say counts
        settings = Settings(path_of(scope))
        if settings.values.get("disableAllHooks") is False:
            return
        if settings.values.get("disableAllHooks"):
            raise ConfigError(f"{settings.path} has disableAllHooks, so nothing would be gated.")


def _naming(place: str | Path, scope: Scope) -> str:
    """The option that names the gateway. A file for git holds no path of this machine's."""
    if isinstance(place, str):
        return f" --url {shlex.quote(place)}"
    if scope is not Scope.PROJECT:
        return f" --config {shlex.quote(str(place))}"
    if place == owner.own_config():
        return ""
    if not (place := place.resolve()).is_relative_to(Path.cwd()):
        raise ConfigError(f"{place} is outside this project, so others lack it. Use --scope local.")
    return (
        f' --config "$CLAUDE_PROJECT_DIR"/{shlex.quote(place.relative_to(Path.cwd()).as_posix())}'
    )


def _hooks(command: str, free: Free, wait: int) -> dict[str, Json]:
    before = {
        "type": "command",
        # Also where draftgate is gone or cannot start, and Claude Code is too old for onFailure.
        "command": f"{command} || exit 2",
        "onFailure": "block",
        "timeout": wait + HOOK_TIMEOUT,
        "statusMessage": "Waiting for approval in the draftgate inbox",
    }
    after = {"type": "command", "command": command, "timeout": HOOK_TIMEOUT}
    groups: dict[str, Json] = {"PreToolUse": {"hooks": [before]}}
    groups |= {event: {"hooks": [after]} for event in AFTER}
    return {
        event: {"matcher": free.matcher, **group} if "ToolUse" in event else group
        for event, group in groups.items()
    }


def _configure(path: Path, tools: dict[str, Json]) -> None:
    with editing(path):
        change = Change(path)
        added = [name for name in tools if name not in change.before.agent_tools]
        for name in added:
            change.file.put("agent_tools", name, tools[name])
        Catalog(change.config)  # a name may be taken
        enrol(change)
        if change.save():
            say(f"Added {', '.join(added) or 'that'} to {path}.")
            restart(change.config)
    if REQUESTER not in (approvers := change.config.defaults.approvers):
        say(
            "Others may use this config, so who approves is unchanged: unless a rule says "
            f"otherwise, each call waits for someone else with the role {' or '.join(approvers)}."
        )


def _say_what_is_needed(tools: dict[str, Json]) -> None:
    say("Start Claude Code with an agent's token in DRAFTGATE_TOKEN. The gateway's config needs:")
    typer.echo(tomlkit.dumps({"agent_tools": tools}))
