"""A plain MCP server over HTTP, which the reference filesystem server does not offer."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("files", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def read_text_file(path: str) -> str:
    return Path(path).read_text()


@server.tool()
async def write_file(path: str, content: str) -> str:
    Path(path).write_text(content)
    return "written"


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
