"""The MCP servers behind the gateway. Their tools go into the catalog like any others."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import anyio

from draftgate import private
from draftgate.canonical import JsonObject
from draftgate.config import Config, ToolSettings
from draftgate.errors import ConfigError
from draftgate.extras import needed
from draftgate.hushing import hushed
from draftgate.tools.catalog import Catalog
from draftgate.tools.modules import own_paths

with needed("mcp"):
    from mcp.server.subscriptions import InMemorySubscriptionBus
    from mcp.shared.subscriptions import ServerEvent, ToolsListChanged

    from draftgate.upstreams.link import Link
    from draftgate.upstreams.packs import LoadedPack, Reader, load_pack
    from draftgate.upstreams.relay import Relay
    from draftgate.upstreams.shares import Share
    from draftgate.upstreams.tool import UpstreamTool

log = logging.getLogger(__name__)

_START_WITHIN = 10  # seconds. A slower upstream joins later.
_LONGEST_NAME = 128


class Upstreams:
    def __init__(self, config: Config, catalog: Catalog) -> None:
        self._config, self._catalog = config, catalog
        self.links: dict[str, Link] = {}
        self._packs: dict[str, LoadedPack] = {}
        for name, settings in config.upstreams.items():
            with config.blamed(f"[upstreams.{name}]: "):
                self.links[name] = Link(name, config, self._on_tools, self._on_event)
                if settings.pack:
                    self._packs[name] = load_pack(config, settings.pack)
        modules = [*config.tools, *(pack.module for pack in self._packs.values())]
        self._protected = own_paths(config, modules, catalog.definitions)
        self._shares = {name: Share(link) for name, link in self.links.items()}
        self._tools: dict[str, dict[str, UpstreamTool]] = {}  # by upstream, then its name for each
        self._has_started = False
        self.events: dict[str, InMemorySubscriptionBus] = defaultdict(InMemorySubscriptionBus)
        """What has changed, by tenant."""

    def relay(self, tenant: str) -> Relay:
        """The resources and prompts that a tenant is served."""
        return Relay(
            [
                self._shares[name]
                for name, settings in self._config.upstreams.items()
                if tenant in settings.tenants and not settings.only_tools
            ]
        )

    async def start(
        self, tag: Callable[[str, bytes], str] = lambda *_: "", needed: Collection[str] = ()
    ) -> None:
        """Raises `ConfigError` if the config does not fit the tools of those that come up.

        `tag` names some content without giving it away. Those `needed` are given their whole
        `timeout`.
        """
        private.make_folder(self._config.state_folder)
        self._scope = anyio.CancelScope()
        for link in self.links.values():
            link.reset(tag)
        self._running = asyncio.create_task(self._run())
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_WITHIN):
                for link in self.links.values():
                    await link.tried.wait()
        for name in needed:
            await self.links[name].tried.wait()
        for link in self.links.values():
            if not link.tried.is_set():
                log.warning(
                    "Upstream %s has not answered yet, and will join when it does.", link.name
                )
        listed = [link for link in self.links.values() if link.tools is not None]
        self._catalog.offer({link.name: self._build(link) for link in listed})
        self._has_started = True

    async def stop(self) -> None:
        self._has_started = False
        self._scope.cancel()  # unlike cancelling the task, this lets each process be ended in order
        await self._running

    async def _run(self) -> None:
        with self._scope, hushed():
            async with anyio.create_task_group() as tasks:
                for link in self.links.values():
                    tasks.start_soon(link.keep_up)

    async def _on_tools(self, link: Link) -> None:
        if not self._has_started:
            return
        tools: list[UpstreamTool] = []
        names = {definition["name"] for definition in link.tools or ()}
        if gone := sorted(self._tools.get(link.name, {}).keys() - names):
            log.warning(
                "Upstream %s no longer has %s. Check rules that name them.", link.name, gone
            )
        try:
            tools = self._build(link)
            self._catalog.offer({link.name: tools})
        except ConfigError as error:
            log.error("New and changed tools of upstream %s are withheld. %s", link.name, error)
            self._catalog.withhold(link.name, tools, error)
        others = (self._settings(tool.spec.name).tenants or () for tool in tools)
        for tenant in set(link.settings.tenants).union(*others):
            await self.events[tenant].publish(ToolsListChanged())

    async def _on_event(self, link: Link, event: ServerEvent) -> None:
        self._shares[link.name].notice(event)
        for tenant in () if link.settings.only_tools else link.settings.tenants:
            await self.events[tenant].publish(event)

    def _build(self, link: Link) -> list[UpstreamTool]:
        pack, definitions = self._packs.get(link.name), link.tools or []
        reader = Reader(link, self._protected, partial(self._is_read, link.name))
        built: list[tuple[str, UpstreamTool]] = []
        with self._config.blamed(f"[upstreams.{link.name}]: "):
            if pack and not any(one["name"] in pack.tools for one in definitions):
                raise ConfigError(f"pack {link.settings.pack} knows none of this server's tools.")
            for definition in definitions:
                name = link.settings.prefix + definition["name"]
                try:
                    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
                        raise ValueError("its name is not valid")
                    tool = UpstreamTool(link, definition, pack, reader, self._settings(name).traits)
                    built.append((definition["name"], tool))
                except ValueError as error:
                    cause = link.secrets.hide(str(error).partition("\n")[0])
                    log.warning("%.200r of upstream %s is left out: %.200s", name, link.name, cause)
        self._tools[link.name] = dict(built)
        return [tool for _, tool in built]

    def _settings(self, tool: str) -> ToolSettings:
        return self._config.tool.get(tool, ToolSettings())

    def _is_read(self, upstream: str, name: str, arguments: JsonObject) -> bool:
        tool = self._tools[upstream].get(name)
        return tool is not None and tool.given(arguments).spec.effect == "read"
