"""`python -m specimen` serves stdio, and `python -m specimen PORT` serves HTTP on loopback."""

import json
import re
import sys
import warnings

import anyio
import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPDeprecationWarning

from .asking import InputRequired, Visit
from .content import PNG, document
from .prompts import PROMPTS
from .tools import TOOLS, changes

RESOURCES = {
    contents.uri: contents
    for contents in (
        document("test://static-text", "Text that stays the same"),
        document("test://watched-resource", "Text to subscribe to"),
        types.BlobResourceContents(uri="test://static-binary", blob=PNG, mime_type="image/png"),
    )
}


def calling(table):
    async def handle(ctx, params):
        if params.name not in table:
            raise MCPError(types.INVALID_PARAMS, f"Unknown name: {params.name}")
        _, function = table[params.name]
        try:
            return await function(Visit(ctx, params))
        except InputRequired as needed:
            return needed.result

    return handle


async def list_tools(ctx, params):
    return types.ListToolsResult(tools=[tool for tool, _ in TOOLS.values()])


async def list_prompts(ctx, params):
    return types.ListPromptsResult(prompts=[prompt for prompt, _ in PROMPTS.values()])


async def list_resources(ctx, params):
    return types.ListResourcesResult(
        resources=[types.Resource(uri=uri, name=uri, description=uri) for uri in RESOURCES]
    )


async def list_templates(ctx, params):
    template = types.ResourceTemplate(uri_template="test://template/{id}/data", name="data")
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(ctx, params):
    if filled := re.fullmatch("test://template/([^/]+)/data", params.uri):
        contents = document(params.uri, json.dumps({"id": filled[1]}), "application/json")
    elif not (contents := RESOURCES.get(params.uri)):
        raise MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": params.uri})
    return types.ReadResourceResult(contents=[contents])


async def complete(ctx, params):
    return types.CompleteResult(completion=types.Completion(values=[f"{params.argument.value}s"]))


async def acknowledge(ctx, params):
    return types.EmptyResult()


async def serve_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


# The suite still requires logging.
warnings.simplefilter("ignore", MCPDeprecationWarning)
server = Server(
    "specimen",
    version="1",
    on_list_tools=list_tools,
    on_call_tool=calling(TOOLS),
    on_list_prompts=list_prompts,
    on_get_prompt=calling(PROMPTS),
    on_list_resources=list_resources,
    on_list_resource_templates=list_templates,
    on_read_resource=read_resource,
    on_subscribe_resource=acknowledge,
    on_unsubscribe_resource=acknowledge,
    on_subscriptions_listen=ListenHandler(changes),
    on_completion=complete,
    on_set_logging_level=acknowledge,
)
server.middleware.append(
    RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=server.name)
)

if len(sys.argv) > 1:
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="warning")
else:
    anyio.run(serve_stdio, server)
