"""With everything on, a real server tells of its work and never of its content."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx2
from bank import eventually, mcp_client
from monitored import METRICS, TOKEN, TRACE, TRACEPARENT, Scrape, collector
from visiting import Person
from world import AGENT, World

from draftgate import Config
from draftgate.identity import People, Tokens
from draftgate.store import Store

MARKER = "marker7f3a"
TOOLS = """
from opentelemetry import trace
from draftgate import Call, Draft, Refused, tool

@tool(version="1")
def send(text: str, fault: str):
    with trace.get_tracer("shop").start_as_current_span("the tool's own"):
        pass
    if fault in ("refuses", "raises"):
        raise (Refused if fault == "refuses" else ValueError)(text)
    return {"sent": text}

@send.draft
def draft_send(text: str, fault: str):
    if fault.startswith("draft"):
        raise (Refused if fault == "draft refuses" else ValueError)(text)
    shown = {"summary": text, "scope": [text + fault], "state": {text: text}, "facts": {"x": text}}
    return Draft(params={"text": text, "fault": fault}, **shown)

@send.verify
def find(call: Call):
    if call.params["fault"] == "verify raises":
        raise ValueError(call.params["text"])
    return {"found": call.params["text"]}
"""
SETTINGS = """
tools = ["leaky"]
monitoring.log_format = "json"
monitoring.log_level = "debug"
mcp.hold = "50ms"
execution.check_after = "1h"
"""
ENDINGS = {
    "none": "completed",
    "refuses": "failed",
    "raises": "unknown",
    "verify raises": "executed",
}
FAULTS = (*ENDINGS, "draft refuses", "draft raises")


@asynccontextmanager
async def server(folder, config):
    (folder / "leaky.py").write_text(TOOLS)
    (folder / "draftgate.toml").write_text(config)
    store, log = Store(settings := Config.load(folder / "draftgate.toml")), folder / "log"
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *("draftgate", "serve", "--port", "0"),
            cwd=folder,
            env=os.environ | {"OTEL_BSP_SCHEDULE_DELAY": "50", "OTEL_TRACES_SAMPLER": "always_on"},
            stdout=output,
            stderr=output,
        )
    try:
        await People(store).add("clerk", [])
        await People(store).add("finance-1", ["approver"])
        await eventually(lambda: "ready at" in log.read_text())
        url = log.read_text().partition("ready at ")[2].partition('"')[0]
        world = World(folder)
        world.gateway = SimpleNamespace(url=url, tokens=Tokens(store), config=settings)
        yield world
    finally:
        process.terminate()
        await store.close()
        assert await process.wait() == 0


class Doors:
    """Each call sends the marker, in parameters that no other call has."""

    def __init__(self, http, agent, approver):
        self.http, self.agent, self.approver = http, agent, approver

    async def api(self, token, path, **body):
        headers = {"Authorization": f"Bearer {token}", "traceparent": TRACEPARENT}
        headers |= {"baggage": f"k={MARKER}", "tracestate": f"k={MARKER}"}
        return (await self.http.post(f"/v1/{path}", headers=headers, json=body)).json()

    async def propose(self, input, tool="send"):
        body = {"tool": tool, "input": input, "run_id": "run", "rationale": MARKER}
        return await self.api(self.agent, "actions", **body)

    async def get(self, path):
        headers = {"Authorization": f"Bearer {self.approver}"}
        return (await self.http.get(f"/v1/{path}", headers=headers)).json()


def marked(door, fault):
    return {"text": f"{MARKER} {door}", "fault": fault}


async def through_http(doors):
    for fault in FAULTS:
        action = await doors.propose(marked("http", fault))
        if fault in ENDINGS:
            path = f"actions/{action['id']}/approve?wait=20"
            done = await doors.api(doors.approver, path, digest=action["digest"], note=MARKER)
            assert done["state"] == ENDINGS[fault] and MARKER in json.dumps(done)
    for input, tool in ({MARKER: MARKER}, "send"), ({"text": [MARKER]}, "send"), ({}, MARKER):
        assert "detail" in await doors.propose(input, tool)
    for token in (MARKER, f"dg_{MARKER}_{'0' * 48}"):
        assert (await doors.api(token, "actions"))["code"] == "unauthenticated"
    await doors.http.post(f"/{MARKER}?{MARKER}", content=f'{{"{MARKER}')
    _, raw = await asyncio.open_connection("localhost", doors.http.base_url.port)
    raw.write(f"{MARKER} \0 {MARKER}\r\n\r\n".encode())
    raw.close()


async def through_mcp(world):
    meta = {"traceparent": TRACEPARENT, "baggage": f"k={MARKER}"}
    for mode in ("auto", "legacy"):
        async with mcp_client(world, mode) as client:
            for fault in FAULTS:
                await client.call_tool("send", marked(mode, fault), meta=meta)
            assert (await client.call_tool("send", {MARKER: MARKER})).is_error


async def through_the_inbox(world, doors):
    person = Person(world, doors.http)
    await person.sign_in("finance-1")
    await doors.http.post(f"/signin/{MARKER}")
    await doors.http.get(f"/?search={MARKER}")
    pending = (await doors.get("actions?state=pending"))["items"]
    assert len(pending) == 2 * len(ENDINGS) + 1
    for found in pending:
        action, is_wanted = SimpleNamespace(**found), "legacy" not in json.dumps(found["input"])
        assert MARKER in (await person.open(action)).text
        await person.decide(action, "approve", note=MARKER, digest=MARKER)
        await person.decide(action, "approve" if is_wanted else "reject", note=MARKER)
        done = await doors.get(f"actions/{action.id}?wait=20")
        assert done["state"] not in ("pending", "approved", "executing")
        assert done["approvals"][0]["note"] == MARKER


async def test_a_marker_reaches_no_log_metric_span_or_event(database, tmp_path, bank):
    async with collector() as received:
        config = SETTINGS + METRICS + received.setting + bank.config()
        async with (
            server(tmp_path, config) as world,
            httpx2.AsyncClient(
                base_url=world.gateway.url, follow_redirects=True, timeout=60
            ) as http,
        ):
            tokens = world.gateway.tokens
            agent = await tokens.for_agent(AGENT.name, AGENT.acts_for)
            doors = Doors(http, agent, await tokens.for_person("finance-1"))
            await through_http(doors)
            await through_mcp(world)
            await doors.propose({"amount": 5, "then": "raise"}, "pay")
            await through_the_inbox(world, doors)
            secrets = [
                MARKER,
                "bank is closed",
                TOKEN,
                agent,
                doors.approver,
                *http.cookies.values(),
            ]
            metrics = await http.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
            await eventually(lambda: received.bytes.count(b"draftgate.wait") == 13)
            await eventually(lambda: received.bytes.count(b"draftgate.execute") == 9)

    log, events = (tmp_path / "log").read_text(), world.sql("SELECT * FROM events")
    everything = repr([log, metrics.text, received.bytes, events])
    assert [secret for secret in secrets if secret in everything] == []

    lines = [json.loads(line) for line in log.splitlines()]
    assert {line.get("event") for line in lines} >= {*ENDINGS.values(), "denied", "approve_refused"}
    assert {line.get("door") for line in lines} == {None, "api", "inbox", "mcp"}
    assert {line["trace_id"] for line in lines if line.get("event") == "unknown"} == {TRACE}
    for said in ("draft step of send raised ValueError", ": send raised", "verify step", "uvicorn"):
        assert said in log
    told = Scrape(metrics.text)
    assert told("outcomes_total") == 13 and told("actions", state="unknown") == 2
    assert all(told("refusals_total", door=door) for door in ("api", "inbox", "mcp"))
    executions = {span.span_id for span in received.spans if span.name == "draftgate.execute"}
    own = [span.parent_span_id for span in received.spans if span.name == "the tool's own"]
    assert len(own) == 8 and {*own} < executions
    assert len(events) > 80
