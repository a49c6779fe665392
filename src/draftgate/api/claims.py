"""The routes for an action that its agent runs."""

from typing import Any

from pydantic import Field
from pydantic_core import to_jsonable_python

from draftgate.api.requests import ApiRequest
from draftgate.api.shapes import Body, Wait, new_router
from draftgate.states import Ending
from draftgate.views import ActionView, ClaimView

router = new_router()


class KeyBody(Body):
    key: str = Field(description="A random secret that the caller made for this claim.")


class ClaimBody(KeyBody):
    state: dict[str, Any] | None = Field(None, description="The description's `state`, read again.")
    renews: bool = Field(
        True,
        description="Whether the caller will renew. If not, the lease covers the tool's timeout.",
    )


class ReportBody(KeyBody):
    ending: Ending = Field(
        description="The tool `returned`, answered with an error (`erred`), did nothing "
        "(`refused`), or `raised`, so that the outcome is unknown."
    )
    result: Any = Field(None, description="What the tool answered.")
    message: str | None = Field(None, description="What went wrong, or why there is no result.")


@router.post("/actions/{id}/claim")
async def claim(request: ApiRequest, id: str, body: ClaimBody) -> ClaimView:
    """Take an approved action, which only one key gets, to run it in the caller's process."""
    return await request.gateway.claim(request.caller, id, **vars(body))


@router.post("/actions/{id}/renew")
async def renew(request: ApiRequest, id: str, body: KeyBody, wait: Wait = 0) -> ActionView:
    """Say that a claimed action's tool is still running."""
    return await request.gateway.renew(request.caller, id, **vars(body), wait=wait)


@router.post("/actions/{id}/report")
async def report(request: ApiRequest, id: str, body: ReportBody, wait: Wait = 0) -> ActionView:
    """Say how a claimed action's tool ended."""
    # Nobody approves a result, so its fractions need not keep digits that a float would lose.
    result = to_jsonable_python(body.result, fallback=float)
    said = vars(body) | {"result": result}
    return await request.gateway.report(request.caller, id, **said, wait=wait)
