"""Prometheus metrics. A label holds only what the config, the tools or the gateway itself name."""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import Connection

from draftgate.errors import Unavailable
from draftgate.monitoring import news
from draftgate.store import Store, backlogs
from draftgate.store.backlogs import Backlog
from draftgate.store.batch import Batch
from draftgate.tools.faults import report

Labels = TypeVar("Labels", bound=tuple[str, ...])

ANSWER_WITHIN = 5.0  # seconds, which is half of what Prometheus waits by default

_QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120)
_HUMAN = (5, 15, 60, 300, 900, 1800, 3600, 2 * 3600, 8 * 3600, 24 * 3600)


class Metrics:
    """Each gateway has a registry of its own, and leaves the process's alone."""

    def __init__(self, store: Store, channels: Collection[str]) -> None:
        self._store, self._channels = store, channels
        self._reading: asyncio.Task[list[Metric]] | None = None
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(name, help, labels, "draftgate", registry=registry)

        def timer(name: str, help: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(name, help, labels, "draftgate", registry=registry, buckets=buckets)

        self._outcomes = counter(
            "outcomes_total", "Actions that came to rest.", "tenant", "tool", "state", "code"
        )
        self.refusals = counter("refusals_total", "Requests that were refused.", "door", "code")
        self._decisions = timer(
            "decision_seconds", "How long actions waited for people.", _HUMAN, "tool", "decision"
        )
        self.steps = timer("tool_seconds", "How long tools' steps took.", _QUICK, "tool", "step")
        self.commits = timer("commit_seconds", "How long the writer took over a batch.", _QUICK)
        self.requests = timer(
            "http_request_seconds", "How long answers took.", _QUICK, "method", "route", "status"
        )

    def count(self, batch: Batch) -> None:
        for action in news.outcomes(batch):
            labels = (batch.tenant, action.terms.tool, action.state, action.code or "")
            self._outcomes.labels(*labels).inc()
        for action, since, decision in news.waits(batch):
            self._decisions.labels(action.terms.tool, decision).observe(_age(since, batch.now))
        for action, since, _ in news.agents_runs(batch):
            self.steps.labels(action.terms.tool, "execute").observe(_age(since, batch.now))

    async def scrape(self) -> bytes:
        """What the database cannot tell is left out: a zero would say that all is well."""
        # Scrapes share a reading, so that a silent database ties up only one thread.
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        stored: list[Metric] = []
        with suppress(TimeoutError):
            stored = await asyncio.wait_for(asyncio.shield(self._reading), ANSWER_WITHIN)
        own = [
            _gauge("database_up", "Whether the database answered.", {(): bool(stored)}),
            _gauge("writer_backlog", "Jobs behind the commit.", {(): self._store.writer.backlog}),
        ]
        return await asyncio.to_thread(generate_latest, _Scrape([*own, *stored], self._registry))

    async def _read(self) -> list[Metric]:
        try:
            return await self._store.query(lambda connection: [*self._gauges(connection)])
        except Unavailable:
            return []  # the store has logged it
        except Exception as error:
            report("Reading the metrics", error)
            return []

    def _gauges(self, connection: Connection) -> Iterator[Metric]:
        now = self._store.clock()
        actions = backlogs.actions(connection)
        help = "Actions that are not settled"
        yield from _backlog("actions", help, actions, now, "tenant", "state")
        events = {(tenant,): one for tenant, one in backlogs.events(connection).items()}
        yield from _backlog("unsealed_events", "Events to seal", events, now, "tenant")
        notices = dict.fromkeys(self._channels, (Backlog(), 0)) | backlogs.notices(connection, now)
        owed = {(channel,): one for channel, (one, _) in notices.items()}
        yield from _backlog("owed_notices", "Notices to send", owed, now, "channel")
        failed = {(channel,): count for channel, (_, count) in notices.items()}
        yield _gauge("failed_notices", "Notices whose last try failed.", failed, "channel")


class _Scrape(NamedTuple):
    gauges: list[Metric]
    registry: CollectorRegistry

    def collect(self) -> Iterator[Metric]:
        yield from self.gauges
        for family in self.registry.collect():
            # The library's switch for these extra series is the whole process's.
            family.samples = [one for one in family.samples if not one.name.endswith("_created")]
            yield family


def _backlog(
    name: str, help: str, found: dict[Labels, Backlog], now: datetime, *labels: str
) -> Iterator[Metric]:
    yield _gauge(name, f"{help}.", {key: one.size for key, one in found.items()}, *labels)
    ages = {key: _age(one.since or now, now) for key, one in found.items()}
    yield _gauge(f"{name}_oldest_seconds", f"{help}: the age of the oldest.", ages, *labels)


def _gauge(name: str, help: str, values: Mapping[Labels, float], *labels: str) -> Metric:
    family = GaugeMetricFamily(f"draftgate_{name}", help, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _age(since: datetime, now: datetime) -> float:
    return max(0, (now - since).total_seconds())
