"""Spans continue the agent's trace, with the real SDK."""

import asyncio
import subprocess
import sys
import threading

import pytest
from api import api_of
from bank import eras, eventually, mcp_client
from gated import CONFIG, gated
from monitored import PARENT, TRACE, TRACEPARENT, collector
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from world import AGENT, FINANCE_1, RULES

from draftgate import Caller, Gateway, errors, tool
from draftgate.monitoring import exporting
from support.postgres import free_port


class Host:
    """A program with a provider of its own, which it gives to every gateway that it opens."""

    def __init__(self, monkeypatch):
        self._kept, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._kept))
        self.span = provider.get_tracer("host").start_as_current_span
        monkeypatch.setattr(
            "world.Gateway",
            lambda *given, **more: Gateway(*given, **more, tracer_provider=provider),
        )

    def named(self, name):
        return [one for one in self._kept.get_finished_spans() if one.name == name]

    def below(self, span):
        found = self._kept.get_finished_spans()
        children = [
            one for one in found if one.parent and one.parent.span_id == span.context.span_id
        ]
        assert {one.context.trace_id for one in children} <= {span.context.trace_id}
        return [one.name.removeprefix("draftgate.") for one in children]


@pytest.fixture
def host(monkeypatch):
    return Host(monkeypatch)


def parent_of(span):
    return span.parent and (f"{span.parent.trace_id:032x}", f"{span.parent.span_id:016x}")


async def test_a_write_after_a_restart_reaches_the_collector_in_the_agents_trace(
    world, monkeypatch
):
    monkeypatch.setattr(exporting, "LAST_CALL", 20)  # for a busy machine
    async with collector() as received:
        await world.restart(received.setting + RULES)
        async with api_of(world) as api:
            body = {"tool": "refund", "input": world.shop.order(), "run_id": "run"}
            headers = {"traceparent": TRACEPARENT, "baggage": "k=hidden", "tracestate": "k=hidden"}
            action = (await api.send("agent", "POST", "/v1/actions", headers, json=body)).json()
        await world.restart(received.setting + RULES)
        world.clock.advance(minutes=20)
        async with api_of(world) as api:
            assert (await api.decide("finance-1", "approve", action)).json()["state"] == "completed"
        await world.restart()

    draft, propose, wait, *rest = spans = received.spans
    names = [span.name.removeprefix("draftgate.") for span in spans]
    assert names == ["draft", "propose", "wait", "draft", "execute", "verify"]
    assert {span.trace_id.hex() for span in spans} == {TRACE}
    assert propose.parent_span_id.hex() == PARENT
    assert {span.parent_span_id for span in (draft, wait, *rest)} == {propose.span_id}
    assert wait.end_time_unix_nano - wait.start_time_unix_nano == 1200 * 10**9
    for span in spans[1:]:
        told = {one.key: one.value.string_value for one in span.attributes}
        assert (told["draftgate.action_id"], told["draftgate.run_id"]) == (action["id"], "run")
    assert b"hidden" not in received.bytes and b"draftgate" in received.bytes
    [(terms, progress)] = world.sql("SELECT terms, progress FROM actions")
    assert TRACE.encode() in bytes(progress) and TRACE.encode() not in bytes(terms)


async def test_a_tools_own_spans_nest_under_its_own_action_whatever_runs_beside_it(lone, host):
    @tool(version="1")
    def blocking(number: int):
        with host.span(f"own {number}"):
            pass

    @tool(version="1")
    async def awaiting(number: int):
        with host.span(f"own {number}"):
            await asyncio.sleep(0)

    await lone.restart("", [blocking, awaiting])

    async def propose(number):
        with host.span(f"agent {number}"):
            return await lone.propose(("blocking", "awaiting")[number % 2], {"number": number})

    actions = await asyncio.gather(*map(propose, range(6)))
    with host.span("the approver's request"):
        await asyncio.gather(*map(lone.approve, actions))
    executions = {one.context.span_id: one for one in host.named("draftgate.execute")}
    for number, action in enumerate(actions):
        [agent], [own] = host.named(f"agent {number}"), host.named(f"own {number}")
        assert own.context.trace_id == agent.context.trace_id
        assert executions[own.parent.span_id].attributes["draftgate.action_id"] == action.id


async def test_reads_amendments_and_later_checks_stay_in_their_traces(lone, host):
    await lone.restart()
    await lone.propose("order.get", lone.shop.order(), wait=10)
    first = await lone.refund()
    amended = await lone.gateway.amend(
        FINANCE_1, first.id, first.input | {"amount": 4000}, digest=first.digest
    )
    lone.shop.faults["reply"] = TimeoutError("hidden")
    assert (await lone.approve(amended, by=Caller("finance-2"))).state == "unknown"
    lone.clock.advance(seconds=5)
    await lone.gateway.sweep()
    await lone.gateway.drain()

    read, write = host.named("draftgate.propose")
    assert host.below(read) == ["draft", "execute"]
    assert host.below(write) == ["draft", "draft", "wait", "wait", "draft", "execute", "verify"]
    decisions = [one.attributes["draftgate.decision"] for one in host.named("draftgate.wait")]
    assert decisions == ["amended", "approved"]
    _, lost = host.named("draftgate.execute")
    assert (lost.status.status_code, lost.status.description) == (StatusCode.ERROR, None)
    assert (lost.attributes["error.type"], lost.events) == ("TimeoutError", ())


async def test_a_malformed_header_is_ignored(lone, host, caplog):
    await lone.restart()
    malformed = [b"", b"\xff", "nonsense", TRACEPARENT[:-1], TRACEPARENT + "-" * 5000]
    malformed += [f"00-{'0' * 32}-{PARENT}-01", TRACEPARENT.upper(), f"ff{TRACEPARENT[2:]}"]
    async with api_of(lone) as api:
        for header in malformed:
            body = {"tool": "refund", "input": lone.shop.order(), "run_id": "run"}
            sent = await api.send(
                "agent", "POST", "/v1/actions", {"traceparent": header}, json=body
            )
            assert sent.status_code == 201
    assert [*map(parent_of, host.named("draftgate.propose"))] == [None] * len(malformed)
    assert caplog.text == ""


@eras
async def test_mcp_takes_it_from_meta_and_else_from_the_header(lone, host, mode):
    await lone.restart()
    other = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    async with lone.served(), mcp_client(lone, mode, headers=other) as client:
        for meta in ({"traceparent": TRACEPARENT}, None, {"traceparent": [5]}):
            assert not (await client.call_tool("refund", lone.shop.order(100), meta=meta)).is_error
    parents = [*map(parent_of, host.named("draftgate.propose"))]
    assert parents == [(TRACE, PARENT), *[("1" * 32, "2" * 16)] * 2]


async def test_the_decorator_sends_the_agents_span(lone, host):
    async with gated(lone, CONFIG) as served:

        @served.client.gate(run_id="run")
        def note(text: str):
            return "noted"

        def work():
            with host.span("agent"):
                return note("hello")

        assert await asyncio.to_thread(work) == "noted"
    [agent], [propose] = host.named("agent"), host.named("draftgate.propose")
    assert propose.parent.is_remote and host.below(agent) == ["propose"]
    assert host.below(propose) == ["draft", "execute"]


async def test_an_agent_that_does_not_trace_loads_no_monitoring_library(lone):
    code = (
        "import sys; from draftgate import Client; Client(*sys.argv[1:]).tools();"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    token = await lone.gateway.tokens.for_agent(AGENT.name, AGENT.acts_for)
    async with lone.served() as url:
        command = [sys.executable, "-c", code, url, token]
        loaded = (await asyncio.to_thread(subprocess.check_output, command, text=True)).split()
    assert "httpcore2" in loaded and not {"opentelemetry", "prometheus_client"} & {*loaded}


async def test_spans_are_off_unless_configured(lone):
    with TracerProvider(shutdown_on_exit=False).get_tracer("host").start_as_current_span("agent"):
        await lone.refund()
    assert b"trace" not in lone.sql("SELECT progress FROM actions")[0][0]


@pytest.mark.parametrize("trouble", ["is down", "hangs"])
async def test_a_collector_in_trouble_delays_nothing(lone, monkeypatch, trouble):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    async with collector() as received:
        received.receiver.opened.clear()
        url = received.url if trouble == "hangs" else f"http://127.0.0.1:{free_port()}"
        await lone.restart(f'monitoring.otlp_endpoint = "{url}"\n{RULES}')
        await lone.refund()
        await eventually(lambda: received.receiver.got or trouble == "is down")
        before = {*threading.enumerate()}
        assert (await lone.refund(100, wait=10)).state == "completed"
        await lone.restart()
        # The gateway has closed, and its exporter is still trying.
        assert "draftgate-spans" in [one.name for one in {*threading.enumerate()} - before]


async def test_a_wrong_endpoint_or_a_missing_extra_is_named(lone, monkeypatch):
    with pytest.raises(errors.ConfigError, match="otlp_endpoint: it must look like http"):
        await lone.restart('monitoring.otlp_endpoint = "localhost:4318"')
    monkeypatch.delitem(sys.modules, exporting.__name__)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(errors.ConfigError, match=r"pip install 'draftgate\[otel\]'"):
        await lone.restart(f'monitoring.otlp_endpoint = "http://127.0.0.1:{free_port()}"')
