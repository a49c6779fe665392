"""The API, the inbox and MCP as one ASGI app, and the server that runs it."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import (
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from importlib.metadata import version
from typing import Any, TypeVar

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.loops.auto import auto_loop_factory

from draftgate import api, mcp, slack, web
from draftgate.api import metrics
from draftgate.api.heads import LimitedProtocol
from draftgate.api.problems import DOCUMENTED
from draftgate.errors import DraftgateError, Unavailable
from draftgate.gateway import Gateway
from draftgate.gateway.lifecycle import Reloaded
from draftgate.listening import listening
from draftgate.store import URL_SETTING
from draftgate.store.sole import sole_server
from draftgate.tools.faults import report
from draftgate.web.pages import astray

T = TypeVar("T")
log = logging.getLogger(__name__)

_READY_WITHIN = 2  # seconds
# Between collections. At Python's 700, collecting takes most of the time of a large action.
_YOUNG_OBJECTS = 50_000
# Beside a thread that drafts a large action, each statement of a small one waits this long.
_LONGEST_TURN = 0.0005  # seconds
_OPEN_FILES = 65_536  # each waiting call holds one
_ONE_SERVER = (
    "A SQLite file has one server. Stop that one (`draftgate stop`, if it runs in the background), "
    "or move to PostgreSQL with `draftgate db copy`."
)


def create_app(gateway: Gateway) -> FastAPI:
    """An app to serve or mount while `async with gateway` keeps the gateway open."""
    app = _App(
        title="draftgate",
        version=version("draftgate"),
        summary="Agents propose writes, people approve them, and each runs at most once.",
        docs_url=None,  # these pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,  # `astray` does it
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )
    app.state.gateway = gateway
    app.router.routes += [*mcp.routes(gateway), *api.ROUTES, *slack.routes(gateway)]
    app.include_router(web.router)

    @app.get("/healthz", operation_id="health", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """200 once the gateway is ready."""
        return {"status": "ok"}

    readiness = _Readiness(gateway)

    @app.get(
        "/readyz", operation_id="readiness", openapi_extra={"security": []}, responses=DOCUMENTED
    )
    async def ready() -> Response:
        """200 while the database answers and this node can take requests, or else 503."""
        return await readiness.answer()

    app.add_middleware(_WhileOpen, gateway=gateway)
    if gateway.config.monitoring.metrics_token:
        app.router.routes += metrics.routes(gateway)
        app.add_middleware(metrics.Timing, gateway=gateway)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        is_astray = error.status_code in (404, 405)
        return (is_astray and await astray(request)) or api.problem_response(error)

    return app


async def serve(
    gateway: Gateway,
    host: str,
    port: int,
    on_ready: Callable[[], None] = lambda: None,
    on_stop: Callable[[], None] = lambda: None,
    on_reload: Callable[[Reloaded], None] | None = None,
) -> None:
    """Open the gateway and serve it until a signal or cancellation. Port 0 takes a free one.

    `on_stop` is called while the port is still this server's. With `on_reload`, SIGHUP has it
    read its rules again, and report there.
    """
    with (
        _reloading_on_hangup(gateway, on_reload)
        if on_reload and os.name == "posix"
        else nullcontext(),
        sole_server(gateway.config, _ONE_SERVER),
        listening(gateway.config.server, host, port) as listeners,
    ):
        gateway.port = bound = listeners[0].getsockname()[1]
        gateway.address = f"[{host}]:{bound}" if ":" in host else f"{host}:{bound}"
        gateway.url = gateway.config.server.url_on(bound)
        # No access log: a URL can hold a sign-in link.
        config = uvicorn.Config(
            create_app(gateway),
            access_log=False,
            log_config=None,
            http=LimitedProtocol,
            lifespan="off",
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
            ws_max_size=gateway.config.limits.body_bytes,
            ws_per_message_deflate=False,
        )
        server = _Server(config, gateway, on_ready, on_stop)
        async with AsyncExitStack() as opened:
            # Not around the gateway's closing, where another signal ends the process at once.
            with server.capture_signals():
                async with server.until_signal():
                    await opened.enter_async_context(gateway)
                    await gateway.store.set(URL_SETTING, gateway.url)
                    await opened.enter_async_context(slack.listening(gateway))
                if not server.should_exit:
                    await server.serve(listeners)


@contextmanager
def _reloading_on_hangup(gateway: Gateway, on_reload: Callable[[Reloaded], None]) -> Iterator[None]:
    """On SIGHUP, reload the rules once the gateway is open."""
    loop, tasks = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    async def reload() -> None:
        while not gateway.is_open:
            await asyncio.sleep(0.1)
        try:
            reloaded = await gateway.reload()
        except Exception as error:
            why = error if isinstance(error, DraftgateError) else report("Reloading", error)
            log.error("The old rules stay. %s", why)
            reloaded = Reloaded(False, [f"The old rules stay. {why}"])
        else:
            log.warning("The rules were reloaded from %s.", gateway.config.path)
        on_reload(reloaded)

    def begin() -> None:
        tasks.add(task := asyncio.create_task(reload()))
        task.add_done_callback(tasks.discard)

    loop.add_signal_handler(signal.SIGHUP, begin)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGHUP)
        for task in tasks:
            task.cancel()


def tune_process() -> None:
    """For a process that is the gateway's own, once all that it keeps has been loaded."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, 20, 100)
    sys.setswitchinterval(_LONGEST_TURN)
    if sys.platform != "win32":
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(_OPEN_FILES, most)
        if 0 <= now < wanted:
            with suppress(ValueError):  # macOS allows less than it says
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def run(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, on the fastest event loop that this platform has."""
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        return runner.run(main)


class _Readiness:
    """Probes need no token, so they share a check: a silent database ties up only that one."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._checking: asyncio.Task[Exception | None] | None = None

    async def answer(self) -> Response:
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        try:
            fault = await asyncio.wait_for(asyncio.shield(self._checking), _READY_WITHIN)
        except TimeoutError:
            fault = Unavailable(f"The database has not answered for {_READY_WITHIN} seconds.")
        return api.problem_response(fault) if fault else JSONResponse({"status": "ok"})

    async def _check(self) -> Exception | None:
        try:
            await self._gateway.check_ready()
        except Unavailable as refusal:
            return refusal
        except Exception as error:
            report("The readiness check", error)
            return Unavailable()
        return None


class _WhileOpen:
    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app, self._gateway = app, gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] != "lifespan" and not self._gateway.is_open:
            closed = Unavailable(
                "The gateway is not open. Its host must be in `async with gateway`."
            )
            answer = api.problem_response(closed)
        await answer(scope, receive, send)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        description["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"}
        }
        description["security"] = [{"token": []}]
        return description


class _Server(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        gateway: Gateway,
        on_ready: Callable[[], None],
        on_stop: Callable[[], None],
    ) -> None:
        super().__init__(config)
        self._gateway, self._on_ready, self._on_stop = gateway, on_ready, on_stop
        self._loop = asyncio.get_running_loop()
        self._starting: asyncio.Timeout | None = None

    @asynccontextmanager
    async def until_signal(self) -> AsyncIterator[None]:
        """A signal cancels the block, so that what it had started is stopped in order."""
        self._starting = scope = asyncio.timeout(None)
        try:
            async with scope:
                yield
        except TimeoutError:
            if not scope.expired():
                raise
        finally:
            self._starting = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        self._gateway.release_waiters()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: Any) -> None:
        # Uvicorn would raise the signal again on its way out, before running writes have drained.
        self.force_exit = self.should_exit
        self.should_exit = True
        self._loop.call_soon_threadsafe(self._give_up_starting)

    def _give_up_starting(self) -> None:
        if self._starting and not self._starting.expired():
            self._starting.reschedule(0)
