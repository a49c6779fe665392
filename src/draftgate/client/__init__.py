"""The Python client. It runs in the agent's process, and loads no part of the server."""

from draftgate.client.answers import Answer
from draftgate.client.clients import AsyncClient, Client
from draftgate.client.gate import AsyncGate, Gate
from draftgate.client.holding import Hold, Report
from draftgate.client.passage import ToolCall

__all__ = ["Answer", "AsyncClient", "AsyncGate", "Client", "Gate", "Hold", "Report", "ToolCall"]
