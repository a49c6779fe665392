"""The Python client. It runs in the agent's process, and loads no part of the server."""

from draftgate.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
