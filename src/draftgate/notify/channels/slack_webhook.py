"""Slack's incoming webhooks: a message with a link, which cannot be changed once it is posted."""

import msgspec

from draftgate.notify.channel import Channel, Message
from draftgate.notify.channels.posting import Endpoint
from draftgate.notify.channels.slack_blocks import ALL_SECTIONS, layout, payload

# The message is malformed, or the webhook is forbidden, removed or archived.
_FINAL = (400, 403, 404, 410)


class SlackWebhook(Channel):
    limit = ALL_SECTIONS

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url, _FINAL.__contains__)

    async def send(self, message: Message) -> None:
        await self._endpoint.post(msgspec.json.encode(payload(message, layout(message).blocks)))

    async def close(self) -> None:
        await self._endpoint.close()
