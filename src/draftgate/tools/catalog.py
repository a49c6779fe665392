"""The tools that a config names, each with its policy and its tenants."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from draftgate.authoring import ToolDefinition
from draftgate.config import Config, ToolSettings
from draftgate.core.lint import suggest
from draftgate.core.policy import Policy, compile_policies
from draftgate.errors import ConfigError
from draftgate.tools import Tool
from draftgate.tools.python import PythonTool

Definition = ToolDefinition[..., Any]


@dataclass(frozen=True, slots=True)
class Served:
    tool: Tool
    policy: Policy
    tenants: frozenset[str]


class Catalog:
    def __init__(self, config: Config, extra: Iterable[Definition] = ()) -> None:
        try:
            tools = self._build([*_import_all(config), *extra])
            if name := min(config.tool.keys() - tools.keys(), default=None):
                raise ConfigError(f"[tool.{name}] names no tool. {suggest(name, tools)}")
            specs = [tool.spec for tool in tools.values()]
            policies = compile_policies(config.rules, config.defaults.approvers, specs)
        except ConfigError as error:
            raise ConfigError(f"{config.path}: {error}") from error.__cause__
        self._served = {
            name: Served(
                tool,
                policies[name],
                frozenset(config.tool.get(name, ToolSettings()).tenants or ["default"]),
            )
            for name, tool in tools.items()
        }

    def find(self, tenant: str, name: str) -> Served | None:
        served = self._served.get(name)
        return served if served and tenant in served.tenants else None

    def serving(self, tenant: str) -> list[Served]:
        return [served for _, served in sorted(self._served.items()) if tenant in served.tenants]

    def _build(self, definitions: list[Definition]) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        for definition in dict.fromkeys(definitions):  # one module may import another's tool
            try:
                tool = PythonTool(definition)
            except ConfigError as error:
                raise ConfigError(f"tool {definition.function.__name__}: {error}") from None
            if tool.spec.name in tools:
                raise ConfigError(f"two tools are named {tool.spec.name!r}. Rename one.")
            tools[tool.spec.name] = tool
        return tools


def _import_all(config: Config) -> Iterator[Definition]:
    folder = str(config.path.parent)
    if config.tools and folder not in sys.path:
        sys.path.insert(0, folder)
    for name in config.tools:
        try:
            module = importlib.import_module(name)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                nearby = [file.stem for file in config.path.parent.glob("*.py")]
                raise ConfigError(f"there is no module {name!r}. {suggest(name, nearby)}") from None
            raise ConfigError(f"importing {name} raised {error!r}.") from error
        found = [value for value in vars(module).values() if isinstance(value, ToolDefinition)]
        if not found and name in sys.stdlib_module_names:
            raise ConfigError(f"{name} is also a module of Python's own. Rename your file.")
        if not found:
            raise ConfigError(f"{name} ({module.__file__}) has no function marked with @tool.")
        yield from found
