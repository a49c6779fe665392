"""The reference server that uses every feature gives the same answers through the gateway."""

import json

import pytest
from mcp.types import PromptReference, ResourceTemplateReference
from proxied import ALLOW_ALL, Proxy
from sdk_clients import WAYS, plain, python_client

# Characters that JSON escapes, as `get-env` will.
SECRET = 'first-half-7f3a"\\second-half-91c2'
CALLS = [
    ("echo", {"message": "naïve ✓"}),
    ("get-tiny-image", {}),
    ("get-annotated-message", {"messageType": "error", "includeImage": True}),
    ("get-resource-links", {"count": 4}),
    ("get-resource-reference", {"resourceType": "Text", "resourceId": 1}),
    ("get-resource-reference", {"resourceType": "Blob", "resourceId": 2}),
    ("get-structured-content", {"location": "Chicago"}),
]
# The server stamps what it makes with the time.
CLOCK = "data:text/javascript,Date.prototype.toLocaleTimeString=()=>'noon'"


@pytest.fixture(scope="module")
def command(outside):
    node, *arguments = outside.everything()
    return [node, "--import", CLOCK, *arguments]


@pytest.fixture(scope="module")
def proxy(command, tmp_path_factory):
    # A name such as API_KEY would be reason enough to hide the value.
    upstreams = {"everything": {"command": command, "env": {"ACCOUNT": "${SECRET}"}}}
    proxy = Proxy(tmp_path_factory.mktemp("gateway"), upstreams=upstreams, rules=ALLOW_ALL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET", SECRET)
        with proxy:
            yield proxy


def payload(result):
    """Without what each hop writes anew."""
    per_hop = {"_meta", "ttlMs", "cacheScope", "resultType"}
    return {key: value for key, value in plain(result).items() if key not in per_hop}


def in_a_run(name):
    """Or a test's call could be taken for a retry of the same call in the test before."""
    return {"dev.draftgate/run-id": name}


async def survey(client, meta=None):
    resources = await client.list_resources()
    uris = [resource.uri for resource in resources.resources]
    uris += ["demo://resource/dynamic/text/1", "demo://resource/dynamic/blob/2"]
    prompt = PromptReference(name="completable-prompt")
    template = ResourceTemplateReference(uri="demo://resource/dynamic/text/{resourceId}")
    results = [
        resources,
        await client.list_resource_templates(),
        *[await client.read_resource(uri) for uri in uris],
        await client.list_prompts(),
        await client.get_prompt("simple-prompt"),
        await client.get_prompt("args-prompt", {"city": "Oslo"}),
        await client.get_prompt("resource-prompt", {"resourceType": "Blob", "resourceId": "3"}),
        await client.complete(prompt, {"name": "department", "value": "S"}),
        await client.complete(prompt, {"name": "name", "value": ""}, {"department": "Sales"}),
        await client.complete(template, {"name": "resourceId", "value": "7"}),
        *[await client.call_tool(*call, meta=meta) for call in CALLS],
    ]
    return [payload(result) for result in results]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_answers_equal_the_direct_ones(command, proxy, mode, way):
    async with python_client(
        "legacy", stdio={"command": command[0], "args": command[1:]}
    ) as client:
        direct = await survey(client)
    async with python_client(mode, **WAYS[way](proxy)) as client:
        assert await survey(client, in_a_run(f"{mode}-{way}")) == direct

    assert not any(result.get("isError") for result in direct)
    kinds = {block["type"] for result in direct for block in result.get("content", ())}
    assert kinds == {"text", "image", "resource", "resource_link"}  # the specimen has audio


@pytest.mark.parametrize("way", WAYS)
async def test_a_secret_in_the_environment_does_not_reach_the_agent(proxy, way):
    async with python_client("auto", **WAYS[way](proxy)) as client:
        result = plain(await client.call_tool("get-env", {}, meta=in_a_run(way)))
    over_api = proxy.request("agent", "GET", "/v1/actions?tool=get-env").body
    action = proxy.get(result["_meta"]["dev.draftgate/action"])

    environment = json.loads(result["content"][0]["text"])
    assert "ACCOUNT" in environment
    assert "SECRET" not in environment
    assert "-half-" not in json.dumps([result, over_api, action])
