"""The Slack door: clicks, over HTTP or Socket Mode. The SDK is an extra, and is loaded on use."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.routing import BaseRoute, Route

from draftgate.config.notifying import SlackAppSettings
from draftgate.gateway import Gateway

__all__ = ["listening", "routes"]


def routes(gateway: Gateway) -> list[BaseRoute]:
    """The Request URL, if any channel has a signing secret."""
    if not any(one.signing_secret for one in _apps(gateway)):
        return []
    from draftgate.slack.requests import Requests

    return [Route("/slack/clicks", Requests(gateway).answer, methods=["POST"])]


@asynccontextmanager
async def listening(gateway: Gateway) -> AsyncIterator[None]:
    """Take clicks over Socket Mode, for an open gateway. It does not wait for Slack to answer."""
    async with AsyncExitStack() as stack:
        if any(one.app_token for one in _apps(gateway)):
            from draftgate.slack.desk import Desk
            from draftgate.slack.sockets import connected

            desk = Desk(gateway)
            stack.push_async_callback(desk.close)
            # Slack sends a click down any of an app's connections, so its channels share one.
            for token, apps in desk.apps_by(lambda app: app.app_token).items():
                await stack.enter_async_context(connected(desk, token, apps))
        yield


def _apps(gateway: Gateway) -> list[SlackAppSettings]:
    return [one for one in gateway.config.channels.values() if isinstance(one, SlackAppSettings)]
