"""Telling clients that a list or a resource has changed, in the way of each revision."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack

from mcp import MCPError, types
from mcp.server.subscriptions import ListenHandler, SubscriptionBus
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification

from draftgate.canonical import JsonObject
from draftgate.mcp.visits import Context, visit_of
from draftgate.upstreams.relay import Relay

_MOST_SUBSCRIPTIONS = 1000  # of one client


class Changes:
    def __init__(self, bus: SubscriptionBus, relay: Relay) -> None:
        self._bus, self._relay = bus, relay
        self._streams = ListenHandler(bus)
        # In the handshake revisions, by session and then by URI.
        self._subscribed: dict[str | None, dict[str, AsyncExitStack]] = defaultdict(dict)

    def close(self) -> None:
        self._streams.close()

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        uris = params.notifications.resource_subscriptions or []
        _check_count(len(uris))
        async with self._relay.following(uris):
            return await self._streams(context, params)

    async def push(self, context: Context, params: object) -> None:
        """Started by the end of the handshake, and cancelled by the end of the session."""
        session = visit_of(context).session
        subscribed, arrived = self._subscribed[session], asyncio.Event()
        waiting: dict[ServerEvent, None] = {}  # each once, however slow the client

        def hear(event: ServerEvent) -> None:
            if not isinstance(event, ResourceUpdated) or event.uri in subscribed:
                waiting[event] = None
                arrived.set()

        unsubscribe = self._bus.subscribe(hear)
        try:
            while await arrived.wait():
                arrived.clear()
                for event in list(waiting):
                    del waiting[event]
                    await context.session.send_notification(event_to_notification(event, {}))
        finally:
            unsubscribe()
            for subscription in self._subscribed.pop(session, {}).values():
                await subscription.aclose()

    async def subscribe(self, context: Context, params: types.SubscribeRequestParams) -> JsonObject:
        subscribed = self._subscribed[visit_of(context).session]
        if params.uri not in subscribed:
            _check_count(len(subscribed) + 1)
            subscribed[params.uri] = subscription = AsyncExitStack()
            await subscription.enter_async_context(self._relay.following([params.uri]))
        return {}

    async def unsubscribe(
        self, context: Context, params: types.UnsubscribeRequestParams
    ) -> JsonObject:
        if subscription := self._subscribed.get(visit_of(context).session, {}).pop(
            params.uri, None
        ):
            await subscription.aclose()
        return {}


def _check_count(subscriptions: int) -> None:
    if subscriptions > _MOST_SUBSCRIPTIONS:
        raise MCPError(
            types.INVALID_PARAMS, f"Subscribe to at most {_MOST_SUBSCRIPTIONS} resources."
        )
