"""Narrowing or stopping a tool, a token or every write, and one agent for many people."""

import asyncio

import pytest
from api import api_of, refusal
from controlled import at_rest, paid, refund, refused, rules, swept
from undoable import with_undo
from world import ADMIN, AGENT, CLERK, FINANCE_1

from draftgate import Call, errors, tool
from draftgate.gateway.pauses import NEW_TENANTS, Pauses
from draftgate.states import ON_BEHALF_OF

ALLOW = '[[rules]]\nname = "all"\ntools = ["*"]\ndecision = "allow"\n'


def mode(name):
    return f'{rules()}\n[tool.refund]\nmode = "{name}"'


async def test_a_preview_only_tool_is_never_run_and_a_person_marks_it_done(world):
    await world.restart(mode("preview_only"))
    assert (await world.gateway.preview(AGENT, "refund", world.shop.order(50))).by_hand
    action = await refund(world, 50)  # which a rule would allow
    assert (action.state, action.rules) == ("pending", ["done by hand"])
    await refused(errors.ApprovalRequired, world.gateway.mark_done(FINANCE_1, action.id))
    await world.approve(action, wait=0)
    await refused(errors.PreviewOnly, world.execute(action))
    await refused(errors.Forbidden, world.gateway.mark_done(AGENT, action.id))

    await world.restart(rules())  # they may be doing it by hand at this moment
    assert (await swept(world, action)).code == "policy_changed"
    repeat = await world.propose("refund", action.input)
    assert (repeat.state, repeat.rules) == ("pending", ["likely duplicate"])
    world.clock.advance(hours=1)
    done = await world.gateway.mark_done(FINANCE_1, action.id, note="Paid at the till.")
    assert (done.state, done.undoable, paid(world)) == ("executed", False, [])
    assert "done_by_hand" in await world.story(action)
    again = await world.propose("refund", action.input, run_id=action.run_id)
    assert (again.id, paid(world)) == (action.id, [])

    ordinary = await refund(world, 500, execute="manual")
    await world.approve(ordinary)
    await refused(errors.Forbidden, world.gateway.mark_done(FINANCE_1, ordinary.id))


@pytest.mark.parametrize("name", ["preview_only", "disabled"])
async def test_a_new_mode_voids_what_was_approved(world, name):
    await world.restart(rules())
    action = await refund(world, 500)
    await world.restart(mode(name))
    assert ((await world.approve(action)).code, paid(world)) == ("policy_changed", [])


async def test_a_disabled_tool_is_neither_listed_nor_drafted(world):
    await world.restart(mode("disabled"))
    assert "refund" not in [one.name for one in await world.gateway.tools(AGENT)]
    await refused(errors.ToolDisabled, refund(world, 50))
    await refused(errors.ToolDisabled, world.gateway.preview(AGENT, "refund", world.shop.order()))
    assert world.shop.drafts == 0


async def test_a_limited_token_uses_and_sees_only_its_tools_until_it_expires(world):
    tokens = world.gateway.tokens
    secret = await tokens.for_agent("helpdesk", "clerk", tools=["order.*"], expires_in="1h")
    narrow, order = await tokens.authenticate(secret), world.shop.order(50)
    earlier = await world.propose("refund", order, run_id="run", call_id="1", execute="manual")
    read = await world.propose("order.get", order, narrow, run_id="run", wait=10)

    assert [one.name for one in await world.gateway.tools(narrow)] == ["order.get"]
    for request in (
        world.propose("refund", order, narrow),
        world.propose("refund", order, narrow, run_id="run", call_id="1"),
        world.gateway.preview(narrow, "refund", order),
    ):
        await refused(errors.Forbidden, request, "limited to other tools")
    await refused(errors.NotFound, world.gateway.execute(narrow, earlier.id, order, run_id="run"))
    assert [one.id for one in (await world.gateway.actions(narrow)).items] == [read.id]
    assert {one.action_id for one in (await world.gateway.events(narrow, "run")).items} == {read.id}
    assert paid(world) == []

    world.clock.advance(hours=1)
    await refused(errors.Unauthenticated, tokens.authenticate(secret), "expired")
    for options in ({"tools": []}, {"tools": ["a,b"]}, {"expires_in": "soon"}, {"delegate": True}):
        await refused(errors.InvalidInput, tokens.for_agent("helpdesk", "clerk", **options))


async def test_a_pause_holds_writes_on_every_node_until_they_are_resumed(world):
    await world.restart(rules())
    async with world.node(rules()) as other:
        under_way, drafting = await refund(world, 500), world.shop.hold("drafted")
        await world.approve(under_way, wait=0)
        await drafting.reached.wait()
        await refused(errors.Forbidden, other.pause(FINANCE_1))
        [pause] = await other.pause(ADMIN, note="Looking into it.")
        drafting.opened.set()

        orders = [world.shop.order(50) for _ in range(150)]
        await asyncio.gather(*(other.propose(AGENT, "refund", one, run_id="r") for one in orders))
        await other.sweep()
        await other.drain()
        held = await swept(world, under_way)
        assert (held.state, held.paused, pause.by, paid(world)) == ("approved", True, "admin", [])
        assert (await world.propose("order.get", orders[0], wait=10)).state == "executed"

        await other.resume(ADMIN)
        await swept(world, under_way)
    assert sorted(paid(world)) == [50] * 150 + [500]
    assert (await world.story(under_way)).count("held") == 1
    assert world.sql(
        "SELECT type, actor FROM events WHERE type IN ('paused', 'resumed') ORDER BY seq"
    ) == [
        ("paused", "admin"),
        ("resumed", "admin"),
    ]


async def test_it_holds_one_tools_or_one_agents(world):
    await world.restart(ALLOW)
    await world.gateway.pause(ADMIN, tool="refund")
    await world.gateway.pause(ADMIN, agent="HELPDESK")
    await refused(errors.InvalidInput, world.gateway.pause(ADMIN, tool="refnud"), "mean 'refund'")
    await refused(errors.InvalidInput, world.gateway.pause(ADMIN, agent="clerk"), "is a person")
    actions = [
        await refund(world, 1, by=CLERK),
        await refund(world, 2),
        await world.propose("mail.send", {"to": "a"}),
        await world.propose("mail.send", {"to": "b"}, CLERK),
    ]

    async def held():
        return [(await swept(world, action)).paused for action in actions]

    assert await held() == [True, True, True, False]
    assert len(await world.gateway.resume(ADMIN)) == 2  # which names neither
    await world.gateway.resume(ADMIN, tool="refund")
    assert await held() == [False, True, True, False]
    assert len(world.shop.writes) == 2
    world.clock.advance(minutes=30)
    assert await world.gateway.resume(ADMIN, agent="helpdesk") == []
    assert [(await swept(world, one)).state for one in actions[1:3]] == ["expired", "executed"]


async def test_a_tenant_that_is_added_during_a_pause_of_all_begins_paused(world):
    pauses, people = Pauses(world.gateway.store), world.gateway.people
    await pauses.pause(tenant=NEW_TENANTS, note="Looking into it.")
    await people.add("first", tenant="late")
    assert [one.note for one in await pauses.all(tenant="late")] == ["Looking into it."]
    await pauses.pause(tenant="listed")
    await people.add("first", tenant="listed")
    assert len(await pauses.all(tenant="listed")) == 1
    await pauses.resume(tenant="late")
    await people.add("second", tenant="late")
    await pauses.resume(tenant=NEW_TENANTS)
    await people.add("first", tenant="later")
    assert await pauses.all(tenant="late") == await pauses.all(tenant="later") == []


async def test_nothing_is_sent_again_during_a_pause(world):
    @tool(idempotent=True)
    async def pay(call: Call):
        await world.shop.write(call)

    await world.restart(ALLOW, [pay])
    world.shop.faults = {"write": OSError()}
    action = await at_rest(world, await world.propose("pay", {}))
    world.shop.faults = {}
    await world.gateway.pause(ADMIN)
    world.clock.advance(seconds=5)
    assert ((await swept(world, action)).state, world.shop.writes) == ("unknown", [])
    await world.gateway.resume(ADMIN)
    world.clock.advance(seconds=5)
    assert (await swept(world, action)).state == "executed"


async def test_a_host_names_the_person_who_is_then_the_requester(world):
    await world.gateway.people.add("李明", ["finance"])
    async with api_of(world) as api:
        api.tokens["host"] = await world.gateway.tokens.for_agent("host", delegate=True)

        async def propose(who, headers, **more):
            order = world.shop.order(owner="李明")
            body = {"tool": "refund", "input": order, "run_id": "run", **more}
            return await api.send(who, "POST", "/v1/actions", headers, json=body)

        theirs = {ON_BEHALF_OF: "%E6%9D%8E%E6%98%8E"}
        action = (await propose("host", theirs)).json()
        assert (action["requester"], action["agent"], action["state"]) == (
            "李明",
            "host",
            "pending",
        )
        api.tokens["李明"] = await world.gateway.tokens.for_person("李明")
        assert refusal(await api.decide("李明", "approve", action)) == (403, "self_approval")
        path = f"/v1/actions/{action['id']}"
        vote = {"digest": action["digest"]}
        as_finance = {ON_BEHALF_OF: "finance-1"}
        assert (
            await api.send("host", "POST", f"{path}/approve", as_finance, json=vote)
        ).status_code == 404
        assert (await api.send("host", "GET", path, as_finance)).status_code == 404

        for who, headers, more, expected in [
            ("host", {}, {}, (403, "forbidden")),
            ("agent", theirs, {}, (403, "forbidden")),
            ("finance-1", theirs, {}, (403, "forbidden")),
            ("host", {ON_BEHALF_OF: "nobody"}, {}, (401, "unauthenticated")),
            ("host", {ON_BEHALF_OF: "helpdesk"}, {}, (401, "unauthenticated")),
            ("host", {ON_BEHALF_OF: ""}, {}, (422, "invalid_input")),
            ("host", {ON_BEHALF_OF: "%00"}, {}, (422, "invalid_input")),
            ("host", theirs, {"requester": "clerk"}, (422, "invalid_input")),
        ]:
            assert refusal(await propose(who, headers, **more)) == expected
        assert (await api.decide("finance-2", "approve", action)).json()["state"] == "completed"
    assert [write.requester for write in world.shop.writes] == ["李明"]


@pytest.mark.parametrize("code", ["authority_lost", "policy_changed"])
async def test_an_approval_to_act_on_by_hand_is_checked_when_it_is_looked_at(world, code):
    await world.restart(rules('delay = "1h"', more='[tool.refund]\nmode = "preview_only"'))
    action = await refund(world, 500)
    assert (await world.approve(action, wait=0)).state == "approved"
    if code == "authority_lost":
        await world.gateway.people.disable("finance-1")
    else:
        await world.restart(rules(more='[tool.refund]\nmode = "disabled"'))
    assert (await world.get(action)).code == code
    # If it was done in the meantime, that must still go on record.
    assert (await world.gateway.mark_done(ADMIN, action.id)).state == "executed"


async def test_pausing_a_tool_holds_its_undo(world):
    await with_undo(world)
    done = await refund(world, 100)
    await world.gateway.pause(ADMIN, tool="refund")
    undo = await world.gateway.undo(CLERK, done.id)
    assert (await world.approve(undo, wait=0)).paused
    await refused(errors.Forbidden, world.gateway.resume(CLERK))
    assert world.sql("SELECT actor FROM events WHERE type = 'pause_refused'") == [("clerk",)]
