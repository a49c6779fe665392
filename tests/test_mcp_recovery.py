"""What a model is told about doubt, undo and overload."""

import asyncio

import httpx2
from bank import BRIEF, LONG, action_of, mcp_client, said
from undoable import REVIEWED, look_again, tools
from world import AGENT, CLERK, RULES


async def waited_through_a_check(world, client, result):
    """Call draftgate_wait, and let the gateway look again only once that is being held."""
    action, is_held = await world.gateway.get(AGENT, action_of(result)["id"]), asyncio.Event()

    async def on_progress(*_):
        is_held.set()

    waiting = asyncio.create_task(
        client.call_tool("draftgate_wait", {"action_id": action.id}, progress_callback=on_progress)
    )
    await is_held.wait()
    world.shop.faults.clear()
    await look_again(world, action)
    return await waiting


async def test_a_model_is_sent_to_wait_while_the_gateway_checks(world, serve):
    await serve(LONG + RULES)
    async with mcp_client(world) as client:
        for moment, is_error in (("reply", True), ("verify", False)):
            world.shop.faults[moment] = OSError()
            result = await client.call_tool("refund", world.shop.order(100))
            assert result.is_error is is_error and "person" not in said(result)
            assert "still checking" in said(result) and "draftgate_wait" in said(result)
            assert action_of(result)["next_check_at"].startswith("2030")

            result = await waited_through_a_check(world, client, result)
            assert action_of(result)["state"] == "completed"
            assert "checking" not in said(result) and "person" not in said(result)
    assert len(world.shop.writes) == 2


async def test_a_model_is_sent_to_a_person_when_the_gateway_cannot_check(world, serve):
    await serve(LONG + '[[rules]]\nname = "free"\ntools = ["mail.send"]\ndecision = "allow"\n')
    world.shop.faults["reply"] = OSError()
    async with mcp_client(world) as client:
        result = await client.call_tool("mail_send", {"to": "a"})
    assert "a person must check" in said(result) and "draftgate_wait" not in said(result)


async def test_a_model_hears_of_an_undo_but_has_no_tool_for_it(world, serve):
    await serve(BRIEF + REVIEWED, tools(world.shop))
    async with mcp_client(world) as client:
        assert not [tool for tool in (await client.list_tools()).tools if "undo" in tool.name]
        for tool, input in (("refund", world.shop.order()), ("mail_send", {"to": "a"})):
            preview = await client.call_tool(
                "draftgate_preview", {"tool": tool, "arguments": input}
            )
            assert preview.structured_content["undoable"] is (tool == "refund")

        pending = await client.call_tool("refund", world.shop.order())
        assert "a person can undo it" in said(pending)
        refund = await world.approve(await world.gateway.get(AGENT, action_of(pending)["id"]))
        undo = await world.gateway.undo(CLERK, refund.id)
        result = await client.call_tool("draftgate_wait", {"action_id": refund.id})
    assert undo.id in said(result) and action_of(result)["undo_id"] == undo.id


async def test_a_503_says_when_to_come_back(world, serve):
    await serve(RULES)
    headers = {"Authorization": f"Bearer {await world.gateway.tokens.for_agent(AGENT.name)}"}
    world.gateway.release_waiters()
    async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
        answer = await http.post(f"{world.gateway.url}/mcp", json={})
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
