"""The controls' routes: their bodies, statuses and codes."""

import asyncio

import pytest
from api import api_of, refusal
from controlled import paid, rules

CONFIG = rules('may_lower = ["amount"]\ngrants = true\nbreak_glass = ["admin"]')


@pytest.fixture
async def api(world):
    await world.restart(CONFIG)
    async with api_of(world) as api:
        yield api


async def pending(api, world, amount=500):
    return (await api.propose("refund", world.shop.order(amount))).json()


async def post(api, who, action, verb, **body):
    return await api.send(who, "POST", f"/v1/actions/{action['id']}/{verb}", json=body)


async def test_an_amendment_is_created_once_and_the_original_points_to_it(api, world):
    action = await pending(api, world)
    body = {"digest": action["digest"], "input": action["input"] | {"amount": 150}}
    assert refusal(await post(api, "agent", action, "amend", **body)) == (403, "forbidden")
    stale = await post(api, "finance-1", action, "amend", **body | {"digest": "0" * 64})
    assert refusal(stale) == (409, "approval_mismatch")

    first, again = [await post(api, "finance-1", action, "amend", **body) for _ in range(2)]
    assert (first.status_code, again.status_code) == (201, 200)
    late = await api.decide("finance-2", "approve", action)
    assert refusal(late) == (409, "amended")
    assert late.json()["replaced_by"] == first.json()["id"] == again.json()["id"]
    await api.decide("finance-1", "approve", first.json())
    assert paid(world) == [150]


async def test_breaking_the_glass_takes_a_reason_and_opens_a_review(api, world):
    action = await pending(api, world)
    digest = action["digest"]
    for reason in ({}, {"reason": " "}):
        refused = await post(api, "admin", action, "break-glass", digest=digest, **reason)
        assert (*refusal(refused), refused.json()["field"]) == (422, "invalid_input", "reason")
    await post(api, "admin", action, "break-glass?wait=10", digest=digest, reason="Outage")
    assert paid(world) == [500]

    async def under_review():
        listed = await api.send("finance-1", "GET", "/v1/actions?under_review=true")
        return [one["id"] for one in listed.json()["items"]]

    assert await under_review() == [action["id"]]
    assert refusal(await post(api, "admin", action, "close-review", note="x"))[0] == 403
    await post(api, "finance-1", action, "close-review", note="It was real.")
    assert await under_review() == []


async def test_a_grant_is_made_listed_and_revoked(api, world):
    action = await pending(api, world)
    body = {"digest": action["digest"], "uses": 5, "lasts": "1h", "vary": ["order_id"]}
    for wrong in ({"uses": True}, {"uses": 0}, {"lasts": "8d"}, {"vary": ["order"]}):
        refused = await post(api, "finance-1", action, "grant", **body | wrong)
        assert (refused.status_code, refused.json()["field"]) == (422, *wrong)
    grant = (await post(api, "finance-1", action, "grant", **body)).json()
    assert (await pending(api, world))["grant_id"] == grant["id"]
    await world.gateway.drain()

    [listed] = (await api.send("finance-2", "GET", "/v1/grants")).json()["items"]
    assert (listed["used"], listed["pinned"]["amount"]) == (1, 500)
    assert refusal(await api.send("agent", "GET", "/v1/grants")) == (403, "forbidden")
    await api.send("finance-2", "POST", f"/v1/grants/{grant['id']}/revoke")
    assert (await pending(api, world))["state"] == "pending"
    assert paid(world) == [500, 500]


async def test_a_pause_leaves_time_to_withdraw_and_to_veto(api, world):
    assert refusal(await api.send("finance-1", "POST", "/v1/pause")) == (403, "forbidden")
    await api.send("admin", "POST", "/v1/pause", json={"tool": "refund", "note": "Audit"})
    [pause] = (await api.send("clerk", "GET", "/v1/pauses")).json()["items"]
    assert (pause["tool"], pause["by"]) == ("refund", "admin")

    withdrawn, vetoed, kept = actions = [await pending(api, world, n) for n in (500, 600, 700)]
    for action in actions:
        await api.decide("finance-1", "approve", action, wait=0)
    assert (await post(api, "finance-1", withdrawn, "withdraw")).json()["state"] == "pending"
    assert (await post(api, "finance-2", vetoed, "veto")).json()["code"] == "approval_denied"
    assert refusal(await post(api, "admin", kept, "mark-done")) == (403, "forbidden")

    resumed = await api.send("admin", "POST", "/v1/resume", json={"tool": "refund"})
    assert resumed.json() == {"items": [], "next": None}
    await world.gateway.sweep()
    await world.gateway.drain()
    assert paid(world) == [700]


async def test_closing_a_review_may_wait_for_the_outcome(api, world):
    action, gate = await pending(api, world), world.shop.hold("write")
    await post(api, "admin", action, "break-glass", digest=action["digest"], reason="Fire.")
    closing = asyncio.create_task(
        post(api, "finance-1", action, "close-review?wait=30", note="Justified.")
    )
    assert not (await asyncio.wait([closing], timeout=0.2))[0]
    gate.opened.set()
    assert (await closing).json()["state"] == "completed"
