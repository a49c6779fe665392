"""Every route against every kind of caller. A route that has no rule here fails."""

import asyncio
import json
import re
from string import Template
from typing import NamedTuple

import pytest
from callers import AGENTS, CALLERS, KEY, OUTSIDE, PEOPLE, callers_of
from fastapi.routing import iter_route_contexts
from starlette.routing import WebSocketRoute
from world import ADMIN

ANYONE, PERSONS, BOTS, NO_CALLER = {*CALLERS}, {*PEOPLE}, {*AGENTS}, set()
KNOWN = PERSONS | BOTS
PROPOSERS = KNOWN - {"collector"}
AGENT, REQUESTER, APPROVER, ADMINS = {"agent"}, {"requester"}, {"approver"}, {"admin"}
READERS = REQUESTER | APPROVER | ADMINS | {"auditor"}
# The outsider has every role in their own tenant, so these routes serve them that tenant.
ANY_ADMIN = {"admin", "outsider"}
OVERSEERS = ANY_ADMIN | {"auditor"}


class Rule(NamedTuple):
    """Who is served. In `sends` and `url`, `$id` and the like are those of an action in `state`."""

    serves: set[str]
    state: str = "pending"
    sends: dict | None = None
    shows: set[str] | None = None
    """Of a list that serves many: who finds the action in it."""
    url: str | None = None


NOTE, DIGEST = {"note": "so"}, {"digest": "$digest"}
CALL = {"tool": "mail.send", "input": {"to": "a"}}
GRANT = DIGEST | {"uses": 1, "lasts": "1h"}
AMOUNT = "the field for the amount"
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}

# As in docs/actions.md. The inbox has the same verbs, and serves no agent.
VERBS = {
    "approve": Rule(APPROVER, "pending", DIGEST),
    "reject": Rule(APPROVER | ADMINS),
    "withdraw": Rule(APPROVER, "approved"),
    "veto": Rule(APPROVER | ADMINS, "approved"),
    "cancel": Rule(REQUESTER | AGENT | ADMINS),
    "retry": Rule(REQUESTER | AGENT | APPROVER, "failed"),
    "reopen": Rule(APPROVER | ADMINS, "rejected"),
    "undo": Rule(REQUESTER | APPROVER | ADMINS, "completed"),
    "mark-done": Rule(REQUESTER | APPROVER | ADMINS, "by hand"),
    "close-review": Rule(APPROVER | ADMINS, "under review", NOTE),
}

API = {
    **{f"POST /v1/actions/{{id}}/{verb}": rule for verb, rule in VERBS.items()},
    "GET /v1/tools": Rule(KNOWN),
    "POST /v1/previews": Rule(PROPOSERS, sends=CALL),
    "POST /v1/actions": Rule(PROPOSERS, sends=CALL | {"run_id": "run"}),
    "GET /v1/actions": Rule(KNOWN, shows=READERS | AGENT),
    "GET /v1/actions/{id}": Rule(READERS | AGENT),
    "GET /v1/actions/{id}/receipt": Rule(READERS, "completed"),
    "POST /v1/actions/{id}/execute": Rule(
        REQUESTER | AGENT, "approved", {"input": {"order_id": "$order"}, "run_id": "$run_id"}
    ),
    "POST /v1/actions/{id}/resolve": Rule(
        APPROVER | ADMINS, "unknown", NOTE | {"outcome": "happened"}
    ),
    "POST /v1/actions/{id}/claim": Rule(AGENT, "claimable", {"key": KEY}),
    "POST /v1/actions/{id}/renew": Rule(AGENT, "claimed", {"key": KEY}),
    "POST /v1/actions/{id}/report": Rule(AGENT, "claimed", {"key": KEY, "ending": "returned"}),
    "POST /v1/actions/{id}/amend": Rule(
        REQUESTER | APPROVER, sends=DIGEST | {"input": {"order_id": "$order", "amount": 1}}
    ),
    "POST /v1/actions/{id}/break-glass": Rule(APPROVER, sends=DIGEST | {"reason": "fire"}),
    "POST /v1/actions/{id}/grant": Rule(APPROVER, sends=GRANT),
    "GET /v1/grants": Rule(PERSONS, "granted", shows=READERS),
    "POST /v1/grants/{id}/revoke": Rule(
        REQUESTER | APPROVER | ADMINS, "granted", url="/v1/grants/$grant/revoke"
    ),
    "GET /v1/pauses": Rule(PERSONS),
    "POST /v1/pause": Rule(ANY_ADMIN),
    "POST /v1/resume": Rule(ANY_ADMIN),
    "GET /v1/notices/failed": Rule(ANY_ADMIN),
    "GET /v1/runs/{run_id}/events": Rule(KNOWN, shows=READERS | AGENT),
    "GET /v1/events": Rule(OVERSEERS | {"collector"}),
    "GET /v1/export": Rule(OVERSEERS),
    "GET /v1/receipts": Rule(ADMINS | {"auditor"}, url="/v1/receipts?about=$order"),
}

INBOX = {
    "GET /": Rule(PERSONS, shows=APPROVER),
    "GET /lists/attention": Rule(PERSONS, "unknown", shows=READERS),
    "GET /lists/{name}": Rule(PERSONS, shows=READERS, url="/lists/history"),
    "GET /several": Rule(PERSONS, shows=READERS, url="/several?id=$id"),
    "GET /runs": Rule(READERS, url="/runs?id=$run_id"),
    "GET /insight": Rule(OVERSEERS),
    "GET /downloads/export": Rule(OVERSEERS),
    "GET /downloads/receipts": Rule(ADMINS | {"auditor"}, url="/downloads/receipts?about=$order"),
    "GET /actions/{id}": Rule(READERS),
    "GET /actions/{id}/progress": Rule(READERS),
    "GET /actions/{id}/recheck": Rule(READERS),
    "GET /actions/{id}/receipt.json": Rule(READERS, "completed"),
    # These three send a reader who may not use the form back to the action.
    "GET /actions/{id}/amend": Rule(READERS, shows=REQUESTER | APPROVER),
    "GET /actions/{id}/break-glass": Rule(READERS, shows=APPROVER),
    "GET /actions/{id}/grant": Rule(READERS, shows=APPROVER),
    "POST /actions/{id}": [
        *(
            Rule(rule.serves - BOTS, rule.state, NOTE | DIGEST | {"verb": verb.replace("-", "_")})
            for verb, rule in VERBS.items()
        ),
        Rule(APPROVER | ADMINS, "unknown", NOTE | {"verb": "happened"}),
        Rule(APPROVER, sends={"verb": "reveal"}),
    ],
    "POST /actions/{id}/amend": Rule(REQUESTER | APPROVER, sends=DIGEST | {AMOUNT: "1"}),
    "POST /actions/{id}/break-glass": Rule(APPROVER, sends=DIGEST | NOTE),
    "POST /actions/{id}/grant": Rule(APPROVER, sends=GRANT | {"verb": "grant"}),
    # Its page has a result for each action.
    "POST /several": Rule(PERSONS, sends={"verb": "reject", "ids": "$id"}),
    "GET /grants": Rule(PERSONS, "granted", shows=READERS),
    "POST /grants": Rule(REQUESTER | APPROVER | ADMINS, "granted", {"grant": "$grant"}),
    "GET /pauses": Rule(PERSONS),
    "POST /pauses": [Rule(ANY_ADMIN, sends={"verb": verb}) for verb in ("pause", "resume")],
    "GET /notices": Rule(ANY_ADMIN),
    "GET /people": [Rule(ANY_ADMIN), Rule(ADMINS, url="/people?name=finance-2")],
    "POST /people": Rule(ADMINS, sends={"verb": "disable", "name": "finance-2"}),
    "GET /tokens": Rule(ANY_ADMIN),
    "POST /tokens": Rule(ANY_ADMIN, sends={"verb": "create", "name": "bot"}),
    "POST /confirm/options": Rule(ANY_ADMIN, sends={"verb": "create", "name": "bot"}),
    "GET /passkeys": Rule(PERSONS),
    "POST /passkeys": Rule(PERSONS, sends={"verb": "add"}),
    "POST /passkeys/{verb}/options": Rule(PERSONS, sends=DIGEST, url="/passkeys/approve/options"),
    "GET /assets/{name}": Rule(ANYONE, url="/assets/passkeys.js"),
    "POST /preferences": Rule(ANYONE),
    "POST /signout": Rule(ANYONE),
    "GET /signin": Rule(ANYONE),
    "POST /signin/passkey/options": Rule(ANYONE),
    # Each takes a proof of its own, for which no token or session stands in.
    "POST /signin/passkey/answer": Rule(NO_CALLER),
    "GET /signin/oidc": Rule(NO_CALLER),  # there is no provider here
    "GET /signin/oidc/callback": Rule(NO_CALLER),
    "GET /signin/{link}": Rule(NO_CALLER),
    "POST /signin/{link}": Rule(NO_CALLER),
    "GET /signin/enrol/{secret}": Rule(NO_CALLER),
    "POST /signin/enrol/{secret}": Rule(NO_CALLER),
    "POST /signin/enrol/{secret}/options": Rule(NO_CALLER),
}

OTHERS = {
    "GET /healthz": Rule(ANYONE),
    "GET /readyz": Rule(ANYONE),
    "GET /openapi.json": Rule(ANYONE),
    "POST /mcp": Rule(BOTS, sends=HELLO),
    "WEBSOCKET /mcp": Rule(BOTS),
    "GET /metrics": Rule(NO_CALLER),  # the operator's own token
    "POST /slack/clicks": Rule(NO_CALLER),  # Slack's signature
}

RULES = API | INBOX | OTHERS
TABLE = [
    pytest.param(route, rule, id=f"{route} {(rule.sends or {}).get('verb', '')}".strip())
    for route, rules in RULES.items()
    for rule in (rules if isinstance(rules, list) else [rules])
]


@pytest.fixture
async def callers(world, monkeypatch):
    async with callers_of(world, monkeypatch) as callers:
        yield callers


async def test_every_route_has_a_rule(callers):
    served = set()
    for one in iter_route_contexts(callers.app.routes):
        is_socket = isinstance(one.original_route, WebSocketRoute)
        methods = {"WEBSOCKET"} if is_socket else one.methods or {"POST"}
        served |= {f"{method.replace('HEAD', 'GET')} {one.path_format}" for method in methods}
    assert served == RULES.keys()


@pytest.mark.parametrize(("route", "rule"), TABLE)
async def test_a_route_serves_whom_its_rule_names_and_nobody_else(callers, route, rule):
    if "/passkeys" in route or "/confirm" in route:
        await callers.enrol_passkeys()
    action, grant = await callers.action(rule.state)
    served, shown = set(), set()
    for who in sorted(CALLERS, key=rule.serves.__contains__):
        before = await callers.world.get(action, ADMIN)
        status, response = await ask(callers, who, route, rule, action, grant)
        await callers.gateway.drain()
        is_changed = await callers.world.get(action, ADMIN) != before
        if status < 400:
            served.add(who)
        else:
            assert status in (401, 403, 404), (who, response.text[-1500:])
        if who in OUTSIDE or who not in served:
            assert not is_changed, who
        if who in OUTSIDE and response is not None:
            assert not callers.leaked(response), who
        if rule.shows and status == 200 and is_listed(grant or action, response):
            shown.add(who)
        if who in served and route.startswith("POST"):
            action, grant = await callers.action(rule.state)
    assert served == rule.serves
    assert shown == (rule.shows or set())


def is_listed(one, response):
    """A page repeats its own address, which shows nothing."""
    return one.id in response.text.replace(f"?id={one.id}", "")


async def ask(callers, who, route, rule, action, grant):
    method, path = route.split()
    if method == "WEBSOCKET":
        return await shake_hands(callers, who, path), None
    token = callers.tokens.get(who, "none")
    real = {
        "id": action.id,
        "digest": action.digest,
        "run_id": action.run_id,
        "order": action.input.get("order_id"),
        "grant": grant and grant.id,
        "link": token,
        "secret": token,
    }
    url = Template(rule.url or path.replace("{", "${")).substitute(real)
    if method == "GET":
        response = await callers.send(who, method, url)
    else:
        sends = json.loads(Template(json.dumps(rule.sends or {})).substitute(real))
        if AMOUNT in sends:
            page = await callers.send("approver", "GET", url)
            sends[re.search(r'name="(\w+)"[^>]*inputmode', page.text)[1]] = sends.pop(AMOUNT)
        if route == "POST /passkeys":
            sends["passkey"] = await callers.sign_to_add(who)
        body = {"form" if route in INBOX else "json": sends}
        response = await callers.send(who, method, url, **body)
    return response.status_code, response


async def shake_hands(callers, who, path):
    """The status of the answer to a WebSocket's opening."""
    headers = [(b"authorization", f"Bearer {callers.tokens.get(who, '')}".encode())]
    scope = {"type": "websocket", "path": path, "headers": headers, "query_string": b""}
    received, sent = asyncio.Queue(), asyncio.Queue()
    received.put_nowait({"type": "websocket.connect"})
    received.put_nowait({"type": "websocket.disconnect", "code": 1000})
    await callers.app(scope, received.get, sent.put)
    answer = sent.get_nowait()
    return 101 if answer["type"] == "websocket.accept" else answer["status"]
