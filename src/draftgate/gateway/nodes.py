"""This gateway among its equals. There is no leader: the database holds all that they share."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from filelock import lock_descriptor
from msgspec.structs import replace

from draftgate import private
from draftgate.audit.policies import keep_text, note_versions
from draftgate.config import Config
from draftgate.core.action import Action, Straggler
from draftgate.core.nodes import ActiveRules, Node
from draftgate.core.policy import Policy
from draftgate.errors import ConfigError, InvalidInput, NotFound, Unavailable
from draftgate.store import Store
from draftgate.store.batch import ACTIVE, NO_TENANT, Batch
from draftgate.tools.catalog import Catalog
from draftgate.views import NodeView

log = logging.getLogger(__name__)

_REMEMBERED = timedelta(days=7)  # longer than any action is checked for
SUPERSEDED = (
    "Other rules have replaced this node's, so it authorizes nothing. Give it the current config "
    "and run `draftgate reload` or, to go back, `draftgate node activate-rules`."
)


class Nodes:
    """What an operator asks."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def all(self) -> list[NodeView]:
        def job(batch: Batch) -> list[NodeView]:
            nodes = sorted(batch.nodes.all().values(), key=lambda node: node.started_at)
            return [_view(batch, node) for node in reversed(nodes)]

        return await self._store.search(NO_TENANT, job)

    async def declare_stopped(self, node_id: str) -> NodeView:
        """Vouch that a silent node's process is gone for good, and so will send nothing more."""

        def job(batch: Batch) -> NodeView:
            if (node := batch.nodes.get(node_id)) is None:
                raise NotFound("There is no node with that id. `draftgate node list` shows them.")
            if node.is_live(batch.now):
                raise InvalidInput.at("node", "it is still being heard from. Stop it first")
            return _view(batch, _stop(batch, node))

        return await self._store.write(NO_TENANT, job)

    async def activate_rules(self, config: Config) -> None:
        """Go back to rules that others have replaced."""
        await self._store.write(NO_TENANT, lambda batch: _activate(batch, config.rules_digest))


class ThisNode:
    def __init__(
        self, store: Store, catalog: Catalog, config: Config, address: str | None = None
    ) -> None:
        self.id, self._address = f"node_{secrets.token_hex(8)}", address
        self.running: Callable[[], list[tuple[str, int]]] = list
        self._store, self._catalog, self._config = store, catalog, config
        self._rules, self._started_at = config.rules_digest, store.clock()
        self._leaving: str | None = None  # the rules that a reload is replacing
        self.had_active_rules = True
        """When a transaction last asked."""
        self._has_said_superseded = False
        self._noted: set[tuple[str, Policy]] = set()
        self._lock: tuple[str, int] | None = None
        self._descriptor: int | None = None

    async def join(self) -> None:
        with suppress(OSError, ConfigError):  # without it, only an operator can say that it died
            private.make_folder(self._config.state_folder)
            (folder := self._config.state_folder / "nodes").mkdir(mode=0o700, exist_ok=True)
            self._descriptor = os.open(folder / self.id, os.O_RDWR | os.O_CREAT, 0o600)
            if lock_descriptor(self._descriptor, blocking=False):
                self._lock = (str(folder / self.id), os.fstat(self._descriptor).st_ino)
        await self.beat(is_first=True)

    async def beat(self, is_first: bool = False) -> None:
        """Say what this node has and runs, and mark those that it can see are dead."""
        known = await self._store.search(NO_TENANT, lambda batch: [*batch.nodes.all().values()])
        dead = await asyncio.to_thread(lambda: [node for node in known if is_dead(node)])
        long_ago, tools = self._store.clock() - _REMEMBERED, self._catalog.versions()
        old = [node for node in known if node.stopped and node.seen_at < long_ago]

        def job(batch: Batch) -> tuple[bool, list[str]]:
            for node in dead:
                _stop(batch, node)
            for node in old:
                batch.nodes.put(node.id, None)
            batch.nodes.put(self.id, self._record(batch.now, tools))
            if batch.rules.get(ACTIVE) is None or (is_first and self._has_newer_rules(batch)):
                _activate(batch, self._rules)
                batch.flush()
                return True, _left_behind(batch, self._rules)
            return self.has_active_rules(batch), []

        self._announce(*await self._store.write(NO_TENANT, job))
        await self.note_policies()
        for node in old:  # until now its file could tell a restored backup that it had stopped
            _remove_lock(node.lock)

    async def note_policies(self) -> None:
        """Have each tenant's log say which rules count. An upstream's tools come at any time."""
        served = self._catalog.every()
        current = {(tenant, one.policy) for one in served for tenant in one.tenants}

        def job(batch: Batch) -> bool:
            if is_active := self.has_active_rules(batch):
                note_versions(batch, (one.policy for one in served if batch.tenant in one.tenants))
            return is_active

        tenants = {tenant for tenant, _ in current - self._noted}
        if all(await asyncio.gather(*(self._store.write(tenant, job) for tenant in tenants))):
            self._noted = current

    def keep_text(self, batch: Batch, policy: Policy) -> None:
        """For a proposal, which may come before the next beat or be another form of its tool."""
        if (batch.tenant, policy) not in self._noted:
            keep_text(batch, policy)

    async def adopt(self, config: Config) -> bool:
        """Take on these rules, and say whether they now count for every node.

        A node whose rules were replaced can no more bring old ones back than by restarting.
        """
        self._leaving, self._rules = self._rules, config.rules_digest

        def job(batch: Batch) -> bool:
            batch.nodes.put(self.id, self._record(batch.now, self._catalog.versions()))
            if is_active := self.has_active_rules(batch) or self._has_newer_rules(batch):
                _activate(batch, config.rules_digest)
            return is_active

        try:
            self.had_active_rules = await self._store.write(NO_TENANT, job)
            self._has_said_superseded = not self.had_active_rules  # its caller says so
            return self.had_active_rules
        except Exception:
            self._rules = self._leaving
            raise
        finally:
            self._leaving = None

    async def leave(self) -> None:
        """Call it only once no attempt is running."""
        try:
            await self._store.write(
                NO_TENANT, lambda batch: _stop(batch, self._record(batch.now, {}))
            )
        except Unavailable:
            pass  # its lock file will tell
        finally:
            self.unlock()

    def unlock(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    async def left_behind(self) -> list[str]:
        """A line about the live nodes that have other rules than this one, if there are any."""
        return await self._store.search(NO_TENANT, lambda batch: _left_behind(batch, self._rules))

    def _announce(self, is_active: bool, remarks: list[str]) -> None:
        if not (is_active or self._has_said_superseded):
            log.warning(SUPERSEDED)
        self._has_said_superseded = not is_active
        for remark in remarks:
            log.warning(remark)

    # In a transaction

    def has_active_rules(self, batch: Batch) -> bool:
        active = batch.rules.get(ACTIVE)
        self.had_active_rules = active is not None and active.digest in (self._rules, self._leaving)
        return self.had_active_rules

    def require_active_rules(self, batch: Batch) -> None:
        if not self.has_active_rules(batch):
            raise Unavailable(
                "Newer rules have replaced this node's, so it authorizes nothing. Ask another "
                "node, or give this one the current config and run `draftgate reload`.",
                superseded=True,
            )

    def leaves_to_peers(self, batch: Batch, action: Action) -> bool:
        """Whether another node should take the action on: this one's rules or tool will not do."""
        terms = action.terms
        if not self.has_active_rules(batch):
            return True
        if self._catalog.version_of(terms.tool) == terms.tool_version:
            return False
        return any(
            node.id != self.id and node.tools.get(terms.tool) == terms.tool_version
            for node in _live(batch, self._rules)
        )

    def stopped_among(self, batch: Batch, action: Action) -> tuple[Straggler, ...]:
        return tuple(
            straggler
            for straggler in action.stragglers
            if (node := batch.nodes.get(straggler.node)) and node.has_left(action.id, straggler)
        )

    def _has_newer_rules(self, batch: Batch) -> bool:
        """An old node that restarts during a deploy must not bring its rules back."""
        active = batch.rules.get(ACTIVE)
        if active is None or self._rules not in active.superseded:
            return True
        batch.flush()
        return not _live(batch, active.digest)

    def _record(self, now: datetime, tools: dict[str, str]) -> Node:
        return Node(
            id=self.id,
            host=socket.gethostname(),
            pid=os.getpid(),
            lock=self._lock,
            address=self._address,
            rules=self._rules,
            tools=tools,
            running=self.running(),
            started_at=self._started_at,
            seen_at=now,
            live_until=now + self._config.execution.lease,
        )


def _live(batch: Batch, rules: str) -> list[Node]:
    return [
        node
        for node in batch.nodes.all().values()
        if node.is_live(batch.now) and node.rules == rules
    ]


def _left_behind(batch: Batch, rules: str) -> list[str]:
    nodes = batch.nodes.all().values()
    others = ", ".join(one.id for one in nodes if one.is_live(batch.now) and one.rules != rules)
    remark = (
        f"This node's rules have replaced those of {others}. Until given the same config and "
        "`draftgate reload`, such a node authorizes nothing."
    )
    return [remark] if others else []


def _stop(batch: Batch, node: Node) -> Node:
    stopped = replace(node, stopped=True, tools={}, running=[])
    batch.nodes.put(node.id, stopped)
    return stopped


def _activate(batch: Batch, digest: str) -> None:
    active = batch.rules.get(ACTIVE)
    batch.rules.put(ACTIVE, active.replaced_by(digest) if active else ActiveRules(digest))


def is_dead(node: Node) -> bool:
    """The kernel frees a dead process's locks, and not a paused one's. A copy proves nothing."""
    if node.stopped or node.lock is None:
        return False
    path, inode = node.lock
    try:
        with Path(path).open("r+b") as file:
            is_same = os.fstat(file.fileno()).st_ino == inode
            return is_same and lock_descriptor(file.fileno(), blocking=False)
    except OSError:
        return False


def _remove_lock(lock: tuple[str, int] | None) -> None:
    if lock:
        with suppress(OSError):
            Path(lock[0]).unlink()


def _view(batch: Batch, node: Node) -> NodeView:
    active = batch.rules.get(ACTIVE)
    return NodeView(
        node.id,
        node.host,
        node.pid,
        node.started_at,
        node.seen_at,
        "stopped" if node.stopped else "live" if node.is_live(batch.now) else "silent",
        has_active_rules=active is not None and active.digest == node.rules,
        address=node.address,
    )
