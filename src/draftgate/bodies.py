"""Reading a request's body within a limit, for every door that speaks HTTP."""

from starlette.requests import Request

from draftgate.errors import TooLarge


async def read_body(request: Request, limit: int, refusal: str) -> bytes:
    # Starlette's own limit answers in plain text, which is neither a problem document nor a page.
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise TooLarge(refusal)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise TooLarge(refusal)
    return bytes(body)
