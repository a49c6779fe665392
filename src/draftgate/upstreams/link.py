"""An upstream over time: connected again whenever it is lost, and listed whenever it changes."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.subscriptions import (
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)

from draftgate.canonical import JsonObject, encode
from draftgate.config import Config
from draftgate.tools import NoAnswer
from draftgate.upstreams import transports
from draftgate.upstreams.connection import Connection, NotSent
from draftgate.upstreams.secrets import Secrets

log = logging.getLogger(__name__)

# All in seconds.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 30
_STEADY = 10  # a connection that lasts this long starts the back-off afresh
_PATIENCE = 3  # for a request that finds the upstream on its way back up


class Link:
    def __init__(
        self,
        name: str,
        config: Config,
        on_tools: Callable[["Link"], Awaitable[None]],
        on_event: Callable[["Link", ServerEvent], Awaitable[None]],
    ) -> None:
        self.name, self.settings = name, config.upstreams[name]
        self.secrets = Secrets(config, self.settings)
        transports.check(self.secrets.filled)
        self.folder: Path | None = None
        self._transport = partial(transports.by_url, self.secrets.filled)
        self.output = config.state_folder / "upstreams" / f"{name}.log"
        """Where its process prints."""
        if self.settings.command:
            self.folder = (config.path.parent / Path(self.settings.cwd).expanduser()).resolve()
            self._transport = partial(
                transports.by_command, self.secrets.filled, self.folder, self.output
            )
        self._on_tools, self._on_event = on_tools, on_event

        self.tools: list[JsonObject] | None = None
        """As last listed. They stay while the upstream is down."""
        self.fault: str | None = None
        """Why it is down."""
        self._connection: Connection | None = None
        self._listings = 0

    def reset(self, tag: Callable[[str, bytes], str]) -> None:
        filled = self.secrets.filled
        reach = [filled.command, filled.env, filled.cwd, filled.url, filled.headers]
        self.address = tag("upstream", encode([self.name, reach]))
        """Differs for another target, such as the one that another key opens."""
        self.tried = asyncio.Event()
        """Set once it has first come up, or failed to."""
        self._came_up, self._stale, self._listing = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._failures = 0

    @property
    def connection(self) -> Connection | None:
        current = self._connection
        return current if current and not current.ended.is_set() else None

    async def connected(self, patience: float | None = _PATIENCE) -> Connection:
        with suppress(TimeoutError):
            # One that has failed several times in a row is not about to be back.
            async with asyncio.timeout(0 if patience and self._failures > 3 else patience):
                while not self.connection:
                    await self._came_up.wait()
        if connection := self.connection:
            return connection
        raise NotSent(f"Upstream {self.name} is down.")

    async def list_tools(self) -> None:
        """Find the tools as they are now, or as they were at some moment since this was called."""
        while True:
            connection = await self.connected()
            try:
                return await self._list_tools(connection)
            except NotSent:
                if not connection.ended.is_set():
                    raise
            except MCPError as error:
                raise NoAnswer(f"Upstream {self.name} lists no tools ({error.code}).") from None

    async def keep_up(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                began, connection = time.monotonic(), self._new_connection()
                tasks.start_soon(self._hold, connection)  # which may outlast its successor's start
                await connection.ended.wait()
                self._failures = 0 if time.monotonic() - began > _STEADY else self._failures + 1
                await asyncio.sleep(min(_FIRST_PAUSE * 2 ** min(self._failures, 9), _LONGEST_PAUSE))

    def _new_connection(self) -> Connection:
        return Connection(self.name, self.settings, self._transport, self._heard, self._stale.set)

    async def _hold(self, connection: Connection) -> None:
        fault, printed = "its connection ended", self._printed()
        try:
            async with connection.opened(), anyio.create_task_group() as tasks:
                await tasks.start(self._listen, connection)  # first, so that no change is missed
                await self._list_tools(connection)
                await self._come_up(connection, tasks)
                await connection.ended.wait()
                tasks.cancel_scope.cancel()
        except Exception as error:
            fault = self._cause(_root(error), has_printed=self._printed() != printed)
        connection.ended.set()
        if self.connection is None:
            self._report_down(fault)
        self.tried.set()

    def _printed(self) -> int:
        return self.output.stat().st_size if self.folder and self.output.exists() else 0

    def _cause(self, error: BaseException, *, has_printed: bool) -> str:
        """Why a connection failed, in words that cannot hold a credential."""
        if isinstance(error, NoAnswer | transports.Bounced):
            return str(error).rstrip(".")
        if isinstance(error, OSError) and self.folder and self.settings.command:
            return _why_not_run(self.settings.command[0], self.folder, error)
        if isinstance(error, ConnectionClosedError):
            guess = "" if has_printed else " (an old server may need handshake = true)"
            return f"it ended during the handshake{guess}"
        if isinstance(error, MCPError):
            return f"it did not complete the handshake (error {error.code})"
        return type(error).__name__

    async def _come_up(self, connection: Connection, tasks: TaskGroup) -> None:
        if self.fault:
            log.warning("Upstream %s is up.", self.name)
        self._connection, self.fault = connection, None
        self._came_up.set()
        self._came_up = asyncio.Event()
        self.tried.set()
        tasks.start_soon(self._follow_tools, connection)
        if connection.capabilities.prompts:
            await self._on_event(self, PromptsListChanged())
        if connection.capabilities.resources:
            await self._on_event(self, ResourcesListChanged())

    def _report_down(self, fault: str) -> None:
        if self._printed():
            fault += f". Its own output is in {self.output}"
        if fault != self.fault:
            log.warning("Upstream %s is down, and will be tried again: %s", self.name, fault)
        self.fault = fault

    async def _listen(
        self, connection: Connection, task_status: anyio.abc.TaskStatus[None]
    ) -> None:
        """A modern server tells of changes only on request. They arrive like any notification."""
        offered = connection.capabilities
        kinds = {"tools": offered.tools, "prompts": offered.prompts, "resources": offered.resources}
        wanted = {
            f"{kind}_list_changed": True for kind, one in kinds.items() if one and one.list_changed
        }
        is_listening = False
        if connection.is_modern and wanted:
            with suppress(MCPError, SubscriptionLost):
                async with connection.client.listen(**wanted) as events:  # type: ignore[arg-type]
                    is_listening = True
                    task_status.started()
                    async for _ in events:
                        pass
        if not is_listening:
            task_status.started()
        elif self.folder is None:  # the server may have been replaced
            connection.ended.set()

    async def _heard(self, event: ServerEvent) -> None:
        if isinstance(event, ToolsListChanged):
            self._stale.set()
        else:
            await self._on_event(self, event)

    async def _follow_tools(self, connection: Connection) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            try:
                await self._list_tools(connection)
            except (NoAnswer, MCPError):
                connection.ended.set()  # what is served may be out of date, or the server hung
                return
            await asyncio.sleep(_FIRST_PAUSE)  # a server may announce a change after every listing

    async def _list_tools(self, connection: Connection) -> None:
        before = self._listings
        async with self._listing:
            # The one in hand at `before` may have begun too early. The one after it did not.
            if self._listings > before + 1 and connection is self._connection:
                return
            has_tools = connection.capabilities.tools is not None
            tools = await connection.list_all("tools/list", "tools") if has_tools else []
            self._listings += 1
            if tools != self.tools:
                self.tools = tools
                await self._on_tools(self)


def _root(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (error.__cause__ or error) if isinstance(error, MCPError) else error


def _why_not_run(program: str, folder: Path, error: OSError) -> str:
    if not folder.is_dir():
        return f"its cwd, {folder}, does not exist"
    if not isinstance(error, FileNotFoundError):
        return f"its command cannot be run ({error.strerror})"
    first, space, _ = program.partition(" ")  # what follows may be arguments, and so secrets
    if space:
        return (
            f'there is no program "{first} ...". If that is a whole command line, give each word '
            "by itself, with no quotes around them all"
        )
    return (
        f"{program} does not exist"
        if Path(program).name != program
        else f"{program} is not on PATH"
    )
