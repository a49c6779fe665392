"""A proxy that loses requests and replies."""

import asyncio

from fastapi.responses import HTMLResponse

from draftgate import create_app


class Proxy:
    """Stands in front of the gateway, counts requests, and loses the ones that it is told to."""

    def __init__(self, world):
        self._world, self._losses, self.requests = world, [], []

    def lose_reply(self, path, meanwhile=None):
        self._losses.append((path, True, meanwhile))

    def lose_request(self, path):
        self._losses.append((path, False, None))

    def still_to_lose(self):
        """A path that matches no request loses nothing, and its test would pass untried."""
        return [path for path, *_ in self._losses]

    def count(self, method):
        return self.requests.count(method)

    async def __call__(self, scope, receive, send):
        self.requests.append(scope["method"])
        is_lost = scope["method"] == "POST" and self._losses
        if not (is_lost and scope["path"].endswith(self._losses[0][0])):
            return await create_app(self._world.gateway)(scope, receive, send)
        _, arrives, meanwhile = self._losses.pop(0)
        if arrives:
            await create_app(self._world.gateway)(scope, receive, lambda _: asyncio.sleep(0))
        if meanwhile:
            await meanwhile()
        return await HTMLResponse("<h1>Bad Gateway</h1>", 502)(scope, receive, send)
