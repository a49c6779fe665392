"""Asking an upstream on an agent's behalf, and making its answer fit to pass on."""

from dataclasses import replace

from mcp import MCPError, types

from draftgate.canonical import JsonObject
from draftgate.tools.line import Line
from draftgate.upstreams.connection import Connection
from draftgate.upstreams.secrets import Secrets

# Roots are never asked for: they would let an agent widen what a server may touch.
_NEEDS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling"}
_CANNOT_ASK = (
    "The server asked for more input, which draftgate does not pass on here: an answer could "
    "change what was allowed. Put everything in the call's arguments."
)


async def ask(
    connection: Connection,
    secrets: Secrets,
    method: str,
    params: JsonObject,
    line: Line | None,
    timeout: float | None = None,
) -> JsonObject:
    """The result, with no secret and nothing that belongs to the hop. Raises the server's error."""
    try:
        result = await connection.request(method, params, line and _guarded(line, secrets), timeout)
    except MCPError as error:
        raise MCPError(error.code, secrets.hide(error.message), secrets.hide(error.data)) from None
    if not asks_for_input(result):
        result.pop("resultType", None)
    elif not (line and line.ask) or any(
        request["method"] not in _NEEDS for request in result.get("inputRequests", {}).values()
    ):
        raise MCPError(types.INTERNAL_ERROR, _CANNOT_ASK)
    meta = result.pop("_meta", None) or {}
    meta.pop(types.SERVER_INFO_META_KEY, None)
    hidden: JsonObject = secrets.hide(result | {"_meta": meta} if meta else result)
    return hidden


def asks_for_input(result: JsonObject) -> bool:
    return result.get("resultType") == "input_required"


def _guarded(line: Line, secrets: Secrets) -> Line:
    put = line.ask
    return replace(
        line,
        progress=lambda done, total, message: line.progress(done, total, secrets.hide(message)),
        ask=put and (lambda request: put(secrets.hide(request))),
        capabilities={
            kind: detail for kind, detail in line.capabilities.items() if kind in _NEEDS.values()
        },
    )
