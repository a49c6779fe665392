"""Loading the pack that an upstream names, and what its steps may ask of that upstream."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcp import MCPError

from draftgate import packs
from draftgate.canonical import JsonObject, digest, plain
from draftgate.config import Config
from draftgate.errors import ConfigError
from draftgate.packing import Pack, PackedTool, Protected, Reply
from draftgate.tools.modules import import_from, syntax
from draftgate.upstreams.link import Link


@dataclass(frozen=True, slots=True)
class LoadedPack:
    module: str
    tools: dict[str, PackedTool]
    version: str


def module_of(name: str) -> str:
    is_shipped = name in {one.name for one in pkgutil.iter_modules(packs.__path__)}
    return f"{packs.__name__}.{name}" if is_shipped else name


def load_pack(config: Config, name: str) -> LoadedPack:
    module_name = module_of(name)
    module, (pack, *others) = import_from(config, module_name, Pack, "Pack")
    if others:
        raise ConfigError(f"{name} holds more than one Pack. Give each a module of its own.")
    steps = [
        step for one in pack.tools.values() for step in (one.draft_step, one.verify_step) if step
    ]
    for step in steps:
        if not inspect.iscoroutinefunction(step) or len(inspect.signature(step).parameters) != 2:
            raise ConfigError(f"write {step.__name__} as `async def`, with two parameters.")
    parts = (sys.modules[one] for one in sorted(sys.modules) if one.startswith(f"{module_name}."))
    sources = dict.fromkeys(filter(None, (module, *parts, *map(inspect.getmodule, steps))))
    return LoadedPack(module_name, pack.tools, digest("".join(map(syntax, sources)).encode()))


class Reader:
    """The `Upstream` that steps are given."""

    def __init__(
        self, link: Link, protected: Protected, is_read: Callable[[str, JsonObject], bool]
    ) -> None:
        self.name, self.folder, self.protected = link.name, link.folder, protected
        self._link, self._is_read = link, is_read

    async def read(self, tool: str, /, **arguments: Any) -> Reply:
        given = plain(arguments, "arguments")
        connection = await self._link.connected()
        if not self._is_read(tool, given):
            raise PermissionError(f"{tool} is not known to be a read, so a step may not call it.")
        try:
            answer = await connection.request("tools/call", {"name": tool, "arguments": given})
        except MCPError as error:
            answer = {"content": [{"type": "text", "text": error.message}], "isError": True}
        is_error = answer.get("isError", False) or "content" not in answer
        if is_error:  # a step is likely to pass this on to the agent
            answer = self._link.secrets.hide(answer)
        return Reply(answer.get("content", []), answer.get("structuredContent"), is_error)
