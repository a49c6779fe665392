"""Opening a gateway, joining its parts together, and closing it."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from draftgate.authoring import ToolDefinition
from draftgate.config import Config
from draftgate.errors import ConfigError, Unavailable
from draftgate.gateway.amendments import Amendments
from draftgate.gateway.erasing import Erasure
from draftgate.gateway.executor import Executor
from draftgate.gateway.nodes import SUPERSEDED, ThisNode, is_dead
from draftgate.gateway.pauses import Pauses
from draftgate.gateway.presenting import action_view
from draftgate.gateway.proposals import Proposals
from draftgate.gateway.reconciler import Reconciler
from draftgate.gateway.sinks import Sinks
from draftgate.gateway.waiters import Waiters
from draftgate.gateway.workers import Workers
from draftgate.identity import Administration, Passkeys, People, Tokens
from draftgate.monitoring.monitor import Monitor
from draftgate.notify import Notifier
from draftgate.notify.routing import check_tools, enqueue
from draftgate.store import Clock, Store, system_clock
from draftgate.store.batch import NO_TENANT, Batch
from draftgate.store.key import read_key
from draftgate.tools.catalog import Catalog

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from draftgate.identity.single_sign_on import SingleSignOn
    from draftgate.upstreams import Upstreams

log = logging.getLogger(__name__)


class Reloaded(NamedTuple):
    is_active: bool
    """Whether the config's rules now decide."""
    remarks: list[str]


class Lifecycle:
    people: People
    tokens: Tokens
    passkeys: Passkeys
    administration: Administration
    single_sign_on: "SingleSignOn | None" = None
    store: Store

    def __init__(
        self,
        config: Config | str | Path | None = None,
        *,
        tools: Iterable[ToolDefinition[..., Any]] = (),
        clock: Clock = system_clock,
        tracer_provider: "TracerProvider | None" = None,
    ) -> None:
        """Load the config and the tools, its own and these, and check the rules against them."""
        self.config = config if isinstance(config, Config) else Config.load(config)
        self.url = self.config.server.url
        """Where people reach the inbox."""
        self.port: int | None = None
        """The one that `serve` listens on."""
        self.address: str | None = None
        """Its host and port."""
        self.clock = clock
        self.monitor = Monitor(tracer_provider)
        self.is_open = False
        self.on_other_tools: dict[str, list[Callable[[], Awaitable[None]]]] = defaultdict(list)
        """For each tenant, whom to tell when a reload changes its list of tools."""
        self._catalog = Catalog(self.config, tools)
        self.upstreams = _upstreams(self.config, self._catalog)

    async def __aenter__(self) -> Self:
        self.store = store = await asyncio.to_thread(Store, self.config, self.clock)
        self.clock, config, catalog = store.clock, self.config, self._catalog
        self._node = node = ThisNode(store, catalog, config, self.address)
        try:
            self.monitor.start(config, store)
            check_tools(config, catalog.versions())
            catalog.http.require_credentials()
            self.notifier = notifier = Notifier(
                store, config, node.id, is_dead=is_dead, present=action_view, url=lambda: self.url
            )
            self.sinks = Sinks(store, config)
            if self.upstreams:
                await self.upstreams.start(store.key.tag)
            self._open_sign_in()
            await node.join()
        except BaseException:
            node.unlock()
            await self._close()
            raise
        self.people = People(store)
        """Adds and disables people and agents, and sets their roles."""
        self.tokens = Tokens(store)
        """Makes, checks and revokes their tokens."""
        self._waiters = Waiters(store)
        self._executor = executor = Executor(store, catalog, node, config, self.monitor)
        self._proposals = Proposals(store, catalog, node, executor, config)
        self._amendments = Amendments(store, node, executor, self._proposals)
        self._pauses, self._reloading = Pauses(store), asyncio.Lock()
        store.writer.before_commit = self._before_commit
        store.writer.after_commit = self._after_commit
        reconciler = Reconciler(store, catalog, node, executor, config)
        self._workers = Workers(
            store, node, executor, reconciler, self._waiters, notifier, self.sinks, config
        )
        self.is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        """Wait for running writes, give other steps one lease to finish, and close the database."""
        self.is_open = False
        try:
            await self._workers.stop()
        finally:
            self.release_waiters()
            await self._close()

    def _open_sign_in(self) -> None:
        store, settings = self.store, self.config.sign_in
        self.passkeys = Passkeys(store, lambda: self.url, settings)
        self.administration = Administration(
            store,
            lambda: self.url,
            settings,
            lambda: any(one.passkey for one in (*self.config.rules, *self.config.budgets)),
        )
        if settings:
            from draftgate.identity.single_sign_on import SingleSignOn  # which loads Authlib

            self.single_sign_on = SingleSignOn(store, lambda: self.url, self.config, settings)

    async def _close(self) -> None:
        try:
            await self._disconnect()
        finally:
            await self.store.close()
            await self.monitor.close()

    async def _disconnect(self) -> None:
        await self._catalog.http.close()
        if self.upstreams:
            await self.upstreams.stop()

    @asynccontextmanager
    async def inspected(self) -> AsyncIterator[Catalog]:
        """The tools and their policies, upstreams' included, with no database and no node."""
        try:
            if self.upstreams and self.config.key_file.exists():  # their versions depend on it
                await self.upstreams.start(read_key(self.config.key_file).tag)
            elif self.upstreams:
                await self.upstreams.start()
            yield self._catalog
        finally:
            await self._disconnect()

    async def reload(self, config: Config | None = None) -> Reloaded:
        """Take on the rules, budgets, defaults and modes of this config, or of the file as it is.

        If that raises, the old ones stay.
        """
        async with self._reloading:
            given = config or await asyncio.to_thread(Config.load, self.config.path)
            _require_the_same_tools(self.config, given)
            new, listed = self.config.with_rules_of(given), self._listings()
            waiting = " and ".join(_changes(new.model_dump(), given.model_dump()))
            remarks = [f"What changed in {waiting} waits for a restart."] if waiting else []
            self._catalog.try_out(new)
            self._catalog.adopt(new)
            try:
                is_active = await self._node.adopt(new)
            except Exception:
                self._catalog.adopt(self.config)
                raise
            self.config = new
            self._catalog.readmit()
            with suppress(Unavailable):  # the next beat tries again
                await self._node.note_policies()
                remarks += await self._node.left_behind() if is_active else []
        if not is_active:
            remarks.append(SUPERSEDED)
        for remark in remarks:
            log.warning(remark)
        for tenant in {tenant for tenant, *_ in listed ^ self._listings()}:
            for tell in self.on_other_tools.get(tenant, ()):
                await tell()
        return Reloaded(is_active, remarks)

    @property
    def node_id(self) -> str:
        """As `draftgate node list` shows it, while the gateway is open."""
        return self._node.id

    def _listings(self) -> set[tuple[str, str, str, str]]:
        return {
            (tenant, served.tool.spec.name, served.tool.spec.version, served.policy.mode)
            for served in self._catalog.every()
            for tenant in served.tenants
        }

    @property
    def stopping(self) -> asyncio.Event:
        """Set once nothing should wait any longer."""
        return self._waiters.released

    def release_waiters(self) -> None:
        """End every wait with how things stand, as a server does before it stops."""
        self._waiters.release()

    async def sweep(self) -> None:
        """Do now what the sweeper does by itself every `execution.sweep_every`."""
        await self._node.beat()
        await self._workers.sweep()

    async def seal(self) -> None:
        """Do now what the sealer does by itself every `audit.seal_every`."""
        await self._workers.sealer.seal()

    @property
    def erasure(self) -> Erasure:
        return self._workers.erasure

    async def retain(self) -> None:
        """Do now what retention does by itself every minute."""
        await self._workers.retain()

    async def drain(self) -> None:
        """Wait until this gateway has nothing running."""
        await self._workers.drain()

    async def check_ready(self) -> None:
        """Raise `Unavailable` unless this node can take a proposal."""
        if not self.is_open or self.stopping.is_set():
            raise Unavailable("The gateway is not open, or is shutting down.")
        await self.store.search(NO_TENANT, self._node.require_active_rules)

    def _before_commit(self, batch: Batch) -> None:
        self._executor.hand_over(batch)
        enqueue(batch, self.config.channels)

    def _after_commit(self, batch: Batch) -> None:
        for follow_up in batch.follow_ups:
            follow_up()
        self._waiters.announce(batch)
        self.monitor.committed(batch)


def _require_the_same_tools(old: Config, new: Config) -> None:
    """Tools are served until a restart. Their rules must not go before they do."""
    gone = [module for module in old.tools if module not in new.tools]
    gone += (f"agent tool {name}" for name in old.agent_tools if name not in new.agent_tools)
    for name, stated in old.http_tools.items():
        if name not in new.http_tools:
            gone.append(f"HTTP tool {name}")
        elif stated.undo and not new.http_tools[name].undo:
            gone.append(f"the undo of HTTP tool {name}")
    for name, settings in old.upstreams.items():
        if name not in new.upstreams or new.upstreams[name].prefix != settings.prefix:
            gone.append(f"upstream {name} as it was")
    if gone:
        raise ConfigError(
            f"{new.path}: only a restart stops serving {' and '.join(gone)}. Restart, or keep it "
            'and set mode = "disabled" for its tools.'
        )


def _changes(old: dict[str, Any], new: dict[str, Any], above: str = "") -> Iterator[str]:
    """The keys that differ, and never their values, which may be secrets."""
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _changes(before, after, f"{above}{key}.")
        elif before != after:
            yield above + key


def _upstreams(config: Config, catalog: Catalog) -> "Upstreams | None":
    if not config.upstreams:
        return None
    from draftgate.upstreams import Upstreams

    return Upstreams(config, catalog)
