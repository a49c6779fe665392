"""One tenant's MCP server: each method, and the part of the gateway that answers it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.caching import CacheHint
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.subscriptions import ToolsListChanged
from mcp.types.methods import CACHEABLE_METHODS

from draftgate.canonical import JsonObject
from draftgate.errors import Problem
from draftgate.gateway import Gateway
from draftgate.mcp import shapes, wording
from draftgate.mcp.calls import OWN_TOOLS, Calls
from draftgate.mcp.changes import Changes
from draftgate.mcp.deliveries import Deliveries
from draftgate.mcp.exchanges import Answer, Exchange, Exchanges
from draftgate.mcp.visits import Context, is_modern, visit_of
from draftgate.tools import NoAnswer
from draftgate.tools.faults import report
from draftgate.upstreams.relay import Relay
from draftgate.upstreams.shares import LISTS

_LAST_WORDS = 2  # seconds for held calls to say how they stand when the gateway stops
_FLUSH = 0.05


class TenantServer(Server[Any]):
    def __init__(self, gateway: Gateway, tenant: str) -> None:
        upstreams = gateway.upstreams
        self._gateway, self._tenant = gateway, tenant
        self._relay = upstreams.relay(tenant) if upstreams else Relay([])
        bus = upstreams.events[tenant] if upstreams else InMemorySubscriptionBus()
        gateway.on_other_tools[tenant].append(lambda: bus.publish(ToolsListChanged()))
        self.deliveries = Deliveries(gateway)
        self._calls, self._changes = Calls(gateway, self.deliveries), Changes(bus, self._relay)
        self._exchanges = Exchanges(self.deliveries, _explain)
        self.wound_down = asyncio.Event()
        super().__init__(
            "draftgate",
            version=version("draftgate"),
            # Private and stale at once: what is listed depends on the token, and reads are fresh.
            cache_hints=dict.fromkeys(CACHEABLE_METHODS, CacheHint()),  # type: ignore[arg-type]
            get_tool_input_schema=self._input_schema,
            on_subscriptions_listen=self._changes.listen,
        )
        self.middleware = [self._with_instructions]
        self._on("tools/list", types.PaginatedRequestParams, self._list_tools)
        self._on("tools/call", types.CallToolRequestParams, self._call_tool)
        for method in LISTS:
            self._on(method, types.PaginatedRequestParams, self._list)
        self._on("resources/read", types.ReadResourceRequestParams, self._read)
        self._on("prompts/get", types.GetPromptRequestParams, self._prompt)
        self._on("completion/complete", types.CompleteRequestParams, self._complete)
        changes = self._changes
        self.add_request_handler(
            "resources/subscribe", types.SubscribeRequestParams, changes.subscribe
        )
        self.add_request_handler(
            "resources/unsubscribe", types.UnsubscribeRequestParams, changes.unsubscribe
        )
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, changes.push
        )
        self.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, self.deliveries.cancelled
        )

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(True, True, True))

    async def wind_down(self) -> None:
        self._changes.close()
        await self._exchanges.finish(_LAST_WORDS)
        await asyncio.sleep(_FLUSH)  # the SDK does not say when it has written an answer
        self.wound_down.set()

    def _on(
        self, method: str, params: type[Any], handler: Callable[[Any, Exchange], Awaitable[Answer]]
    ) -> None:
        async def handle(context: Context, given: Any) -> JsonObject:
            result = await self._exchanges.answer(context, partial(handler, given))
            return shapes.for_the_wire(result, is_modern(context))

        self.add_request_handler(method, params, handle)

    async def _with_instructions(self, ctx: Context, call_next: Any) -> Any:
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover"):  # upstreams come and go
            result["instructions"] = "\n\n".join(
                [wording.INSTRUCTIONS, *self._relay.instructions()]
            )
        return result

    def _input_schema(self, name: str) -> JsonObject | None:
        tool = self._gateway.listed_as(self._tenant, name)
        return tool.input_schema if tool else None

    async def _list_tools(self, params: types.PaginatedRequestParams, exchange: Exchange) -> Answer:
        """All in one page, because some clients never ask for a second."""
        context = exchange.context
        tools = await self._gateway.tools(visit_of(context).caller)
        listed = [
            shapes.definition(tool, is_modern(context)) for tool in tools if not tool.by_agent
        ]
        return Answer({"tools": [*listed, *OWN_TOOLS]})

    async def _call_tool(self, params: types.CallToolRequestParams, exchange: Exchange) -> Answer:
        return await self._calls.call(params.name, exchange)

    async def _list(self, params: types.PaginatedRequestParams, exchange: Exchange) -> Answer:
        return Answer(await self._relay.list(exchange.context.method, params.cursor))

    async def _read(self, params: types.ReadResourceRequestParams, exchange: Exchange) -> Answer:
        result = await self._relay.read(params.uri, exchange.line)
        return Answer(result | {"cacheScope": "private"} if "cacheScope" in result else result)

    async def _prompt(self, params: types.GetPromptRequestParams, exchange: Exchange) -> Answer:
        return Answer(await self._relay.prompt(params.name, params.arguments, exchange.line))

    async def _complete(self, params: types.CompleteRequestParams, exchange: Exchange) -> Answer:
        asked = params.model_dump(by_alias=True, exclude_none=True, exclude={"meta"})
        return Answer(await self._relay.complete(asked))


def _explain(error: Exception) -> MCPError:
    if isinstance(error, MCPError):
        return error
    if isinstance(error, Problem | NoAnswer):
        return MCPError(types.INTERNAL_ERROR, str(error))
    report("An MCP request", error)
    return MCPError(types.INTERNAL_ERROR, "The gateway broke. Its log says where.")
