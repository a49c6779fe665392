"""OpenTelemetry spans. Each proposal has one, and all that follows from it are its children."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from draftgate.core.action import Action
from draftgate.core.tagging import ids_of
from draftgate.errors import Problem
from draftgate.monitoring import news
from draftgate.store.batch import Batch
from draftgate.store.schema import to_column
from draftgate.traceparent import HEADER, current

_LONGEST_HEADER = 512
_READER = TraceContextTextMapPropagator()


class Spans:
    def __init__(self, provider: TracerProvider) -> None:
        self._tracer = provider.get_tracer("draftgate", version("draftgate"))

    @contextmanager
    def continuing(self, *offered: object) -> Iterator[None]:
        """Work in the trace of the first well-formed `traceparent`, if there is one."""
        found = (_context_of(one) for one in offered if isinstance(one, str))
        theirs = next(filter(None, found), None)
        # A host that traces its own requests has already continued it, and is the closer parent.
        if theirs is None or _trace_id(theirs) == _trace_id(context.get_current()):
            yield
            return
        token = context.attach(theirs)
        try:
            yield
        finally:
            context.detach(token)

    @contextmanager
    def open(
        self, name: str, action: Action | None, attributes: dict[str, str | None]
    ) -> Iterator[str | None]:
        """In the action's own trace or, while there is no action, in the current one.

        It gives the new span's `traceparent`.
        """
        # A worker's task may have been born in any request, whose context is not its own.
        parent = _context_of(action.trace) if action else context.get_current()
        kind = SpanKind.SERVER if name == "propose" else SpanKind.INTERNAL
        span = self._tracer.start_span(f"draftgate.{name}", parent, kind, _named(attributes))
        token = context.attach(trace.set_span_in_context(span, parent))
        try:
            yield current()
        except BaseException as error:  # its kind, and never its message
            kind_of_error = error.code if isinstance(error, Problem) else type(error).__name__
            span.set_attribute("error.type", kind_of_error)
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            context.detach(token)
            span.end()

    def describe(self, action: Action) -> None:
        """Tell the current span, which is a proposal's, what answered it."""
        found = ids_of(action) | {"state": action.state, "code": action.code}
        trace.get_current_span().set_attributes(_named(found))

    def record(self, batch: Batch) -> None:
        """These may outlast a process, so they are made whole by the node that sees them end."""
        for action, since, decision in news.waits(batch):
            self._past("wait", action, since, batch.now, decision=decision)
        for action, since, state in news.agents_runs(batch):
            self._past("execute", action, since, batch.now, state=state)

    def _past(self, name: str, action: Action, start: datetime, end: datetime, **more: str) -> None:
        span = self._tracer.start_span(
            f"draftgate.{name}",
            _context_of(action.trace),
            attributes=_named(ids_of(action) | more),
            start_time=to_column(start) * 1000,
        )
        span.end(to_column(max(start, end)) * 1000)


def _named(attributes: dict[str, str | None]) -> dict[str, str]:
    return {f"draftgate.{name}": str(value) for name, value in attributes.items() if value}


def _context_of(traceparent: str | None) -> Context:
    """It is empty for one that is malformed."""
    if not traceparent or len(traceparent) > _LONGEST_HEADER:  # of which the library would warn
        return Context()
    return _READER.extract({HEADER: traceparent}, Context())


def _trace_id(within: Context) -> int:
    return trace.get_current_span(within).get_span_context().trace_id
