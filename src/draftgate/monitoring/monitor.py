"""What the gateway tells of its work. Metrics and spans load nothing while they are off."""

import hmac
import logging
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from draftgate.authoring import Call, Proposal
from draftgate.canonical import JsonObject
from draftgate.config import Config
from draftgate.config.variables import Variables
from draftgate.core.action import Action
from draftgate.core.drafts import Drafted
from draftgate.core.tagging import ids_of, tagged
from draftgate.errors import ConfigError, TooLarge, Unauthenticated, Unavailable
from draftgate.extras import needed
from draftgate.monitoring import news
from draftgate.store import Store
from draftgate.store.batch import Batch
from draftgate.tools import Tool
from draftgate.tools.faults import report
from draftgate.tools.line import Line

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from draftgate.monitoring.exporting import Exporting
    from draftgate.monitoring.metrics import Metrics
    from draftgate.monitoring.spans import Spans

log = logging.getLogger("draftgate.requests")

_SHORTEST_TOKEN = 16
# Any other refusal that matters leaves an event, and is logged from that, with its ids.
_WITHOUT_AN_EVENT = (Unauthenticated.code, TooLarge.code, Unavailable.code)
_NOTHING = nullcontext()


class Monitor:
    def __init__(self, provider: "TracerProvider | None") -> None:
        self.metrics: Metrics | None = None
        self.exporting: Exporting | None = None
        self._spans: Spans | None = None
        self._provider, self._token = provider, b""

    def start(self, config: Config, store: Store) -> None:
        settings, provider = config.monitoring, self._provider
        if settings.metrics_token:
            from draftgate.monitoring.metrics import Metrics

            with config.blamed("monitoring.metrics_token: "):
                self._token = checked_token(Variables(config).fill(settings.metrics_token))
            self.metrics = Metrics(store, config.channels)
            store.writer.on_timed = self.metrics.commits.observe
        if settings.otlp_endpoint and provider is None:
            with config.blamed("monitoring.otlp_endpoint: "):
                endpoint = Variables(config).fill(settings.otlp_endpoint)
                provider = self.exporting = exporting_to(endpoint)
        if provider:
            from draftgate.monitoring.spans import Spans

            self._spans = Spans(provider)

    async def close(self) -> None:
        if self.exporting:
            await self.exporting.close()

    async def scrape(self, token: str) -> bytes:
        """Metrics cross tenants, so their token is the operator's, and in no tenant's database."""
        given = token.encode(errors="replace")
        if self.metrics is None or not hmac.compare_digest(given, self._token):
            raise Unauthenticated
        return await self.metrics.scrape()

    def committed(self, batch: Batch) -> None:
        try:
            if self.metrics:
                self.metrics.count(batch)
            if self._spans:
                self._spans.record(batch)
            news.tell(batch)
        except Exception as error:  # a host's handler or processor must not stop the writer
            report("Monitoring", error)

    def refused(self, door: str, code: str) -> None:
        if self.metrics:
            self.metrics.refusals.labels(door, code).inc()
        level = logging.INFO if code in _WITHOUT_AN_EVENT else logging.DEBUG
        fields = tagged(event="request_refused", code=code, door=door)
        log.log(level, "Request refused: %s.", code, extra=fields)

    def continuing(self, *traceparents: object) -> AbstractContextManager[object]:
        """For a door to work in its caller's trace."""
        return self._spans.continuing(*traceparents) if self._spans else _NOTHING

    def proposing(self, tenant: str, run_id: str) -> AbstractContextManager[str | None]:
        """Gives what the action is to keep, for its later spans to have this one as parent."""
        if self._spans is None:
            return _NOTHING
        return self._spans.open("propose", None, {"tenant": tenant, "run_id": run_id})

    def proposed(self, action: Action) -> None:
        if self._spans:
            self._spans.describe(action)

    def watched(self, tool: Tool, action: Action | None = None) -> Tool:
        """The same tool, with its steps timed and traced."""
        return _Watched(tool, self, action) if self.metrics or self._spans else tool

    @contextmanager
    def step(self, name: str, tool: str, action: Action | None) -> Iterator[None]:
        ids: dict[str, str | None] = ids_of(action) if action else {"tool": tool}
        began = time.perf_counter()
        try:
            with self._spans.open(name, action, ids) if self._spans else _NOTHING:
                yield
        finally:
            if self.metrics:
                self.metrics.steps.labels(tool, name).observe(time.perf_counter() - began)


class _Watched:
    def __init__(self, tool: Tool, monitor: Monitor, action: Action | None) -> None:
        self.spec, self._tool, self._monitor, self._action = tool.spec, tool, monitor, action

    def given(self, input: JsonObject) -> Tool:
        return _Watched(self._tool.given(input), self._monitor, self._action)

    async def refresh(self) -> None:
        await self._tool.refresh()

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        with self._monitor.step("draft", self.spec.name, self._action):
            return await self._tool.draft(input, proposal)

    async def run(self, call: Call, line: Line | None) -> Any:
        with self._monitor.step("execute", self.spec.name, self._action):
            return await self._tool.run(call, line)

    async def verify(self, call: Call) -> Any:
        with self._monitor.step("verify", self.spec.name, self._action):
            return await self._tool.verify(call)


def checked_token(token: str) -> bytes:
    if len(token) < _SHORTEST_TOKEN or not re.fullmatch(r"[!-~]+", token):
        raise ConfigError(
            f"it must be at least {_SHORTEST_TOKEN} ASCII characters, with no spaces. "
            "`openssl rand -hex 32` makes one."
        )
    return token.encode()


def exporting_to(endpoint: str) -> "Exporting":
    if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", endpoint):
        raise ConfigError("it must look like http://localhost:4318.")
    with needed("otel"):
        from draftgate.monitoring.exporting import Exporting
    return Exporting(endpoint)
