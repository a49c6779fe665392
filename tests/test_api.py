import asyncio
import json
import re

import httpx2
import pytest
from api import api_of, refusal
from fastapi import FastAPI
from undoable import with_undo
from world import RULES

from draftgate import create_app
from draftgate.api import ROUTES


@pytest.fixture
async def api(world):
    async with api_of(world) as api:
        yield api


async def test_every_route_wants_a_token_before_it_reads_anything(api):
    for route in ROUTES:
        for method in route.methods:
            path = route.path_format.format(id="x", run_id="x")
            for headers in ({}, {"Authorization": "Bearer dg_default_" + "0" * 48}):
                response = await api.http.request(method, path, content=b"{", headers=headers)
                assert refusal(response) == (401, "unauthenticated")
                assert response.headers["WWW-Authenticate"] == "Bearer"


async def test_a_new_action_is_201_and_its_replay_200(api, world):
    order = world.shop.order()
    first, second = [await api.propose("refund", order) for _ in range(2)]
    assert (first.status_code, second.status_code) == (201, 200)
    assert second.json() == first.json() | {"replayed": True}
    assert first.json()["created_at"] == "2030-01-01T12:00:00Z"


async def test_values_arrive_exactly(api, world):
    extra = {"id": 2**70 + 1, "price": 19.99, "text": " e\u0301\u202e\r\n", "yes": True, "one": 1}
    action = (await api.propose("mail.send", {"to": "a", "extra": extra})).json()
    await api.decide("finance-1", "approve", action)
    for params in (action["params"], world.shop.writes[0].params):
        assert json.dumps(params["extra"], sort_keys=True) == json.dumps(extra, sort_keys=True)


@pytest.mark.parametrize(
    ("input", "named"),
    [
        ('{"to": "a", "to": "b"}', "duplicate key"),
        ('{"to": "a", "extra": 1e999}', "input.extra"),
        ('{"to": "a\\u0000"}', "input.to"),
        ('{"to": "\\ud800"}', "body"),
        ('{"to": "a", "extra": ' + "[" * 64 + "]" * 64 + "}", "nested too deeply"),
        ('{"to": 5}', "input.to"),
        ('{"to": "a"}, "execute": "now"', "execute"),
        ('{"to": "a"}, "call_id": ""', "call_id"),
        ('{"to": "a"}, "call_id": "a\\nb"', "one line"),
        ('{"to": "a"}, "call_id": 1.5', "call_id"),
        ('{"to": "a"}, "rationale": "\\u0000"', "rationale"),
    ],
)
async def test_bad_input_is_refused_by_name(api, input, named):
    body = f'{{"tool": "mail.send", "run_id": "run", "input": {input}}}'
    response = await api.send("agent", "POST", "/v1/actions", content=body)
    assert refusal(response) == (422, "invalid_input")
    assert named in response.json()["detail"]


async def test_bad_queries_and_paths_are_problems_too(api):
    for query in ("limit=0", "limit=201", "state=open", "cursor=x", "tool=%00", "run_id=%00"):
        assert refusal(await api.send("clerk", "GET", f"/v1/actions?{query}")) == (
            422,
            "invalid_input",
        )
    for wait in ("-1", "301", "nan", "soon"):
        assert refusal(await api.propose("mail.send", {"to": "a"}, wait)) == (422, "invalid_input")
    for path in ("/v1/actions/%00", "/v1/nothing"):
        assert refusal(await api.send("clerk", "GET", path)) == (404, "not_found")
    assert refusal(await api.send("clerk", "DELETE", "/v1/actions")) == (405, "method_not_allowed")
    assert (await api.send("clerk", "GET", "/v1/actions?state=&tool=&run_id=&cursor=")).json() == {
        "items": [],
        "next": None,
    }


async def test_a_body_past_the_limit_is_refused_without_being_read(api):
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1
            yield b" " * 2**20

    assert refusal(await api.send("agent", "POST", "/v1/actions", content=endless())) == (
        413,
        "too_large",
    )
    assert sent == 5
    assert refusal(await api.propose("mail.send", {"to": "x" * 2**22})) == (413, "too_large")
    many = {"to": "a", "extra": [1] * 200_000}
    assert refusal(await api.propose("mail.send", many)) == (413, "too_large")
    assert (await api.propose("mail.send", {"to": "x" * (2**22 - 100)})).status_code == 201


async def test_the_hourly_limit_says_when_to_come_back(world):
    await world.restart("limits.requests_per_hour = 1\n" + RULES)
    async with api_of(world) as api:
        await api.propose("mail.send", {"to": "a"})
        response = await api.propose("mail.send", {"to": "b"})
    assert refusal(response) == (429, "rate_limited")
    assert response.headers["Retry-After"] == "3600"


async def test_a_note_needs_no_body_and_a_run_id_may_hold_anything(api):
    action = (await api.propose("mail.send", {"to": "a"}, run_id="a/b c?")).json()
    cancelled = await api.send("agent", "POST", f"/v1/actions/{action['id']}/cancel")
    assert cancelled.json()["state"] == "cancelled"
    events = await api.send("agent", "GET", "/v1/runs/a%2Fb%20c%3F/events")
    assert len(events.json()["items"]) == 3


async def test_an_agents_preview_leaves_out_what_only_people_get(api, world):
    body = {"tool": "refund", "input": world.shop.order()}
    agents, persons = [
        (await api.send(who, "POST", "/v1/previews", json=body)).json()
        for who in ("agent", "clerk")
    ]
    assert persons.keys() - agents.keys() == {"facts", "state", "changes"}


async def test_openapi_describes_every_route_with_its_errors(api):
    description = (await api.http.get("/openapi.json")).json()
    paths = {route.path_format for route in ROUTES}
    assert description["paths"].keys() == paths | {"/healthz", "/readyz"}
    for path in paths:
        for operation in description["paths"][path].values():
            assert "application/problem+json" in operation["responses"]["4XX"]["content"]
            assert "422" not in operation["responses"]


async def test_openapi_has_the_words_for_the_reference(api):
    document = (await api.http.get("/openapi.json")).json()
    schemas, lacking = document["components"]["schemas"], []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if not re.fullmatch(r"[^.\n]+\.", operation.get("description", "")):
                lacking.append(f"{method} {path}: one sentence")
            parameters = operation.get("parameters", ())
            fields = {one["name"]: one for one in parameters if one["in"] == "query"}
            if body := operation.get("requestBody"):
                name = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                fields |= schemas[name]["properties"]
            lacking += [
                f"{path}: {name}" for name, one in fields.items() if "description" not in one
            ]
    assert lacking == []


async def test_a_stray_or_repeated_query_parameter_is_refused(api, world):
    for method, target, field in (
        ("POST", "/v1/pause?tool=refund", "tool"),  # which belongs in the body
        ("POST", "/v1/pause?body=", "body"),
        ("GET", "/v1/actions?status=pending", "status"),
        ("GET", "/v1/actions?state=unknown&state=pending", "state"),
    ):
        response = await api.send("admin", method, target)
        assert (refusal(response), response.json()["field"]) == ((422, "invalid_input"), field)
    assert (await api.send("admin", "GET", "/v1/pauses?limit=5&wait=1")).json()["items"] == []


@pytest.mark.parametrize("path", ["/v1/actions", "/preferences"])
async def test_a_caller_that_hangs_up_is_not_logged_as_a_fault(api, world, caplog, path):
    received, sent = asyncio.Queue(), asyncio.Queue()
    received.put_nowait({"type": "http.request", "body": b"{", "more_body": True})
    received.put_nowait({"type": "http.disconnect"})
    headers = [
        (b"host", b"localhost"),
        (b"authorization", f"Bearer {api.tokens['agent']}".encode()),
    ]
    scope = {"type": "http", "method": "POST", "scheme": "http", "query_string": b""}
    await create_app(world.gateway)(
        scope | {"path": path, "headers": headers}, received.get, sent.put
    )
    assert sent.get_nowait()["status"] == 422
    assert "ClientDisconnect" not in caplog.text


async def test_the_app_can_be_mounted_in_another(api, world):
    host = FastAPI()
    host.mount("/gate", create_app(world.gateway))
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(host), base_url="http://localhost/gate"
    ) as api.http:
        action = (await api.propose("refund", world.shop.order())).json()
        assert (await api.decide("finance-1", "approve", action)).json()["state"] == "completed"


async def test_the_app_is_not_healthy_while_its_gateway_is_closed(world):
    transport = httpx2.ASGITransport(create_app(world.node()))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
        assert refusal(await http.get("/healthz")) == (503, "unavailable")


async def test_an_undo_is_a_new_linked_action_that_only_people_ask_for(world):
    await with_undo(world)
    async with api_of(world) as api:
        refund = (await api.propose("refund", world.shop.order())).json()
        assert refund["undoable"] and (await api.decide("clerk", "undo", refund)).status_code == 409
        await api.decide("finance-1", "approve", refund)
        assert refusal(await api.decide("agent", "undo", refund)) == (403, "forbidden")
        assert refusal(await api.decide("intern", "undo", refund)) == (404, "not_found")

        path = f"/v1/actions/{refund['id']}"
        made = await api.send("clerk", "POST", f"{path}/undo", json={"note": "Wrong order."})
        undo = made.json()
        assert (made.status_code, undo["state"], undo["undoes"]) == (201, "pending", refund["id"])
        assert (await api.send("agent", "GET", path)).json()["undo_id"] == undo["id"]
        assert len(world.shop.writes) == 1

        await api.decide("finance-1", "approve", undo, wait=0)
        again = await api.send("clerk", "POST", f"{path}/undo?wait=10")
        assert (again.status_code, again.json()["id"]) == (200, undo["id"])
        assert again.json()["state"] == "completed"
    assert [write.tool for write in world.shop.writes] == ["refund", "refund.undo"]


async def test_every_503_says_when_to_come_back(world):
    await world.restart("limits.backlog = 1\n" + RULES)
    async with api_of(world) as api:
        held = world.shop.hold("draft")
        first = asyncio.create_task(api.propose("refund", world.shop.order()))
        await held.reached.wait()
        answers = [await api.propose("refund", world.shop.order())]
        held.opened.set()
        await first
        world.shop.faults["draft"] = OSError()
        answers.append(await api.propose("refund", world.shop.order()))
        await world.restart()  # closes the gateway behind this app
        answers.append(await api.send("agent", "GET", "/v1/tools"))
    for answer in answers:
        assert refusal(answer) == (503, "unavailable") and int(answer.headers["Retry-After"]) >= 1
