"""Signed webhooks, as the Standard Webhooks specification has them."""

import base64
import hmac
import json
import time
from http import HTTPStatus
from typing import Any

import msgspec

from draftgate.display import visible
from draftgate.errors import ConfigError
from draftgate.notify import wording
from draftgate.notify.channel import Channel, Message, Undelivered
from draftgate.notify.channels.posting import Endpoint

_GONE = "The receiver answered HTTP 410, so it gets nothing more until the gateway restarts."
_TEXT, _SUMMARY = 4000, 1000  # characters. The specification asks for small payloads.
_FIELDS = (
    *("id", "url", "state", "code", "digest", "tenant", "requester", "agent", "run_id", "call_id"),
    *("tool", "risk", "effect", "rules", "required", "replaces", "created_at", "expires_at"),
)


class Webhook(Channel):
    limit = _TEXT

    def __init__(self, url: str, secrets: str) -> None:
        """With several secrets, each signs, so that a receiver can move from one to the next."""
        self._keys = [_key(secret) for secret in secrets.split() or [""]]
        self._endpoint = Endpoint(url, lambda status: status == HTTPStatus.GONE)
        self._is_gone = False

    async def send(self, message: Message) -> None:
        # In ASCII, so that every control and direction-changing character is an escape.
        body = json.dumps(msgspec.to_builtins(_event(message)), separators=(",", ":")).encode()
        if not self._is_gone:
            try:
                return await self.post(message.id, body)
            except Undelivered as failure:
                if not failure.is_final:
                    raise
                self._is_gone = True
        raise Undelivered(_GONE, is_outage=True)  # it stays owed, for a mended or another URL

    async def post(self, message_id: str, body: bytes) -> None:
        now = str(int(time.time()))  # the receiver compares it with its own clock
        signed = f"{message_id}.{now}.".encode() + body
        signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
        headers = {
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{one.decode()}" for one in signatures),
        }
        await self._endpoint.post(body, headers)

    async def close(self) -> None:
        await self._endpoint.close()


def _event(message: Message) -> dict[str, Any]:
    text = wording.plain(message.sections, message.url, _TEXT)
    data: dict[str, Any] = {"tenant": message.tenant, "url": message.url}
    if action := message.action:
        kind = f"action.{message.kind}"
        data = {name: getattr(action, name) for name in _FIELDS}
        data["summary"] = visible(wording.cut(action.summary or "", _SUMMARY))
    elif message.action_ids:
        kind = f"summary.{message.kind}"
        data["ids"] = message.action_ids
    else:
        kind = message.kind
    words = {"title": message.title, "text": text}
    return {"type": kind, "timestamp": message.at, "data": data | words}


def _key(secret: str) -> bytes:
    digits = secret.removeprefix("whsec_").rstrip("=")
    try:  # strictly, or a stray character would be dropped, and the receiver have another key
        key = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        key = b""
    if not (secret.startswith("whsec_") and 24 <= len(key) <= 64):
        raise ConfigError(
            "secret must be whsec_ and then 24 to 64 random bytes in base64. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key
