"""Errors as RFC 9457 problems."""

from http import HTTPStatus
from typing import Any

from fastapi import Response
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from draftgate.errors import Problem
from draftgate.tools.faults import report

MEDIA_TYPE = "application/problem+json"


class ProblemDocument(BaseModel):
    """An RFC 9457 problem. Some carry more, such as `field`, `differences` or `action_id`."""

    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: str
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "Refused. `code` is stable, and `detail` says what to do next.",
        "content": {MEDIA_TYPE: {"schema": ProblemDocument.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}


def code_of(error: Exception) -> str:
    return error.code if isinstance(error, Problem) else Problem.code


def problem_response(error: Exception) -> Response:
    headers: dict[str, str] = {}
    if isinstance(error, Problem):
        status, members = error.status, error.members
        if status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = "Bearer"
        if "retry_after" in members:
            headers["Retry-After"] = str(members["retry_after"])
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, dict(error.headers or {})
        detail = f"{error.detail}. /openapi.json describes the API."
        members = {"code": HTTPStatus(status).name.lower(), "detail": detail, "no_route": True}
    else:
        report("A request", error)
        status, members = 500, {"code": "error", "detail": "The gateway broke. Its log says where."}
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        headers.setdefault("Retry-After", "1")
    document = {"title": HTTPStatus(status).phrase, "status": status, **members}
    return Response(to_json(document), status, headers, MEDIA_TYPE)
