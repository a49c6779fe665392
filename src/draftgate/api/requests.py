"""What happens to every API request around its handler: who sent it, what it says, the answer.

FastAPI finds each route and describes it. Its way of calling a handler would take longer than the
gateway takes to approve an action, so a route fills in its handler's few kinds of parameter itself.
"""

import inspect
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.types import Receive, Scope, Send

from draftgate import traceparent
from draftgate.api.problems import code_of, problem_response
from draftgate.bodies import bearer_token, on_behalf_of, read_body
from draftgate.canonical import parse
from draftgate.core.people import Caller
from draftgate.errors import InvalidInput
from draftgate.gateway import Gateway

_BODY = "body"
# A caller may send these with every request. Where a route has no use for one, nothing is lost.
_COMMON = ("wait", "limit", "cursor")


class ApiRequest(Request):
    """A request with a known caller."""

    gateway: Gateway
    caller: Caller

    async def admit(self) -> None:
        self.gateway = self.app.state.gateway
        self.caller = await self.gateway.tokens.authenticate(
            bearer_token(self.headers), on_behalf_of=on_behalf_of(self.headers)
        )

    async def document(self) -> Any:
        """Its body, read within the limit and parsed strictly."""
        content = await read_body(self, self.gateway.config.limits.body_bytes)
        if not content:
            return None
        if "json" not in self.headers.get("content-type", "").lower():
            raise InvalidInput.at(_BODY, "send it with `Content-Type: application/json`")
        return parse(content.removeprefix(b"\xef\xbb\xbf"))


class _Parameter(NamedTuple):
    name: str
    validate: Callable[[Any], Any]
    is_required: bool


class ApiRoute(APIRoute):
    """Its handler takes the `request`, the path's parameters, those of the query, and a `body`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.app = self._serve

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = ApiRequest(scope, receive)
        try:
            await request.admit()
            document = await request.document() if scope["method"] == "POST" else None
            with request.gateway.monitor.continuing(request.headers.get(traceparent.HEADER)):
                answer = await self.endpoint(request, **self._arguments(request, document))
            response = answer if isinstance(answer, Response) else self._as_json(answer)
        except Exception as error:
            request.gateway.monitor.refused("api", code_of(error))
            response = problem_response(error)
        await response(scope, receive, send)

    def _arguments(self, request: Request, document: Any) -> dict[str, Any]:
        arguments = dict(request.path_params)
        query = request.scope["query_string"]  # `query_params` would stay for as long as it waits
        given: dict[str, Any] = self._read_query(query) if query else {}
        given[_BODY] = document
        for name, validate, is_required in self._parameters:
            if (value := given.get(name)) is None and is_required:
                raise InvalidInput.at(name, "Field required")
            if value is not None:
                try:
                    arguments[name] = validate(value)
                except ValidationError as error:
                    fault = error.errors(include_url=False, include_input=False)[0]
                    place = ".".join(map(str, fault["loc"])) or name
                    raise InvalidInput.at(place, fault["msg"]) from None
        return arguments

    def _read_query(self, query: bytes) -> dict[str, str]:
        """Were a stray name ignored, `/grant?dry_run=true` would make the grant."""
        given: dict[str, str] = {}
        for name, value in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
            if name not in self._query_names:
                raise InvalidInput.at(name, "this route has no such query parameter")
            if name in given:
                raise InvalidInput.at(name, "send it once")
            given[name] = value
        return given

    @cached_property
    def _query_names(self) -> set[str]:
        return {*_COMMON, *(one.name for one in self._parameters)} - {_BODY}

    @cached_property
    def _parameters(self) -> list[_Parameter]:
        _, *declared = inspect.signature(self.endpoint).parameters.values()
        return [
            _Parameter(
                one.name,
                TypeAdapter(one.annotation).validator.validate_python,
                one.default is one.empty,
            )
            for one in declared
            if one.name not in self.param_convertors
        ]

    def _as_json(self, answer: Any) -> Response:
        is_new = self.status_code == HTTPStatus.CREATED and not answer.replayed
        status = HTTPStatus.CREATED if is_new else HTTPStatus.OK
        return Response(msgspec.json.encode(answer), status.value, media_type="application/json")
