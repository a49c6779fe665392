"""What a handler knows of a message beyond what the SDK has parsed."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from draftgate.canonical import parse
from draftgate.core.people import Caller

Context = ServerRequestContext[Any, Any]

SCOPE_KEY = "draftgate.visit"


@dataclass(frozen=True, slots=True)
class Visit:
    caller: Caller
    headers: Mapping[str, str]
    body: bytes
    session: str | None
    """What the messages of one client share, in the handshake revisions."""
    is_gone: Callable[[], bool]
    """Whether the client is known not to be waiting for the answer."""
    is_bridged: bool = False
    """Whether it came through `draftgate mcp`, which confirms each answer."""
    connection: Hashable = None
    """Names an HTTP connection that is the client's own, and carries one request at a time."""
    ping: Callable[[str], None] | None = None
    """Has a ping with this id sent in one piece with the answer."""

    def arguments(self) -> Any:
        """The SDK would keep the last of two equal keys, take NaN, and round long numbers."""
        return parse(self.body)["params"].get("arguments") or {}


def visit_of(context: Context) -> Visit:
    request: Any = context.request
    visit: Visit = request if isinstance(request, Visit) else request.scope[SCOPE_KEY]
    return visit


def given_id(context: Context, kind: str) -> Any:
    """The run's or the call's. Ids that a client makes by itself change when it tries again."""
    in_meta = (context.meta or {}).get(f"dev.draftgate/{kind}-id")
    if in_meta is not None:
        return in_meta
    return visit_of(context).headers.get(f"draftgate-{kind}-id") or None


def is_modern(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS
