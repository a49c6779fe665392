"""Reading what a gateway tells: its metrics, and spans at a real OTLP receiver."""

from contextlib import asynccontextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from receivers import http_receiver

TOKEN = "dummy-metrics-token"
METRICS = f'monitoring.metrics_token = "{TOKEN}"\n'
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


class Scrape:
    def __init__(self, text):
        self.text, self.families = text, [*text_string_to_metric_families(text)]

    def __call__(self, name, **labels):
        """The sum of the samples that have these labels, or None if there are none."""
        found = [
            sample.value
            for family in self.families
            for sample in family.samples
            if sample.name == f"draftgate_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(found) if found else None


async def scrape(gateway):
    return Scrape((await gateway.monitor.scrape(TOKEN)).decode())


class Collector:
    def __init__(self, receiver):
        self.receiver, self.url = receiver, f"http://{receiver.place}"
        self.setting = f'monitoring.otlp_endpoint = "{self.url}"\n'

    @property
    def bytes(self):
        return b"".join(body for body, _ in self.receiver.got)

    @property
    def spans(self):
        sent = ExportTraceServiceRequest.FromString(self.bytes)  # messages merge when joined
        scopes = (scope for one in sent.resource_spans for scope in one.scope_spans)
        return [span for scope in scopes for span in scope.spans]


@asynccontextmanager
async def collector():
    async with http_receiver() as receiver:
        yield Collector(receiver)
