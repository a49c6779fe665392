"""An MCP server whose one tool answers with the result, or the error, that it is given."""

import json
import sys

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

CONFIG = f"upstreams.books.command = {json.dumps([sys.executable, __file__])}\n"
FAILURE = {"content": [{"type": "text", "text": "Timed out.\n<b>\x1b"}], "isError": True}


async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="answer", input_schema={"type": "object"})])


async def call_tool(context, params):
    if error := params.arguments.get("error"):
        raise MCPError(error["code"], error["message"])
    return types.CallToolResult.model_validate(params.arguments)


async def main():
    server = Server("answering", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
