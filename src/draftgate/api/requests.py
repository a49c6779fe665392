"""What happens to every API request before its handler: who sent it, then what it says."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from draftgate import traceparent
from draftgate.api.problems import code_of, problem_response
from draftgate.bodies import bearer_token, on_behalf_of, read_body
from draftgate.canonical import parse
from draftgate.core.people import Caller
from draftgate.errors import InvalidInput
from draftgate.gateway import Gateway


class ApiRequest(Request):
    """A request with a known caller, whose body was read within the limit and parsed strictly."""

    gateway: Gateway
    caller: Caller

    async def admit(self) -> None:
        self.gateway = self.app.state.gateway
        self.caller = await self.gateway.tokens.authenticate(
            bearer_token(self.headers), on_behalf_of=on_behalf_of(self.headers)
        )
        if self.method == "POST":
            await self._read()

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document

    async def _read(self) -> None:
        self._content = await read_body(self, self.gateway.config.limits.body_bytes)
        if not self._content:
            return
        if "json" not in self.headers.get("content-type", "").lower():
            raise InvalidInput.at("body", "send it with `Content-Type: application/json`")
        # FastAPI's own parser would keep the last of two equal keys, and take NaN.
        self._document = parse(self._content.removeprefix(b"\xef\xbb\xbf"))


class ApiRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(raw: Request) -> Response:
            request = ApiRequest(raw.scope, raw.receive)
            try:
                await request.admit()
                with request.gateway.monitor.continuing(request.headers.get(traceparent.HEADER)):
                    return await handle(request)
            except Exception as error:
                request.gateway.monitor.refused("api", code_of(error))
                return problem_response(error)

        return handler
