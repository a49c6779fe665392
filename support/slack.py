"""A Slack on loopback. It refuses what Slack would, and answers 429 when a test says so.

`slack_workspace` adds what an app needs: the Web API, clicks and Socket Mode.
"""

import html
import json
import re
from collections.abc import Iterator
from typing import Any, Self

from aiohttp import web

Json = dict[str, Any]

HOOK = "/services/T0000/B0000/dummyHookToken0000"

_MOST_BLOCKS, _ALL_TEXT, _FALLBACK = 50, 13_000, 4000
_TEXT = {"header": 150, "section": 3000}
_FIELD, _BUTTON, _VALUE, _BLOCK_ID, _MOST_PARTS = 2000, 75, 2000, 255, 10
_UNESCAPED = re.compile(r"[<>]|&(?!amp;|lt;|gt;)")


class Slack:
    """Use it as `async with Slack() as slack`."""

    def __init__(self) -> None:
        self.posted: list[Json] = []
        """The messages that the incoming webhook has taken."""
        self.refused: list[str] = []
        """Each limit that a message has broken."""
        self.requests = 0
        self._scripted: list[web.Response] = []
        self.app = web.Application()
        self.app.router.add_post(HOOK, self._hook)

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(self.app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.hook_url = self.url + HOOK
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def rate_limit(self, seconds: int) -> None:
        """Answer the next request with 429."""
        headers = {"Retry-After": str(seconds)}
        self._scripted.append(self._too_many(headers))

    def fail(self, status: int, code: str) -> None:
        """Answer the next request with this error."""
        self._scripted.append(web.Response(status=status, text=code))

    def _too_many(self, headers: dict[str, str]) -> web.Response:
        return web.Response(status=429, text="rate_limited", headers=headers)

    async def _hook(self, request: web.Request) -> web.Response:
        self.requests += 1
        if self._scripted:
            return self._scripted.pop(0)
        message = json.loads(await request.read())
        if broken := list(faults(message)):
            self.refused += broken
            return web.Response(status=400, text="invalid_blocks")
        self.posted.append(message)
        return web.Response(text="ok")


def faults(message: Json) -> Iterator[str]:
    """Lengths are counted as they are sent, so after escaping."""
    blocks = message.get("blocks", [])
    yield from _over("text", message.get("text", ""), _FALLBACK)
    yield from _over("blocks", blocks, _MOST_BLOCKS)
    yield from _over("all text", "".join(one["text"] for one in texts(blocks)), _ALL_TEXT)
    for block in blocks:
        yield from _block_faults(block)
    for text in texts(blocks):
        if not text["text"]:
            yield "an empty text"
        if text["type"] == "plain_text" and _UNESCAPED.search(text["text"]):
            yield "an unescaped &, < or >"  # stricter than Slack


def texts(value: Any) -> Iterator[Json]:
    """Every text object in some blocks."""
    if isinstance(value, dict) and value.get("type") in ("plain_text", "mrkdwn"):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts(member)


def shown(message: Json) -> str:
    """What a person reads."""
    return "\n".join(html.unescape(text["text"]) for text in texts(message["blocks"]))


def _block_faults(block: Json) -> Iterator[str]:
    kind = block["type"]
    yield from _over("block_id", block.get("block_id", ""), _BLOCK_ID)
    if "text" in block:
        yield from _over(kind, block["text"]["text"], _TEXT[kind])
    if kind == "header" and block["text"]["type"] != "plain_text":
        yield "a header that is not plain_text"
    if kind == "context":
        yield from _over("context elements", block["elements"], _MOST_PARTS)
    yield from _over("fields", block.get("fields", []), _MOST_PARTS)
    for field in block.get("fields", []):
        yield from _over("field", field["text"], _FIELD)
    for element in block.get("elements", []):
        if element["type"] == "button":
            yield from _over("button", element["text"]["text"], _BUTTON)
            if element["text"]["type"] != "plain_text":
                yield "a button that is not plain_text"
            yield from _over("button value", element.get("value", ""), _VALUE)


def _over(what: str, value: str | list[Any], limit: int) -> Iterator[str]:
    if len(value) > limit:
        yield f"{what}: {len(value)} is over {limit}"
