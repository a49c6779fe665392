"""A Slack workspace with one app installed: the Web API, clicks, and Socket Mode."""

import asyncio
import json
from collections.abc import Callable
from copy import deepcopy
from itertools import count
from urllib.parse import urlencode

from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from support.slack import Json, Slack, faults

_PATIENCE = 20  # seconds
_ACKNOWLEDGE_WITHIN = 3  # seconds
_MOST_CONNECTIONS, _MOST_REPLIES = 10, 5


class Workspace(Slack):
    def __init__(self, team: str = "T0HOME", rooms: tuple[str, ...] = ("C0APPROVALS",)) -> None:
        super().__init__()
        self.team, self.rooms = team, rooms
        self.bot_token, self.app_token = f"xoxb-dummy-{team}", f"xapp-dummy-{team}"
        self.signing_secret = f"dummy-signing-{team}"
        self.messages: list[Json] = []
        """As they stand now. `posted` and `updated` have each request as it came."""
        self.updated: list[Json] = []
        self.replies: list[tuple[str, Json]] = []
        """What came to each `response_url`, with the member who had clicked."""
        self.members: list[Json] = []
        self.sockets: list[web.WebSocketResponse] = []
        self.greeted = 0
        self.spoils_tickets = 0
        """How many of the next WebSocket URLs do not work."""
        self.answers_pings = True
        self._numbers, self._tickets = count(1), set[str]()
        self._acknowledged: set[str] = set()
        self._clickers: dict[str, list[str]] = {}
        self._changed = asyncio.Condition()
        self.app.router.add_route("*", "/api/{method}", self._api)
        self.app.router.add_post("/actions/{key}", self._reply)
        self.app.router.add_get("/link", self._socket)

    async def __aexit__(self, *_: object) -> None:
        await self.hang_up()
        await super().__aexit__()

    async def until(self, holds: Callable[[], object]) -> None:
        async with asyncio.timeout(_PATIENCE), self._changed:
            await self._changed.wait_for(holds)

    def add_member(self, member: str, email: str, **traits: object) -> None:
        known = {"id": member, "team_id": self.team, "is_email_confirmed": True}
        self.members.append({**known, "profile": {"email": email}, **traits})

    def click(self, message: Json, verb: str, member: str, value: str | None = None) -> Json:
        """The payload of a click on the message's button or, given a `value`, on one it lacks."""
        number = next(self._numbers)
        self._clickers[str(number)] = [member] * _MOST_REPLIES
        pressed = {"type": "button", "action_id": verb, "value": value or buttons(message)[verb]}
        place = {"channel_id": message["channel"], "message_ts": message["ts"]}
        return {
            "type": "block_actions",
            "team": {"id": self.team, "domain": "example"},
            "user": {"id": member, "team_id": self.team},
            "container": {"type": "message", "is_ephemeral": False, **place},
            "channel": {"id": message["channel"]},
            "message": deepcopy(message),
            "response_url": f"{self.url}/actions/{number}",
            "actions": [{**pressed, "action_ts": f"1893499200.{number:06}"}],
        }

    def signed(self, payload: Json | bytes, at: int) -> tuple[bytes, dict[str, str]]:
        """The body and headers of a request to the app's Request URL."""
        body = (
            payload
            if isinstance(payload, bytes)
            else urlencode({"payload": json.dumps(payload)}).encode()
        )
        verifier = SignatureVerifier(self.signing_secret)
        return body, {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": str(at),
            "X-Slack-Signature": verifier.generate_signature(timestamp=str(at), body=body) or "",
        }

    async def push(self, payload: Json, socket: int = -1, kind: str = "interactive") -> None:
        """Send it down a connection. Raises unless it is acknowledged in time."""
        await self.until(lambda: self.sockets)
        envelope = f"envelope-{next(self._numbers)}"
        sent = {"type": kind, "envelope_id": envelope, "payload": payload}
        await self.sockets[socket].send_json(sent)
        async with asyncio.timeout(_ACKNOWLEDGE_WITHIN):
            await self.until(lambda: envelope in self._acknowledged)

    async def give_notice(self) -> None:
        """As Slack does every few hours, shortly before it ends a connection."""
        for socket in [*self.sockets]:
            await socket.send_json({"type": "disconnect", "reason": "warning"})

    async def hang_up(self) -> None:
        for socket in [*self.sockets]:
            await socket.close()

    def _too_many(self, headers: dict[str, str]) -> web.Response:
        return web.json_response(_error("ratelimited"), status=429, headers=headers)

    async def _announce(self) -> None:
        async with self._changed:
            self._changed.notify_all()

    async def _api(self, request: web.Request) -> web.Response:
        self.requests += 1
        await self._announce()
        if self._scripted:
            return self._scripted.pop(0)
        method = request.match_info["method"]
        token = self.app_token if method == "apps.connections.open" else self.bot_token
        if request.headers.get("Authorization") != f"Bearer {token}":
            return web.json_response(_error("invalid_auth"))
        is_json = request.content_type == "application/json"
        given = await request.json() if is_json else dict(request.query)
        answer = {
            "auth.test": lambda _: {"team_id": self.team},
            "chat.postMessage": self._post,
            "chat.update": self._update,
            "users.lookupByEmail": self._look_up,
            "apps.connections.open": self._open,
        }[method](given)
        await self._announce()
        return web.json_response({"ok": True, **answer})

    def _refusal(self, message: Json) -> Json | None:
        if message["channel"] not in self.rooms:
            return _error("channel_not_found")
        self.refused += (broken := list(faults(message)))
        return _error("invalid_blocks") if broken else None

    def _post(self, message: Json) -> Json:
        if refusal := self._refusal(message):
            return refusal
        self.posted.append(message)
        place = {"channel": message["channel"], "ts": f"1893499200.{next(self._numbers):06}"}
        self.messages.append(message | place)
        return place

    def _update(self, message: Json) -> Json:
        if refusal := self._refusal(message):
            return refusal
        for one in self.messages:
            if (one["channel"], one["ts"]) == (message["channel"], message["ts"]):
                self.updated.append(message)
                one.update(message)
                return {"channel": one["channel"], "ts": one["ts"]}
        return _error("message_not_found")

    def _look_up(self, given: Json) -> Json:
        for member in self.members:
            if member["profile"]["email"].lower() == given["email"].lower():
                return {"user": member}
        return _error("users_not_found")

    def _open(self, _: Json) -> Json:
        ticket = f"dummy-ticket-{next(self._numbers)}"
        if self.spoils_tickets:
            self.spoils_tickets -= 1
        else:
            self._tickets.add(ticket)
        return {"url": f"{self.url.replace('http', 'ws')}/link?ticket={ticket}"}

    async def _reply(self, request: web.Request) -> web.Response:
        self.requests += 1
        if self._scripted:
            return self._scripted.pop(0)
        if not (uses := self._clickers.get(request.match_info["key"])):
            return web.Response(status=404, text="used_url")
        self.replies.append((uses.pop(), await request.json()))
        await self._announce()
        return web.Response(text="ok")

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        ticket = request.query["ticket"]
        if ticket not in self._tickets or len(self.sockets) >= _MOST_CONNECTIONS:
            return web.Response(status=408)
        self._tickets.remove(ticket)
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append(socket)
        self.greeted += 1
        try:
            await self._announce()
            async for frame in socket:
                if frame.type is web.WSMsgType.TEXT:
                    self._acknowledged.add(frame.json()["envelope_id"])
                    await self._announce()
                elif frame.type is web.WSMsgType.PING and self.answers_pings:
                    await socket.pong(frame.data)
        finally:
            self.sockets.remove(socket)
            await self._announce()
        return socket


def buttons(message: Json) -> dict[str, str]:
    """Each button's value, by its `action_id`."""
    rows = (block["elements"] for block in message["blocks"] if block["type"] == "actions")
    return {button["action_id"]: button["value"] for row in rows for button in row}


def _error(code: str) -> Json:
    return {"ok": False, "error": code}
