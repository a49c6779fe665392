"""`/metrics`, and the timing of every request."""

import time
from http import HTTPMethod

from fastapi import Request, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from draftgate.api.problems import problem_response
from draftgate.bodies import bearer_token
from draftgate.errors import Unauthenticated
from draftgate.gateway import Gateway

_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_WHICH_TOKEN = "Send the config's `monitoring.metrics_token` as `Authorization: Bearer TOKEN`."
_METHODS = frozenset(HTTPMethod)


def routes(gateway: Gateway) -> list[BaseRoute]:
    async def scrape(request: Request) -> Response:
        try:
            text = await gateway.monitor.scrape(bearer_token(request.headers))
        except Unauthenticated:
            gateway.monitor.refused("metrics", Unauthenticated.code)
            return problem_response(Unauthenticated(_WHICH_TOKEN))
        return Response(text, media_type=_MEDIA_TYPE, headers={"Cache-Control": "no-store"})

    return [Route("/metrics", scrape)]


class Timing:
    """To the start of the answer, for a stream may then stay open all day."""

    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app, self._gateway = app, gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, outer = time.perf_counter(), scope.get("route")

        async def sending(message: Message) -> None:
            metrics = self._gateway.monitor.metrics
            if metrics and message["type"] == "http.response.start":
                method = scope["method"] if scope["method"] in _METHODS else "other"
                timer = metrics.requests.labels(method, _template(scope, outer), message["status"])
                timer.observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, sending)


def _template(scope: Scope, outer: object) -> str:
    """The path is the caller's text, and a route's template is ours. `outer` is a host's route."""
    if scope.get("route") is not outer:
        return str(scope["route"].path_format)
    for route in scope["app"].routes:  # FastAPI notes only its own kind of route
        if type(route) is Route and route.endpoint is scope.get("endpoint"):
            return route.path
    return "other"
