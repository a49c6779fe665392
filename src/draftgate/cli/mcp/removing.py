"""Taking an upstream out of a config, and saying what that leaves behind."""

from dataclasses import dataclass
from pathlib import Path

from draftgate.cli.mcp import clients, trial
from draftgate.cli.mcp.changing import Change, editing, report_waiting, restart
from draftgate.cli.output import say
from draftgate.config import Config
from draftgate.core.lint import suggest
from draftgate.errors import ConfigError


@dataclass(frozen=True)
class _Orphan:
    """A part of the config that would be about no tool."""

    section: str
    key: str | int
    label: str


def remove(name: str, named: Path | None, *, with_rules: bool) -> None:
    path = Config.load(named).path
    with editing(path):
        change = Change(path)
        if name not in change.before.upstreams:
            raise ConfigError(
                f"{path} has no upstream {name}. {suggest(name, change.before.upstreams)}"
            )
        used = change.references([name])
        change.file.put("upstreams", name, None)

        left = trial.tools_of(change.config)
        orphans = _orphans(change.config, left)
        labels = ", ".join(one.label for one in orphans)
        if orphans and not with_rules:
            raise ConfigError(
                f"Without {name}, these would be about no tool: {labels}. Add --with-rules to "
                f"remove them too, or keep them with `draftgate mcp add {name} --replace`.\n"
                "Nothing was changed."
            )
        for orphan in reversed(orphans):  # so that each index still holds
            change.file.drop(orphan.section, orphan.key)
        if (config := change.config).rules or config.budgets or config.tool or config.channels:
            try:
                trial.run(change.file.text, path, {}, [])
            except ConfigError as error:
                raise ConfigError(
                    f"{error} If that is about a tool of {name}, edit it out first."
                ) from None
        change.save()
        for secret in change.unused(used):  # only now that no saved config needs them
            change.secrets.put(None, secret, None)
        change.secrets.save(keep_mode=False)
        say(f"Removed {name} from {path}" + (f", with {labels}." if orphans else "."))
        report_waiting(config, lambda tool: not left.may_match(tool))
        restart(config)
    if not config.names_tools:
        say(clients.FAREWELL)


def _orphans(config: Config, left: trial.Tools) -> list[_Orphan]:
    clauses = [
        _Orphan(section, index, f'{section[:-1]} "{clause.name}"')
        for section, listed in (("rules", config.rules), ("budgets", config.budgets))
        for index, clause in enumerate(listed)
        if not any(map(left.may_match, clause.tools))
    ]
    tools = (tool for tool in config.tool if not left.may_match(tool))
    return [*clauses, *(_Orphan("tool", tool, f"[tool.{tool}]") for tool in tools)]
