"""Schemathesis over the whole API, as each kind of caller: no 500, and nothing across tenants.

Setting FUZZ_EXAMPLES makes it a longer run.
"""

import asyncio
import json
import os
import random
from urllib.parse import quote

import pytest
import schemathesis
from callers import CALLERS, KEY, OUTSIDE, callers_of
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from world import ADMIN

from draftgate import api

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))  # of each operation, valid and invalid
STATES = (
    *("pending", "approved", "rejected", "granted", "under review", "by hand"),
    *("claimable", "claimed", "completed", "failed", "unknown"),
)


def cases_of(operation):
    cases, strategies = [], [operation.as_strategy()]
    if operation.body or operation.query:
        # Any text is valid in a path, and Schemathesis would search in vain for some that is not.
        in_path = {one.name: "made-up" for one in operation.path_parameters}
        strategies.append(operation.as_strategy(GenerationMode.NEGATIVE, path_parameters=in_path))
    for strategy in strategies:

        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        @given(strategy)
        def collect(case):
            cases.append(case)

        collect()
    return cases


def with_real(values, real, dice):
    """Most made-up values would be refused at the door, so some give way to real ones."""
    if not isinstance(values, dict):
        return values
    return {
        name: real[name] if name in real and dice.random() < 0.8 else value
        for name, value in values.items()
    }


async def send(callers, who, case, action, grant, dice):
    real = {
        "id": grant.id if grant and "/grants/" in case.path else action.id,
        "action_id": action.id,
        "key": KEY,
        "lasts": "1h",
        **{name: getattr(action, name) for name in ("digest", "run_id", "tool", "input")},
    }
    if who in OUTSIDE and not case.path_parameters and case.method == "POST":
        # Their own tenant would keep these, and show them later as if they had leaked.
        real = {"tool": "mail.send", "input": {"to": "a"}}
    in_path = with_real(case.path_parameters or {}, real, dice)
    url = case.path.format_map({name: quote(str(one), "%") for name, one in in_path.items()})
    query = with_real(case.query or {}, real, dice)
    options = {"params": {name: str(one) for name, one in query.items() if one is not None}}
    if case.media_type:
        body = with_real(case.body, real, dice)
        options["content"] = body if isinstance(body, bytes) else json.dumps(body, default=str)
    headers = {"Content-Type": "application/json"}
    return await callers.send(who, case.method, url, headers, **options)


@pytest.fixture(scope="module")
def generated():
    """Generating takes longer than asking, so both databases get the same cases."""
    return []


async def test_no_request_breaks_the_gateway_or_crosses_tenants(world, monkeypatch, generated):
    async with callers_of(world, monkeypatch) as callers:
        if not generated:
            schema = schemathesis.openapi.from_dict(callers.app.openapi())
            for operation in schema.get_all_operations():
                generated += await asyncio.to_thread(cases_of, operation.ok())
        assert {case.path for case in generated} > {route.path_format for route in api.ROUTES}

        await world.gateway.pause(ADMIN, tool="refund.undo", note="home-pause")
        actions = {state: await callers.action(state) for state in STATES}
        dice, faults, served = random.Random(0), [], set()
        for case in generated:
            for who in CALLERS:
                action, grant = actions[state := dice.choice(STATES)]
                response = await send(callers, who, case, action, grant, dice)
                request = response.request
                leaked = who in OUTSIDE and callers.leaked(response)
                if response.status_code >= 500 or leaked:
                    faults.append((who, request.url, request.content, response.text, leaked))
                if response.is_success:
                    if case.path.startswith("/v1/"):  # the health checks answer anyone
                        served.add(who)
                    if request.method == "POST":
                        await lift_pauses(world)
                        actions[state] = await callers.action(state)
        assert faults == []
        assert served == {*CALLERS} - {"nobody"}


async def lift_pauses(world):
    for pause in await world.gateway.pauses(ADMIN):
        if pause.note != "home-pause":
            await world.gateway.resume(ADMIN, tool=pause.tool, agent=pause.agent)
    await world.gateway.drain()
