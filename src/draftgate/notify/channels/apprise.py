"""Feishu, DingTalk, WeCom, Teams, ntfy and the rest, through Apprise. Messages go one way."""

import re

import apprise

from draftgate.display import spell
from draftgate.errors import ConfigError
from draftgate.hushing import hushed
from draftgate.notify import wording
from draftgate.notify.channel import TIMEOUT, Message, Undelivered
from draftgate.notify.channels.blocking import BlockingChannel
from draftgate.sheet import Section

_BODY = 4000  # bytes, unless the service takes fewer
# Apprise escapes text that it turns into HTML or Markdown. But some services find tags, mentions
# and named links in plain text too, as in Feishu's <at> and Discord's @everyone.
_ACTIVE = re.compile(
    r"<(?=[a-z!@#/])|(?<=\])\("
    r"|(?<![a-z0-9])@(?=\w)|@(?=everyone|here|(?:channel|all)(?![a-z0-9]))",  # but not an address
    re.IGNORECASE,
)


class Apprise(BlockingChannel):
    def __init__(self, url: str) -> None:
        super().__init__()
        asset = apprise.AppriseAsset(interpret_emojis=False, image_url_mask="", image_url_logo="")
        with hushed():
            service = apprise.Apprise.instantiate(url.strip(), asset=asset)
            if service is None:
                raise ConfigError("url is not one that Apprise knows. It takes one service's URL.")
            self._apprise = apprise.Apprise(service, asset=asset)
        self._service = str(service.service_name)
        self.limit = min(service.body_maxlen, _BODY)

    def _send(self, message: Message) -> None:
        title = _inert(message.title)
        sections = [
            Section(label, [line._replace(text=_inert(line.text)) for line in lines])
            for label, lines in message.sections
        ]
        # A service that has no titles puts it in the body.
        body = wording.plain(sections, message.url, self.limit - _bytes(f"{title}\r\n"), _bytes)
        result = self._apprise.notify(
            body, title, body_format=apprise.NotifyFormat.TEXT, timeout=TIMEOUT - 2
        )
        if not result:  # its own account of why can quote the URL
            reason = f"Apprise could not deliver it to {self._service} ({result.status.name})."
            raise Undelivered(reason, is_outage=True)


def _inert(text: str) -> str:
    return _ACTIVE.sub(lambda found: spell(found[0]), text)


def _bytes(text: str) -> int:
    return len(text.encode())
