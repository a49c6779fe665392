"""What MCP carries besides the approval of a call: content, resources, prompts and changes."""

import asyncio
import json

import pytest
import websockets
from bank import Bank, eras, mcp_client
from mcp import MCPError, types
from world import AGENT, World

from draftgate import Caller

pytestmark = pytest.mark.slow

CONTENT = {
    "content": [
        {"type": "text", "text": "a\u202e", "annotations": {"audience": ["user"]}},
        {"type": "image", "data": "aGk=", "mimeType": "image/png"},
        {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "north://entry/1", "name": "one"},
        {"type": "resource", "resource": {"uri": "north://entry/2", "blob": "aGk="}},
    ],
    "structuredContent": {"none": None, "big": 2**70, "half": 0.5},
    "_meta": {"com.example/trace": "t"},
}


@pytest.fixture
async def world(tmp_path, monkeypatch):
    """Two upstreams, one of each era."""
    monkeypatch.setenv("TOKEN", "a-long-secret")
    north, south = Bank(tmp_path, "north"), Bank(tmp_path, "south")
    config = north.config('trust_annotations = true\nenv = {BANK_TOKEN = "${TOKEN}"}')
    config += south.config('trust_annotations = true\nprefix = "south_"\nhandshake = true')
    async with World(tmp_path) as world:
        await world.restart(config)
        world.north = north
        async with world.served():
            yield world


@eras
async def test_answers_arrive_as_they_came(world, mode):
    async with mcp_client(world, mode) as client:
        for tool in ("echo", "south_echo"):
            for answer in (CONTENT, CONTENT | {"isError": True}):
                result = await client.call_tool(tool, {"result": answer})
                expected = types.CallToolResult.model_validate(answer)
                assert result.meta["com.example/trace"] == "t"
                assert result.model_dump(exclude={"meta"}) == expected.model_dump(exclude={"meta"})
        listed = await client.call_tool("echo", {"result": CONTENT | {"structuredContent": [1]}})
        assert listed.structured_content == ([1] if mode == "auto" else None)


@eras
async def test_resources_and_prompts_come_from_the_upstream_that_has_them(world, mode):
    async with mcp_client(world, mode) as client:
        first = await client.list_resources()
        second = await client.list_resources(cursor=first.next_cursor)
        uris = [resource.uri for page in (first, second) for resource in page.resources]
        assert sorted(uris) == [
            f"{name}://entry/{n}" for name in ("north", "south") for n in range(5)
        ]
        assert second.next_cursor is None
        assert len((await client.list_resource_templates()).resource_templates) == 2

        async def read(uri):
            return (await client.read_resource(uri)).contents[0].text

        for uri in ("south://entry/4", "south://day/1", "south://unlisted"):
            assert await read(uri) == "south"
        assert await read("north://entry/0") == "north [hidden by draftgate]"
        with pytest.raises(MCPError, match="No such resource"):
            await read("west://entry/0")
        with pytest.raises(MCPError, match="not a cursor"):
            await client.list_resources(cursor="3")

        assert [one.name for one in (await client.list_prompts()).prompts] == [
            "audit",
            "south_audit",
        ]
        prompt = await client.get_prompt("south_audit", {"year": "2030"})
        assert prompt.messages[0].content.text == "audit south 2030"
        ref = types.PromptReference(name="south_audit")
        completed = await client.complete(ref, {"name": "year", "value": "2"})
        assert completed.completion.values == ["south audit"]

    async with mcp_client(world, mode, Caller("bot", tenant="acme")) as outsider:
        assert (await outsider.list_resources()).resources == []
        assert len((await outsider.list_tools()).tools) == 3
        assert "ledger" not in outsider.instructions
        with pytest.raises(MCPError, match="not found"):
            await outsider.read_resource("north://entry/0")


@eras
@pytest.mark.filterwarnings("ignore:resources/subscribe")
async def test_changes_reach_the_client(world, mode):
    heard = asyncio.Queue()
    uris = {"announce": "north://entry/1", "south_announce": "south://entry/1"}

    async def check(client):
        for tool, uri in uris.items():
            await client.call_tool(tool, {"uri": uri.replace("1", "2")})
            await client.call_tool(tool, {"uri": uri})
            assert (await heard.get()).params.uri == uri
        world.north.define({"name": "new", "inputSchema": {"type": "object"}})
        await client.call_tool("announce")
        assert (await heard.get()).method == "notifications/tools/list_changed"
        assert "new" in [tool.name for tool in (await client.list_tools()).tools]

    async with mcp_client(world, mode, message_handler=heard.put) as client:
        if mode == "legacy":
            for uri in uris.values():
                await client.subscribe_resource(uri)
            await check(client)
        else:
            async with client.listen(
                tools_list_changed=True, resource_subscriptions=[*uris.values()]
            ):
                await check(client)


async def test_a_socket_answers_bad_messages_and_closes_when_its_token_is_revoked(world):
    tokens = world.gateway.tokens
    headers = {"Authorization": f"Bearer {await tokens.for_agent(AGENT.name)}"}
    url = f"{world.gateway.url}/mcp".replace("http", "ws")
    async with websockets.connect(url, additional_headers=headers, proxy=None) as socket:
        for frame, id in {"{": None, '{"id": 7, "method": "\\ud800"}': 7, "[]": None}.items():
            await socket.send(frame)
            answer = json.loads(await socket.recv())
            assert (answer["id"], answer["error"]["code"]) == (id, types.PARSE_ERROR)
        await tokens.revoke((await tokens.all())[0].id)
        await socket.send('{"jsonrpc": "2.0", "id": 1, "method": "ping"}')
        await socket.wait_closed()
    assert socket.close_code == 1008
    with pytest.raises(websockets.InvalidStatus, match="401"):
        await websockets.connect(url, additional_headers=headers, proxy=None)
