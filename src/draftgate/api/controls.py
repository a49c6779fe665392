"""The routes for amending, breaking glass, granting, withdrawing and pausing."""

from typing import Any

from pydantic import Field

from draftgate.api.requests import ApiRequest
from draftgate.api.shapes import NO_NOTE, ApproveBody, Body, DigestBody, NoteBody, Wait, new_router
from draftgate.views import ActionView, GrantView, Page, PauseView

router = new_router()


class AmendBody(ApproveBody):
    input: dict[str, Any] = Field(description="The whole input, and not only what changes.")


class BreakGlassBody(DigestBody):
    reason: str = Field(description="Why this cannot wait for its approvers.")


class FindingBody(Body):
    note: str = Field(description="What the reviewer found.")


class GrantBody(ApproveBody):
    uses: int = Field(strict=True, description="How many more actions it may authorize.")
    lasts: str = Field(description="How long it lasts, as in `30m` or `1h`.", examples=["1h"])
    vary: list[str] = Field([], description="Parameters that may differ. All others are pinned.")
    dry_run: bool = Field(False, description="Say what would be granted, and change nothing.")


class ResumeBody(Body):
    tool: str | None = Field(default=None, description="The tool that the pause is limited to.")
    agent: str | None = Field(default=None, description="The agent that the pause is limited to.")


class PauseBody(ResumeBody, NoteBody):
    pass


PAUSE_ALL, RESUME_ALL = PauseBody(), ResumeBody()


@router.post(
    "/actions/{id}/amend",
    status_code=201,
    responses={200: {"model": ActionView, "description": "What this request has already made."}},
)
async def amend(request: ApiRequest, id: str, body: AmendBody, wait: Wait = 0) -> ActionView:
    """As a person, cancel an action and get its replacement, drafted from other input."""
    return await request.gateway.amend(request.caller, id, **vars(body), wait=wait)


@router.post("/actions/{id}/break-glass")
async def break_glass(
    request: ApiRequest, id: str, body: BreakGlassBody, wait: Wait = 0
) -> ActionView:
    """Skip an action's approvers, and open a review that someone else must close."""
    return await request.gateway.break_glass(request.caller, id, **vars(body), wait=wait)


@router.post("/actions/{id}/close-review")
async def close_review(
    request: ApiRequest, id: str, body: FindingBody, wait: Wait = 0
) -> ActionView:
    """Close the review of someone else's breaking the glass."""
    return await request.gateway.close_review(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/withdraw")
async def withdraw(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """Take back your vote, until the action starts."""
    return await request.gateway.withdraw(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/veto")
async def veto(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """Reject an approved action, until it starts."""
    return await request.gateway.veto(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/mark-done")
async def mark_done(
    request: ApiRequest, id: str, body: NoteBody = NO_NOTE, wait: Wait = 0
) -> ActionView:
    """Say that a person has done a preview-only tool's write by hand."""
    return await request.gateway.mark_done(request.caller, id, note=body.note, wait=wait)


@router.post("/actions/{id}/grant")
async def grant(request: ApiRequest, id: str, body: GrantBody) -> GrantView:
    """Approve an action, and make a standing grant for ones like it."""
    return await request.gateway.grant(request.caller, id, **vars(body))


@router.get("/grants")
async def list_grants(request: ApiRequest) -> Page[GrantView]:
    """The grants that have not expired, and that the caller may see, newest first."""
    return Page(await request.gateway.grants(request.caller), None)


@router.post("/grants/{id}/revoke")
async def revoke_grant(request: ApiRequest, id: str) -> GrantView:
    """End a grant, so that what it authorized, and has not started, will not run."""
    return await request.gateway.revoke_grant(request.caller, id)


@router.get("/pauses")
async def list_pauses(request: ApiRequest) -> Page[PauseView]:
    """The pauses that stand in the caller's tenant."""
    return Page(await request.gateway.pauses(request.caller), None)


@router.post("/pause")
async def pause(request: ApiRequest, body: PauseBody = PAUSE_ALL) -> Page[PauseView]:
    """As an admin, hold the tenant's writes, or one tool's or agent's, on all nodes."""
    return Page(await request.gateway.pause(request.caller, **vars(body)), None)


@router.post("/resume")
async def resume(request: ApiRequest, body: ResumeBody = RESUME_ALL) -> Page[PauseView]:
    """As an admin, lift the pause with just this tool and agent, and get those that remain."""
    return Page(await request.gateway.resume(request.caller, **vars(body)), None)
