"""The tools that are served, each with its policy and its tenants.

An upstream's tools come and go. None is served before the config has been checked against it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from draftgate.authoring import ToolDefinition
from draftgate.canonical import JsonObject
from draftgate.config import Config, ToolSettings
from draftgate.core.compiling import BrokenRule, Compiler
from draftgate.core.drafts import ToolSpec
from draftgate.core.lint import suggest
from draftgate.core.people import DEFAULT_TENANT
from draftgate.core.policy import Policy
from draftgate.core.rules import Rule
from draftgate.errors import ConfigError
from draftgate.names import OWN_TOOLS, portable
from draftgate.states import Mode
from draftgate.tools import Tool
from draftgate.tools.agents import AgentTool
from draftgate.tools.http import HttpTools
from draftgate.tools.modules import import_from
from draftgate.tools.python import PythonTool
from draftgate.tools.undoing import UndoTool, undo_name

Definition = ToolDefinition[..., Any]


@dataclass(frozen=True, slots=True)
class Served:
    tool: Tool
    policy: Policy
    tenants: frozenset[str]

    def given(self, input: JsonObject) -> "Served":
        tool = self.tool.given(input)
        if tool is self.tool:
            return self
        return replace(self, tool=tool, policy=self.policy.about(tool.spec))


class Catalog:
    def __init__(self, config: Config, extra: Iterable[Definition] = ()) -> None:
        self._config = config
        self._served: dict[str, Served] = {}
        self._listed_as: dict[str, str] = {}
        self._seen: dict[str, ToolSpec] = {}  # a rule may go on naming a tool that has gone
        self._unheard = set(config.upstreams)
        self._bars: dict[str, Rule] = {}  # by the upstream whose listing called for it
        self._withheld: dict[str, Sequence[Tool]] = {}  # listings that other rules might admit
        with config.blamed():
            imported = (
                definition
                for name in config.tools
                for definition in import_from(
                    config, name, ToolDefinition, "function marked with @tool"
                )[1]
            )
            # One module may import another's tool.
            found = dict.fromkeys([*imported, *extra])
            undos = {one.undo_tool for one in found}  # these are reached only through their tools
            self.definitions: list[Definition] = [one for one in found if one not in undos]
            tools = [tool for one in self.definitions for tool in self._build(one)]
            self.http = HttpTools(config)
            self._serve([*tools, *self._declared(), *self.http.tools], self._unheard)

    def find(self, tenant: str, name: str) -> Served | None:
        served = self._served.get(name)
        return served if served and tenant in served.tenants else None

    def listed_as(self, tenant: str, portable_name: str) -> Served | None:
        return self.find(tenant, self._listed_as.get(portable_name, portable_name))

    def serving(self, tenant: str) -> list[Served]:
        """The tools that callers can propose."""
        offered = (one for one in self.every() if one.policy.mode != "disabled")
        return [one for one in offered if tenant in one.tenants and not one.tool.spec.undoes]

    def every(self) -> list[Served]:
        return [served for _, served in sorted(self._served.items())]

    def version_of(self, name: str) -> str | None:
        served = self._served.get(name)
        return served.tool.spec.version if served else None

    def versions(self) -> dict[str, str]:
        return {name: served.tool.spec.version for name, served in self._served.items()}

    def is_unheard(self, upstream: str) -> bool:
        return upstream in self._unheard

    def awaited(self, tenant: str, name: str) -> str | None:
        """An upstream that has not listed its tools yet, and may have this one."""
        for upstream in sorted(self._unheard):
            prefix = self._config.upstreams[upstream].prefix
            if name.startswith(prefix) and tenant in self._tenants(name, upstream):
                return upstream
        return None

    def offer(self, listings: Mapping[str, Sequence[Tool]]) -> None:
        """Replace these upstreams' tools, or raise `ConfigError` and change nothing."""
        kept = (one.tool for one in self._served.values() if one.tool.spec.upstream not in listings)
        offered = (tool for tools in listings.values() for tool in tools)
        with self._config.blamed():
            self._serve([*kept, *offered], self._unheard - listings.keys())
        self._withheld = {name: one for name, one in self._withheld.items() if name not in listings}

    def try_out(self, config: Config) -> None:
        """Raise `ConfigError` unless these rules fit the tools, those that are withheld too."""
        trial = copy(self)
        trial._config = config
        trial.offer(self._withheld)

    def readmit(self) -> None:
        """Serve what earlier rules caused to be withheld."""
        with suppress(ConfigError):
            self.offer(self._withheld)

    def adopt(self, config: Config) -> None:
        """Serve the same tools under other rules, or raise `ConfigError` and change nothing."""
        before, self._config = self._config, config
        try:
            self.offer({})
        except ConfigError:
            self._config = before
            raise

    def withhold(self, upstream: str, listing: Sequence[Tool], refusal: ConfigError) -> None:
        """Of a listing that was refused, go on serving only what has not changed.

        If it shows that a guarding rule, so far taken on trust, is broken, then nobody knows
        which tools that rule was meant for. So every call is denied.
        """
        broken = refusal.clause if isinstance(refusal, BrokenRule) else None
        self._withheld.pop(upstream, None)
        if broken:
            self._withheld[upstream] = listing
        only_allows = isinstance(broken, Rule) and broken.decision == "allow"
        if broken and not only_allows and self.is_unheard(upstream):
            name = f"{broken.name} (broken: the gateway's log says how)"
            self._bars[upstream] = Rule(name=name, tools=["*"], decision="deny")
        versions = {(tool.spec.name, tool.spec.version) for tool in listing}
        kept = [
            tool
            for tool in (served.tool for served in self._served.values())
            if tool.spec.upstream != upstream or (tool.spec.name, tool.spec.version) in versions
        ]
        self._serve(kept, self._unheard)

    def _serve(self, tools: list[Tool], unheard: set[str]) -> None:
        config, specs = self._config, [tool.spec for tool in tools]
        listed_as = _portable_names(specs)
        seen = self._seen | {spec.name: spec for spec in specs}
        awaited = tuple(config.upstreams[upstream].prefix for upstream in unheard)
        for name in sorted(config.tool.keys() - seen.keys()):
            if not name.startswith(awaited):
                raise ConfigError(f"[tool.{name}] names no tool. {suggest(name, seen)}")
        bars = (bar for upstream, bar in self._bars.items() if upstream in unheard)
        compiler = Compiler([*seen.values()], awaited)
        rules = [compiler.rule(rule) for rule in (*bars, *config.rules)]
        budgets = [compiler.budget(budget) for budget in config.budgets]

        def served(tool: Tool) -> Served:
            spec = tool.spec
            policy = Policy(
                spec,
                [one for one in rules if one.rule.names(spec.name)],
                [one for one in budgets if one.budget.names(spec.name)],
                config.defaults.approvers,
                self._mode(spec),
            )
            return Served(tool, policy, self._tenants(spec.undoes or spec.name, spec.upstream))

        # One assignment, because the writer's thread reads it.
        self._served = {tool.spec.name: served(tool) for tool in tools}
        self._listed_as, self._seen, self._unheard = listed_as, seen, unheard

    def _mode(self, spec: ToolSpec) -> Mode:
        inherited = self._settings(spec.undoes).mode if spec.undoes else None
        return self._settings(spec.name).mode or inherited or "enabled"

    def _tenants(self, name: str, upstream: str | None) -> frozenset[str]:
        if (tenants := self._settings(name).tenants) is not None:
            return frozenset(tenants)
        return frozenset(self._config.upstreams[upstream].tenants if upstream else [DEFAULT_TENANT])

    def _build(self, definition: Definition) -> list[Tool]:
        name = definition.options.get("name", definition.function.__name__)
        try:
            tool = PythonTool(definition, self._settings(name).traits)
            if (undo := definition.undo_tool) is None:
                return [tool]
            return [tool, UndoTool(tool, undo, self._settings(undo_name(name)).traits)]
        except ConfigError as error:
            raise ConfigError(f"tool {definition.function.__name__}: {error}") from None

    def _declared(self) -> Iterator[Tool]:
        for name, stated in self._config.agent_tools.items():
            try:
                yield AgentTool(name, stated, self._settings(name).traits)
            except ConfigError as error:
                raise ConfigError(f"[agent_tools.{name}] {error}") from None

    def _settings(self, name: str) -> ToolSettings:
        return self._config.tool.get(name, ToolSettings())


def _portable_names(specs: list[ToolSpec]) -> dict[str, str]:
    """Each tool's own name, by the one that MCP clients know it by."""
    taken: dict[str, ToolSpec] = {}
    for spec in specs:
        name = portable(spec.name)
        if name in taken or name in OWN_TOOLS:
            raise ConfigError(f"two tools are named {name!r}. {_way_out(taken.get(name), spec)}")
        taken[name] = spec
    return {name: spec.name for name, spec in taken.items()}


def _way_out(first: ToolSpec | None, second: ToolSpec) -> str:
    if own := next((one for one in (first, second) if one and one.by_agent), None):
        return f"An agent's tool may never pass for another, so rename [agent_tools.{own.name}]."
    owners = [one.upstream for one in (first, second) if one and one.upstream]
    if not owners:
        return "Rename one."
    if first and first.upstream == second.upstream:
        return f"Upstream {first.upstream} lists both {first.name!r} and {second.name!r}."
    places = " or ".join(f"[upstreams.{owner}]" for owner in owners)
    return f'Set a prefix, such as "{owners[-1]}_", in {places}.'
