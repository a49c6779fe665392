"""The MCP server that the conformance suite's scenarios describe, for both eras."""
