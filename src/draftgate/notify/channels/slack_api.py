"""Slack's Web API through its SDK, whose logs and exceptions hold tokens and content."""

import logging
import re
from collections.abc import Awaitable
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from draftgate.notify.channel import TIMEOUT, Undelivered
from draftgate.notify.channels.posting import retry_after
from draftgate.states import LOOPBACK

# Not `hushed`, which would pass from the socket's tasks to all that a click sets off.
SILENT = logging.Logger("slack_sdk")
SILENT.disabled = True

_CODE = re.compile(r"[a-z_]{1,60}")
# These are about one message. Any other error is about the app or the channel, and can be mended.
_FINAL = frozenset(
    {
        "cant_update_message",
        "edit_window_closed",
        "invalid_blocks",
        "invalid_blocks_format",
        "message_not_found",
        "msg_blocks_too_long",
        "msg_too_long",
    }
)
_ADVICE = {
    "channel_not_found": "Check the channel's id, and invite the app to it.",
    "not_in_channel": "Invite the app to the channel.",
    "invalid_auth": "Check {token}.",
    "missing_scope": "Give {token} the scope, and install the app again.",
    "not_allowed_token_type": "Check {token}.",
    "token_revoked": "Check {token}.",
    "users_not_found": "No active account in the workspace has that address.",
}


def web_client(api_url: str, token: str) -> AsyncWebClient:
    """It tries nothing twice: the caller knows when to."""
    client = AsyncWebClient(token, api_url, TIMEOUT, logger=SILENT, retry_handlers=[])
    if urlsplit(api_url).hostname in LOOPBACK:
        client.proxy = None
    return client


async def answer_to(
    call: Awaitable[AsyncSlackResponse], token: str = "bot_token"
) -> AsyncSlackResponse:
    """An answer that is `ok`, or else `Undelivered`. `token` names the one that the call sends."""
    try:
        return await call
    except SlackApiError as error:
        raise _refusal(error.response, token) from None
    except (aiohttp.ClientError, OSError) as error:
        reason = f"The connection failed ({type(error).__name__})."
        raise Undelivered(reason, is_outage=True) from None


def _refusal(response: Any, token: str) -> Undelivered:
    if not isinstance(response, AsyncSlackResponse):
        return Undelivered("Slack's answer could not be read.", is_outage=True)
    code = str(response.data.get("error", "")) if isinstance(response.data, dict) else ""
    said = code if _CODE.fullmatch(code) else f"HTTP {response.status_code}"
    return Undelivered(
        f"Slack answered {said}. {_ADVICE.get(code, '').format(token=token)}".strip(),
        is_final=code in _FINAL,
        is_outage=code not in _FINAL,
        retry_after=retry_after(response.headers.get("Retry-After")),
    )
