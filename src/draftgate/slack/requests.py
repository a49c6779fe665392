"""Clicks over HTTP. Nothing is parsed until its signature is verified."""

import asyncio
from urllib.parse import parse_qs

import msgspec
from starlette.background import BackgroundTask
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from draftgate.bodies import read_body
from draftgate.errors import Problem, Unauthenticated
from draftgate.gateway import Gateway
from draftgate.slack.desk import Apps, Desk

# A click brings its whole message back, at up to eight bytes for a character.
LARGEST_BODY = 512 * 1024


class Requests:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._desk = gateway, Desk(gateway)

    async def answer(self, request: Request) -> Response:
        try:
            body = await read_body(request, LARGEST_BODY)
        except Problem as refusal:
            return PlainTextResponse(refusal.detail, refusal.status)
        if (apps := self._signed_for(body, request.headers)) is None:
            self._gateway.monitor.refused("slack", Unauthenticated.code)
            return PlainTextResponse("Slack's signature is missing, wrong or too old.", 401)
        try:
            payload = msgspec.json.decode(parse_qs(body.decode())["payload"][0])
        except (KeyError, ValueError, RecursionError):
            return PlainTextResponse("Send a form with a JSON `payload`.", 400)
        work = await self._desk.take(payload, apps)
        # The rest is part of this request, so that a server that stops waits for it.
        return Response(background=BackgroundTask(asyncio.wait, [work]) if work else None)

    def _signed_for(self, body: bytes, headers: Headers) -> Apps | None:
        from slack_sdk.signature import Clock, SignatureVerifier

        # Whole, for the SDK would overflow a float by subtracting a timestamp of 400 digits.
        seconds = int(self._gateway.clock().timestamp())

        class Now(Clock):
            def now(self) -> float:
                return seconds

        for secret, apps in self._desk.apps_by(lambda app: app.signing_secret).items():
            if SignatureVerifier(secret, Now()).is_valid_request(body, headers):
                return apps
        return None
