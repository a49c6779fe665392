"""Clicks over Socket Mode. Each node has a connection of its own, and any can take any click."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import WSMessage
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from draftgate.notify import Undelivered
from draftgate.notify.channels.slack_api import SILENT, answer_to
from draftgate.slack.desk import Apps, Desk
from draftgate.tools.faults import report

log = logging.getLogger(__name__)

# All in seconds.
FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
PING_EVERY, CONNECT_WITHIN, _CLOSE_WITHIN = 5.0, 10.0, 1.0
_STEADY_AFTER = 60.0


@asynccontextmanager
async def connected(desk: Desk, token: str, apps: Apps) -> AsyncIterator[None]:
    keeping = asyncio.create_task(_keep_connected(desk, token, apps))
    try:
        yield
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])


async def _keep_connected(desk: Desk, token: str, apps: Apps) -> None:
    now, pause = asyncio.get_running_loop().time, 0.0
    held: list[_Connection] = []
    try:
        while True:
            held.append(connection := _Connection(desk, token, apps))
            failure = await connection.open()
            # Only now, for Slack gives notice before it ends one, so that no click need be lost.
            while len(held) > (0 if failure else 1):
                await held[0].close()  # type: ignore[no-untyped-call]
                del held[0]
            if failure:
                log.warning("Channel %s takes no clicks. %s", ", ".join(apps), failure)
                asked = failure.retry_after.total_seconds() if failure.retry_after else 0
                pause = max(pause, FIRST_PAUSE, asked)
            else:
                since = now()
                await connection.ending.wait()
                pause = 0 if now() - since > _STEADY_AFTER else pause
            await asyncio.sleep(pause)
            pause = min(max(2 * pause, FIRST_PAUSE), _LONGEST_PAUSE)
    finally:
        await asyncio.gather(*(one.close() for one in held))  # type: ignore[no-untyped-call]


class _Connection(SocketModeClient):
    """Used once. The SDK's reconnecting tries one URL for ever, though Slack's do not last."""

    def __init__(self, desk: Desk, token: str, apps: Apps) -> None:
        client = next(iter(apps.values())).client
        super().__init__(
            token, SILENT, client, ping_interval=PING_EVERY, on_error_listeners=[self._broke]
        )
        self.proxy = client.proxy
        self.socket_mode_request_listeners.append(self._take)
        self._desk, self._apps = desk, apps
        self.ending = asyncio.Event()

    async def open(self) -> Undelivered | None:
        try:
            async with asyncio.timeout(CONNECT_WITHIN):
                opening = self.web_client.apps_connections_open(app_token=self.app_token)
                self.wss_uri = (await answer_to(opening, "app_token"))["url"]
                await self.connect()  # type: ignore[no-untyped-call]
        except Undelivered as failure:
            return failure
        except TimeoutError:
            return Undelivered(f"There was no connection in {CONNECT_WITHIN:g} seconds.")
        except Exception as error:
            return Undelivered(report("Socket Mode", error))
        return None

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        """The SDK calls this when Slack gives notice, hangs up, or stops answering pings."""
        self.ending.set()

    async def disconnect(self) -> None:
        with suppress(TimeoutError):  # a peer that is gone never answers
            async with asyncio.timeout(_CLOSE_WITHIN):
                await super().disconnect()  # type: ignore[no-untyped-call]

    async def _broke(self, message: WSMessage) -> None:
        self.ending.set()

    async def _take(self, _: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        if self.closed:
            return  # Slack shows the person that it was not taken
        if request.type == "interactive":
            await self._desk.take(request.payload, self._apps)
        await self.send_socket_mode_response(SocketModeResponse(request.envelope_id))
