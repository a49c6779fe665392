"""An MCP server that writes down every write it takes, and misbehaves on request.

    python ledger_server.py FOLDER [PORT]

The ledger is FOLDER/ledger. FOLDER/tools.json, if there is one, adds or replaces definitions.
"""

import asyncio
import json
import os
import sys
from itertools import count
from pathlib import Path

import uvicorn
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import EventStore
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged, event_to_notification
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

FOLDER = Path(sys.argv[1])
NAME = FOLDER.name
PAGE = 3
QUESTION = {
    "message": "Who for?",
    "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
}
bus = InMemorySubscriptionBus()


def tool(name, hints=None, **fields):
    schema = {"type": "object", "properties": fields}
    return {"name": name, "description": f"Does {name}.", "inputSchema": schema} | (
        {"annotations": hints} if hints else {}
    )


def definitions():
    text, reads = {"type": "string"}, {"readOnlyHint": True}
    pay = tool(
        "pay",
        amount={"type": "number"},
        notify={"type": "boolean", "default": True},
        then={"enum": ["fail", "raise", "die", "hang", "ask", "block"]},
    )
    pay["inputSchema"]["required"] = ["amount"]
    pay["outputSchema"] = {"type": "object", "required": ["entries"]}
    tools = [
        pay,
        tool("balance", reads),
        tool("get_status", reads),  # it lies: it writes
        tool("environment", reads),
        tool("echo", reads, result={"type": "object"}),
        tool("slow", reads),
        tool("announce", reads, uri=text),
        tool("admin.users/list", reads),
    ]
    file = FOLDER / "tools.json"
    extra = json.loads(file.read_text()) if file.exists() else []
    return list({one["name"]: one for one in (*tools, *extra)}.values())


def entries():
    file = FOLDER / "ledger"
    return file.read_text().splitlines() if file.exists() else []


def paged(key, items, params):
    start = int(params.cursor or 0)
    more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(items) else {}
    hints = {"resultType": "complete", "ttlMs": 60_000, "cacheScope": "public"}
    return {key: items[start : start + PAGE], **more, **hints}


def said(text, **more):
    return {"resultType": "complete", "content": [{"type": "text", "text": text}], **more}


async def list_tools(context, params):
    return paged("tools", definitions(), params)


async def call_tool(context, params):
    arguments = params.arguments or {}
    match params.name:
        case "balance":
            return said(str(len(entries())))
        case "environment":
            headers = dict(context.request.headers) if context.request else {}
            return said(
                json.dumps({**os.environ, **headers}), structuredContent={"pid": os.getpid()}
            )
        case "echo":
            return {"resultType": "complete", **arguments["result"]}
        case "slow":
            for done in (0, 50, 100):
                await context.session.report_progress(done, 100)
            await until("go")
            return said("done")
        case "announce":
            event = ResourceUpdated(arguments["uri"]) if arguments else ToolsListChanged()
            await bus.publish(event)
            if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
                await context.session.send_notification(event_to_notification(event, {}))
            return said("announced")
    return await write(context, params, arguments)


async def write(context, params, arguments):
    then = arguments.get("then")
    if then == "ask":
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            answer = await context.session.elicit_form(*QUESTION.values())
        elif params.input_responses:
            answer = params.input_responses["who"]
        else:
            asked = {"who": {"method": "elicitation/create", "params": QUESTION}}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": "s"}
        if answer.action != "accept":
            return said("Nobody was named.", isError=True)
        arguments = arguments | answer.content
    with (FOLDER / "ledger").open("a") as ledger:
        print(json.dumps({"tool": params.name, **arguments}), file=ledger)
    match then:
        case "fail":
            return said("The bank timed out.", isError=True)
        case "raise":
            raise MCPError(-32050, "The bank is closed.", {"opens": 9})
        case "die":
            await context.session.report_progress(1)
            await asyncio.sleep(0.05)  # for the stream to open
            os._exit(1)
        case "hang":
            await asyncio.Event().wait()
        case "block":
            await until("go")
    return said("paid", structuredContent={"entries": len(entries())})


async def until(file):
    while not (FOLDER / file).exists():
        await asyncio.sleep(0.01)


async def list_resources(context, params):
    resources = [{"uri": f"{NAME}://entry/{n}", "name": f"entry {n}"} for n in range(5)]
    return paged("resources", resources, params)


async def list_templates(context, params):
    return paged(
        "resourceTemplates", [{"uriTemplate": f"{NAME}://day/{{day}}", "name": "day"}], params
    )


async def read_resource(context, params):
    if not params.uri.startswith(f"{NAME}:"):
        raise MCPError(types.INVALID_PARAMS, "No such resource", {"uri": params.uri})
    text = f"{NAME} {os.environ.get('BANK_TOKEN', '')}".strip()
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=params.uri, text=text)]
    )


async def list_prompts(context, params):
    return paged("prompts", [{"name": "audit", "arguments": [{"name": "year"}]}], params)


async def get_prompt(context, params):
    text = types.TextContent(text=f"{params.name} {NAME} {params.arguments['year']}")
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=text)])


async def complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=[f"{NAME} {params.ref.name}"]))


async def accept(context, params):
    return types.EmptyResult()


server = Server(
    NAME,
    instructions=f"The {NAME} keeps a ledger.",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_list_resource_templates=list_templates,
    on_read_resource=read_resource,
    on_subscribe_resource=accept,
    on_unsubscribe_resource=accept,
    on_subscriptions_listen=ListenHandler(bus),
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_completion=complete,
)


class Resumable(EventStore):
    """Numbers its events, so that a client tries to resume a stream that breaks."""

    numbers = count(1)

    async def store_event(self, stream_id, message):
        return str(next(self.numbers))

    async def replay_events_after(self, last_event_id, send_callback):
        return None


async def over_stdio():
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    async with stdio_server() as streams:
        await server.run(*streams, options)


if (FOLDER / "broken").exists():
    sys.exit("This server is broken.")
if len(sys.argv) > 2:
    events = Resumable() if (FOLDER / "resumable").exists() else None
    app = server.streamable_http_app(event_store=events, retry_interval=events and 10)
    uvicorn.run(app, port=int(sys.argv[2]), log_level="critical")
else:
    asyncio.run(over_stdio())
