"""Prometheus metrics: who may read them, and that they are true."""

import asyncio
import re
import threading
from datetime import UTC, datetime

import httpx2
import pytest
from api import api_of
from fastapi import FastAPI
from manual import blocks, page
from monitored import METRICS, TOKEN, Scrape, scrape
from notified import Channels, deliver
from prometheus_client import REGISTRY
from sqlalchemy import event
from world import ADMIN, AGENT, FINANCE_1, RULES

from draftgate import Refused, create_app, errors
from draftgate.monitoring import metrics
from draftgate.notify.channel import Undelivered

CONFIG = METRICS + 'audit.seal_every = "1d"\n' + RULES
BEARER = {"Authorization": f"Bearer {TOKEN}"}


async def test_only_the_operators_token_reads_them(lone):
    async with api_of(lone) as api:
        assert (await api.http.get("/metrics", headers=BEARER)).status_code == 404
    await lone.restart(CONFIG)
    async with api_of(lone) as api:
        refused = [await api.send(who, "GET", "/metrics") for who in ("admin", "auditor", "agent")]
        refused.append(await api.http.get("/metrics"))
        refused.append(await api.http.get("/metrics", headers={"Authorization": b"Bearer \xe9"}))
        assert {(one.status_code, "draftgate_" in one.text) for one in refused} == {(401, False)}
        assert (await api.http.get("/v1/actions", headers=BEARER)).status_code == 401
        read = await api.http.get("/metrics", headers=BEARER)
    assert read.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert Scrape(read.text)("refusals_total", door="metrics", code="unauthenticated") == 5


@pytest.mark.parametrize(
    ("token", "said"), [("guessable", "at least 16"), ("${NOT_SET}", "NOT_SET is not set")]
)
async def test_a_token_that_is_unfit_stops_the_gateway_from_opening(lone, token, said):
    with pytest.raises(errors.ConfigError, match=f"monitoring.metrics_token: .*{said}"):
        await lone.restart(f'monitoring.metrics_token = "{token}"')


async def test_outcomes_and_waits_are_counted_once_by_the_node_that_saw_them(world):
    await world.restart(CONFIG)
    approved, rejected, _ = [await world.refund() for _ in range(3)]
    world.clock.advance(seconds=100)
    for _ in range(2):
        await world.approve(approved)
        await world.gateway.reject(FINANCE_1, rejected.id)
    for fault in (Refused("no"), TimeoutError()):
        world.shop.faults["write"] = fault
        await world.refund(100, wait=10)
    world.clock.advance(hours=1)
    await world.gateway.sweep()
    await world.gateway.drain()

    async with world.node(CONFIG) as other:
        ours, theirs = await scrape(world.gateway), await scrape(other)
    for state in ("completed", "denied", "failed", "unknown", "expired"):
        assert ours("outcomes_total", tenant="default", tool="refund", state=state) == 1
    assert ours("outcomes_total") == 5 and ours("outcomes_total", code="approval_denied") == 1
    for decision, seconds in {"approved": 100, "rejected": 100, "expired": 3700}.items():
        assert ours("decision_seconds_sum", tool="refund", decision=decision) == seconds
    assert ours("tool_seconds_count", step="execute") == 3
    assert ours("tool_seconds_count", step="verify") == 2  # one of them looked into the unknown
    assert ours("commit_seconds_count") > 10 and ours("commit_seconds_sum") > 0
    assert theirs("outcomes_total") is None
    assert ours("actions", state="unknown") == theirs("actions", state="unknown") == 1
    assert not [one for one in REGISTRY.collect() if one.name.startswith("draftgate")]


async def test_queues_and_their_ages_come_from_the_database(world, monkeypatch):
    world.clock.now = datetime.now(UTC)  # ids hold the real time
    room = await Channels(world, monkeypatch).open(rules=CONFIG, room='notices = ["requested"]')
    await world.gateway.people.add("clerk", tenant="acme")
    await world.gateway.seal()
    idle = await scrape(world.gateway)
    for name in ("actions", "unsealed_events", "owed_notices"):
        assert idle(name) == idle(f"{name}_oldest_seconds") == 0

    room.hold()
    first, _ = await world.refund(), await world.refund()
    await world.refund(100, execute="manual")
    world.clock.advance(minutes=10)
    busy = await scrape(world.gateway)
    assert busy("actions", tenant="default", state="pending") == 2
    assert (busy("actions", state="approved"), busy("actions", tenant="acme")) == (1, 0)
    assert 540 < busy("actions_oldest_seconds", state="pending") <= 600
    assert (busy("unsealed_events"), busy("unsealed_events_oldest_seconds")) == (5, 600)
    assert (busy("owed_notices"), busy("owed_notices_oldest_seconds")) == (2, 600)

    room.faults.append(Undelivered("It is full."))
    room.opened.set()
    await deliver(world)
    await world.gateway.cancel(AGENT, first.id)
    await world.gateway.seal()
    after = await scrape(world.gateway)
    assert (after("actions", state="pending"), after("unsealed_events")) == (1, 0)
    assert (after("owed_notices", channel="room"), after("failed_notices")) == (1, 1)


async def test_a_database_that_is_down_gives_no_zeros(world):
    await world.restart(CONFIG)
    await world.refund(100, wait=10)
    world.sql("ALTER TABLE actions RENAME TO lost")
    down = await scrape(world.gateway)
    world.sql("ALTER TABLE lost RENAME TO actions")
    assert (down("database_up"), down("outcomes_total")) == (0, 1)
    assert down("actions") is down("unsealed_events") is None
    assert (await scrape(world.gateway))("database_up") == 1


async def test_a_silent_database_is_down_and_shows_in_the_writers_backlog(lone, monkeypatch):
    await lone.restart(CONFIG)
    monkeypatch.setattr(metrics, "ANSWER_WITHIN", 0.1)
    store, answers = lone.gateway.store, threading.Event()
    engine = await store.query(lambda connection: connection.engine)
    event.listen(engine, "checkout", lambda *_: answers.wait(20))
    try:
        store.write_soon("default", lambda batch: answers.wait(20))
        await asyncio.sleep(0)
        for _ in range(3):
            store.write_soon("default", lambda batch: None)
        silent = await scrape(lone.gateway)
    finally:
        answers.set()
    assert (silent("database_up"), silent("actions")) == (0, None)
    assert silent("writer_backlog") >= 3


async def test_no_label_is_a_callers_text(lone):
    await lone.restart(CONFIG)
    async with api_of(lone) as api:
        await api.propose("chosen", {})
        await api.propose("refund", {"chosen": 1}, run_id="chosen")
        await api.send("agent", "GET", "/v1/actions/chosen?chosen=1")
        await api.send("agent", "GET", "/v1/actions?limit=chosen")
        await api.send("agent", "CHOSEN", "/v1/actions")
        await api.http.get("/chosen")
        await api.http.get("/actions/chosen")
        await api.http.post("/mcp")
        await api.http.get("/v1/tools", headers={"Authorization": f"Bearer dg_chosen_{'0' * 48}"})
    told = await scrape(lone.gateway)
    assert "chosen" not in told.text.lower()
    assert told("http_request_seconds_count") == 9
    for route in ("/v1/actions/{id}", "/actions/{id}", "/mcp", "other"):
        assert told("http_request_seconds_count", route=route) >= 1
    assert told("http_request_seconds_count", method="other") == 1
    assert told("refusals_total", door="api", code="invalid_input") == 3
    for door in ("api", "inbox", "mcp"):
        assert told("refusals_total", door=door, code="unauthenticated") == 1


async def test_a_hosts_own_route_is_no_label(lone):
    await lone.restart(CONFIG)
    host = FastAPI()
    host.mount("/gate", create_app(lone.gateway))
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(host), base_url="http://x"
    ) as http:
        for path in ("healthz", "nowhere"):
            await http.get(f"/gate/{path}")
        told = Scrape((await http.get("/gate/metrics", headers=BEARER)).text)
    for route in ("/healthz", "other"):
        assert told("http_request_seconds_count", route=route) == 1


async def test_the_page_lists_every_metric_with_its_labels(lone, monkeypatch):
    await Channels(lone, monkeypatch).open(rules=CONFIG, room="")
    await lone.gateway.reject(ADMIN, (await lone.refund()).id)
    async with api_of(lone) as api:
        await api.http.get("/v1/tools")
    real = {
        family.name + "_total" * (family.type == "counter"): {*family.samples[0].labels} - {"le"}
        for family in (await scrape(lone.gateway)).families
        if not family.name.startswith("process_")
    }
    rows = re.findall(r"^\| `(draftgate_\w+)` \|(.*?)\|", page("monitoring"), re.MULTILINE)
    assert {name: {*re.findall(r"\w+", labels)} for name, labels in rows} == real
    assert set() < {*re.findall(r"draftgate_\w+", blocks("monitoring", "yaml")[1])} <= real.keys()


async def test_a_wait_starts_again_only_if_a_withdrawal_undid_the_approval(lone):
    await lone.restart(CONFIG)
    for amount, seconds in (200_000, 160), (5000, 160 + 60):  # two votes needed, and one
        action = await lone.approve(await lone.refund(amount, execute="manual"), wait=0)
        lone.clock.advance(seconds=100)
        await lone.gateway.withdraw(FINANCE_1, action.id)
        lone.clock.advance(seconds=60)
        await lone.gateway.reject(FINANCE_1, action.id)
        assert (await scrape(lone.gateway))("decision_seconds_sum", decision="rejected") == seconds
