"""For every door that speaks HTTP: whom a request is from, its body, and sending a file."""

from collections.abc import Mapping
from pathlib import PurePath
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request

from draftgate.errors import InvalidInput, TooLarge, Unauthenticated
from draftgate.states import ON_BEHALF_OF

_MEDIA_TYPES = {".json": "application/json", ".jsonl": "application/jsonl", ".csv": "text/csv"}


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated
    return secret.strip()


def on_behalf_of(headers: Headers) -> str | None:
    names = headers.getlist(ON_BEHALF_OF)
    if len(names) > 1:
        raise InvalidInput.at(ON_BEHALF_OF, "send it once")
    return unquote(names[0]) if names else None


async def read_body(request: Request, limit: int, refusal: str | None = None) -> bytes:
    # Starlette's own limit answers in plain text, which is neither a problem document nor a page.
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_large(limit, refusal)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise _too_large(limit, refusal)
    except ClientDisconnect:  # nobody hears the refusal, but this is no fault of the gateway's
        raise InvalidInput.at("body", "the connection closed before its end") from None
    return bytes(body)


def saved_as(name: str) -> dict[str, str]:
    return {
        "Content-Type": _MEDIA_TYPES[PurePath(name).suffix],
        "Content-Disposition": f'attachment; filename="{name}"',
    }


def _too_large(limit: int, refusal: str | None) -> TooLarge:
    return TooLarge(refusal) if refusal else TooLarge.body(limit)
