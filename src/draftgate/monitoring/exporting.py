"""Sending spans to a collector, by OTLP over HTTP. This needs the `otel` extra."""

import asyncio
import threading
from importlib.metadata import version
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

LAST_CALL = 0.5  # seconds for the collector to take the spans that are left
_MCP_SDK = "mcp-python-sdk"


class Exporting(TracerProvider):
    def __init__(self, endpoint: str) -> None:
        ours = Resource.create(
            {"service.name": "draftgate", "service.version": version("draftgate")}
        )
        # The SDK's own hook at exit would wait half a minute for a collector that is down.
        super().__init__(
            resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
        )
        url = f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
        self.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))

    def get_tracer(self, instrumenting_module_name: str, *more: Any, **named: Any) -> trace.Tracer:
        if instrumenting_module_name == _MCP_SDK:  # its spans quote an upstream's error messages
            return trace.NoOpTracer()
        return super().get_tracer(instrumenting_module_name, *more, **named)

    def take_the_tools_spans(self) -> None:
        """Become the process's provider, unless it has one."""
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self)

    async def close(self) -> None:
        closing = threading.Thread(target=self.shutdown, name="draftgate-spans", daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, LAST_CALL)
